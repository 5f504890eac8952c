"""Everything here is written by py123d itself, with its own parsers or its writers."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from py123d import datatypes as types
from py123d.api.map.arrow.arrow_map_writer import ArrowMapWriter
from py123d.api.scene.arrow.arrow_log_writer import ArrowLogWriter
from py123d.api.scene.arrow.utils.log_writer_config import LogWriterConfig
from py123d.common.runtime import dataset_paths
from py123d.datatypes.sensors.ftheta_camera import FThetaCameraMetadata, FThetaIntrinsics
from py123d.datatypes.vehicle_state.ego_state_metadata import get_carla_lincoln_mkz_2020_metadata
from py123d.geometry import BoundingBoxSE3, Polyline3D, PoseSE3
from py123d.parser.base_dataset_parser import ModalitiesSync
from py123d.parser.opendrive.opendrive_parser import OpenDriveParser

import drivepolicy as dp
from drivepolicy.data.dataset import Sample, load_scene
from drivepolicy.data.maps import load_map
from drivepolicy.data.roaming import roaming_cases
from drivepolicy.geometry.cameras import mount
from drivepolicy.geometry.poses import wrap_angle
from drivepolicy.world.boxes import Kind
from drivepolicy.world.roadmap import Signal

CAR = get_carla_lincoln_mkz_2020_metadata()
AXLE_HEIGHT = CAR.height / 2 - CAR.center_to_imu_se3.z
FISHEYE = FThetaCameraMetadata(
    "wide",
    types.CameraID.FTCAM_F0,
    FThetaIntrinsics(
        80.0, 60.0, np.array([0, 70.0, 0, 0, 0, 0]), np.array([0, 1 / 70, 0, 0, 0, 0])
    ),
    160,
    120,
    PoseSE3.from_transformation_matrix(mount((1.5, 0.0, 1.0), (0, 0, 0))),
)


def write_map(root, about, objects):
    writer = ArrowMapWriter(True, maps_root=root / "maps", logs_root=root / "logs")
    writer.reset(about)
    for each in objects:
        writer.write_map_object(each)
    writer.close()


def write_log(root, about, frames, photos="jpeg_binary"):
    config = LogWriterConfig(force_log_conversion=True, camera_store_option=photos)
    writer = ArrowLogWriter(config, root / "logs", root / "sensors")
    writer.reset(about)
    for frame in frames:
        writer.write_sync(frame)
    writer.close()


def lane(key, start, end, successors=(), limit=None):
    centre = np.linspace(start, end, 20)
    left = 1.75 * np.cross((0, 0, 1), np.subtract(end, start)) / np.linalg.norm(centre[-1] - start)
    lines = map(Polyline3D.from_array, (centre + left, centre - left, centre))
    kind = types.LaneType.SURFACE_STREET
    return types.Lane(key, kind, *lines, successor_ids=list(successors), speed_limit_mps=limit)


def made_up_frame(time):
    """Along x at 5 m/s, towards a junction whose light is green for turning and red straight on."""
    stamp = types.Timestamp.from_us(round((1000 + time) * 1e6))
    pose = PoseSE3(5 * time, 0, AXLE_HEIGHT, 1, 0, 0, 0)
    image = np.zeros((120, 160, 3), np.uint8)
    image[58:63, 120:125, 0] = 255  # 42 pixels from the middle, which is 0.6 rad
    camera = pose.transformation_matrix @ FISHEYE.camera_to_imu_se3.transformation_matrix
    labels, status = types.DefaultBoxDetectionLabel, types.TrafficLightStatus
    boxes = [
        types.BoxDetectionSE3(
            types.BoxDetectionAttributes(label, label.name),
            BoundingBoxSE3(PoseSE3(*place, 1, 0, 0, 0), 1.0, 0.6, 1.6),
        )
        for label, place in [(labels.PERSON, (30, 5, 0.8)), (labels.TRAFFIC_LIGHT, (50, 0, 6))]
    ]
    straight_on = status.RED if time < 4 else status.GREEN
    lights = map(types.TrafficLightDetection, (2, 4), (straight_on, status.GREEN))
    parts = [
        types.EgoStateSE3.from_imu(pose, CAR, stamp),
        types.Camera(FISHEYE, image, PoseSE3.from_transformation_matrix(camera), stamp),
        types.BoxDetectionsSE3(boxes, stamp, types.BoxDetectionsSE3Metadata(labels)),
        types.TrafficLightDetections(list(lights), stamp),
    ]
    return ModalitiesSync(stamp, parts)


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    root = tmp_path_factory.mktemp("py123d")
    lanes = [
        lane(0, (-20, 0, 0), (10, 0, 0), [1], limit=11.0),
        lane(1, (10, 0, 0), (40, 0, 0), [2, 4], limit=11.0),
        lane(2, (40, 0, 0), (55, 0, 0), [3]),
        lane(3, (55, 0, 0), (150, 0, 0)),
        lane(4, (40, 0, 0), (50, 10, 0)),
    ]
    write_map(root, types.MapMetadata("toy", "city", True, False), lanes)
    times = np.r_[np.arange(0, 10.01, 0.1), np.arange(13, 15.01, 0.1)]
    write_log(root, types.LogMetadata("toy", "toy_val", "drive", "city"), map(made_up_frame, times))
    dp.convert("py123d", root, root / "dataset", workers=1)
    return dp.open_dataset(root / "dataset")


def test_a_log_is_cut_at_a_gap_and_its_city_is_no_map_of_its_own(made_up):
    found = {x.name: (x.split, len(x.sample_ids), x.start_time) for x in made_up.headers}
    assert found == {"drive": ("val", 21, 1000.0), "drive/2": ("val", 5, 1013.0)}
    assert not made_up.maps


def test_the_vehicle_stands_on_the_ground_and_what_hangs_above_is_no_obstacle(made_up):
    scene = made_up.find("drive").scene
    assert scene.vehicle.axle_to_centre == pytest.approx(1.64855)
    assert scene.ego.world_from_ego[:, 2, 3] == pytest.approx(0.0, abs=1e-9)
    assert scene.ego.speeds == pytest.approx(5.0)
    assert scene.rig.ego_from_camera[0, :3, 3] == pytest.approx([1.5, 0.0, 1.0 + AXLE_HEIGHT])
    boxes = scene.state(3).boxes
    assert boxes.kinds.tolist() == [Kind.PEDESTRIAN]
    assert boxes.rectangles[0] == pytest.approx([30, 5, 0, 1.0, 0.6])


def test_a_light_shows_the_arrow_of_the_egos_way_and_lanes_keep_their_limit(made_up):
    scene = made_up.find("drive").scene
    [passage] = scene.route.junctions(scene.road_map)
    assert scene.route.path.point_at(passage.start) == pytest.approx([40, 0], abs=0.01)
    assert scene.keyframes.signals[[0, 7, 8], passage.light].tolist() == [
        Signal.RED,
        Signal.RED,
        Signal.GREEN,
    ]
    assert not scene.road_map.on_road(scene.road_map.lights[:, :2], 0.5).any()
    assert scene.state(0).speed_limit == 11.0


def test_a_fisheyes_photo_becomes_a_pinholes(made_up):
    [photo] = made_up.find("drive:2").whole_photos(["wide"])
    moments = cv2.moments((photo[..., 0] > 128).astype(np.uint8))
    assert moments["m10"] / moments["m00"] == pytest.approx(80 + 70 * np.tan(0.6), abs=1.0)
    assert photo[60, 128, 2] < 100  # red, and not blue


def test_nuscenes_through_py123d_is_what_our_own_converter_gives(
    real_data, nuscenes, tmp_path, monkeypatch, cli
):
    from py123d.parser.nuscenes.nuscenes_parser import NuScenesParser

    download = real_data / "nuscenes"
    parser = NuScenesParser(["nuscenes-mini_val"], download, download)
    [log] = [x for x in parser.get_log_parsers() if x.get_log_metadata().log_name == "scene-0103"]
    write_log(tmp_path, log.get_log_metadata(), log.iter_modalities_sync(), photos="path")
    command = "convert", "py123d", tmp_path / "logs", tmp_path / "d", "--workers=1"
    monkeypatch.setattr(dataset_paths, "_global_dataset_paths", dataset_paths.DatasetPaths())
    assert "NUSCENES_DATA_ROOT" in cli(*command, status=2)
    paths = dataset_paths.DatasetPaths(nuscenes_data_root=download)
    monkeypatch.setattr(dataset_paths, "_global_dataset_paths", paths)
    assert "40 keyframes, 3 of them with all photos" in cli(*command)

    ours, theirs = (dp.open_dataset(x).find("scene-0103:5") for x in (nuscenes, tmp_path / "d"))
    for keyframe in range(40):
        own, other = ours.scene.state(keyframe), theirs.scene.state(keyframe)
        assert other.pose == pytest.approx(own.pose, abs=1e-6)
        assert other.speed == pytest.approx(own.speed, abs=0.8)  # from poses, and not from CAN
        boxes = (x.boxes.rectangles[np.argsort(x.boxes.rectangles[:, 0])] for x in (own, other))
        assert np.abs(wrap_angle(np.subtract(*boxes))).max() < 1e-6
    names = ours.scene.rig.names
    own, other = ours.scene.photo_rig(5), theirs.scene.photo_rig(5).select(names)
    assert other.projections() == pytest.approx(own.projections(), abs=1e-6)
    assert np.array_equal(ours.whole_photos(names), theirs.whole_photos(names))


def test_an_argoverse_map_through_py123d_is_what_our_own_converter_gives(real_data, tmp_path):
    from py123d.parser.av2.av2_map_parser import Av2MapParser

    from drivepolicy.data.argoverse2.maps import read_map

    [log] = (real_data / "argoverse2/sensor/val").iterdir()
    parser = Av2MapParser(log, "av2-sensor_val", "av2-sensor")
    write_map(tmp_path, parser.get_map_metadata(), parser.iter_map_objects())
    dp.convert("py123d", tmp_path, tmp_path / "d", workers=1)
    [header] = dp.open_dataset(tmp_path / "d").maps
    assert (header.name, header.split) == (log.name, "val")
    ours, theirs = read_map(next(log.glob("map/log_map*"))), load_map(header)
    assert ours.drivable.symmetric_difference(theirs.drivable).area < 0.02 * ours.drivable.area
    lengths = [sum(lane.centre.length for lane in each.lanes) for each in (ours, theirs)]
    assert lengths[1] == pytest.approx(lengths[0], rel=0.01)
    own, other = (
        each.lane_areas.geometries[[lane.in_junction for lane in each.lanes]]
        for each in (ours, theirs)
    )
    assert shapely.union_all(other).buffer(0.5).contains(shapely.union_all(own))


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    """CARLA's smallest town, and a held-out name for two roads of which one bridges the other."""
    root = tmp_path_factory.mktemp("maps")
    [town] = OpenDriveParser(["Town02.xodr.gz"]).get_map_parsers()
    write_map(root, town.get_map_metadata(), town.iter_map_objects())
    bridge = [lane(0, (-300, 0, 0), (300, 0, 0)), lane(1, (0, -300, 6), (0, 300, 6))]
    write_map(root, types.MapMetadata("opendrive", "Town05", True, False), bridge)
    assert "2 maps without logs" in str(dp.convert("py123d", root, root / "d", workers=1))
    return dp.open_dataset(root / "d")


def test_the_expert_drives_a_town_with_its_lights(maps, cli, tmp_path):
    road_map = load_map(maps.maps[0])
    assert len(road_map.lights) == 24  # eight junctions of three arms
    out = tmp_path / "r.json"
    command = "drive", "expert", "--data", maps.path, "--scenes", "Town02", "--episodes=4"
    cli(*command, "--workers=1", "--json", out)
    assert json.loads(out.read_text())["groups"]["Town02"]["success_rate"] == 1


def test_routes_keep_away_from_a_bridge(maps):
    for case in roaming_cases(maps, "test", 30, 0, "dev"):
        scenario = case.scenario()
        ends = scenario.route.path.point_at([scenario.station, scenario.goal])
        assert shapely.LineString(ends).distance(shapely.Point(0, 0)) > 14


def test_generated_drives_leave_out_held_out_towns_and_store_only_their_surroundings(
    maps, tmp_path
):
    dp.generate(tmp_path / "a", data=maps, episodes=2, seed=1, workers=1)
    headers = dp.open_dataset(tmp_path / "a").headers
    assert [x.name[:13] for x in headers] == ["Town02-000001", "Town02-000002"]
    scene = load_scene(headers[0])
    assert scene.road_map.contains_vehicle(scene.ego.poses, scene.vehicle).all()
    first = scene.road_map.lanes[scene.route.lanes[0]]
    assert first.centre.points[0] == pytest.approx(scene.route.path.points[0])
    assert Sample(headers[0], 0).observe(dp.Needs(), "rendered").images.std() > 10

    dp.generate(tmp_path / "b", data=maps, scenes=["Town05"], episodes=1, seed=1, workers=1)
    [header] = dp.open_dataset(tmp_path / "b").headers
    assert header.split == "test"
    assert load_scene(header).road_map.drivable.area < load_map(maps.maps[1]).drivable.area


@pytest.mark.parametrize(
    "command",
    ["eval expert --data {}", "drive expert --traffic replay --data {}", "show {} --out x.png"],
)
def test_maps_alone_are_no_drives(maps, cli, command):
    assert "has maps, but no drives" in cli(*command.format(maps.path).split(), status=2)


def test_converting_again_keeps_a_stored_map_and_two_of_one_name_are_refused(tmp_path, cli):
    for folder, end in (("a", 300), ("b", 400)):
        about = types.MapMetadata("opendrive", "road", True, False)
        write_map(tmp_path / "source" / folder, about, [lane(0, (0, 0, 0), (end, 0, 0))])

    def convert(folder, status=0):
        return cli("convert", "py123d", tmp_path / folder, tmp_path / "d", status=status)

    assert "two maps named road" in convert("source", status=2)
    assert "another map" not in convert("source/a") + convert("source/a")
    assert "another map of this name" in convert("source/b")
    assert load_map(dp.open_dataset(tmp_path / "d").maps[0]).lanes[0].centre.length == 300


def test_a_folder_without_py123ds_files_is_refused(tmp_path, cli):
    output = cli("convert", "py123d", Path(__file__).parent, tmp_path / "d", status=2)
    assert "nothing that py123d wrote" in output
