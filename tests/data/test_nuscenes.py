"""On a real, partial copy of v1.0-mini. The devkit's own geometry supplies the right answers."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose
from nuscenes import NuScenes
from nuscenes.utils.geometry_utils import view_points
from nuscenes.utils.splits import create_splits_scenes

from drivepolicy.data.dataset import load_scene, open_dataset
from drivepolicy.data.nuscenes import markings, tables
from drivepolicy.data.nuscenes.expansion import Expansion
from drivepolicy.data.nuscenes.metadata import Metadata
from drivepolicy.data.store import fingerprint
from drivepolicy.geometry.boxes import corners
from drivepolicy.world.planner import Needs
from drivepolicy.world.roadmap import Paint

from builders import ROAD

PHOTOGRAPHED = "3e8750f331d7499e9b5123e9eb70f2e2"


@pytest.fixture(scope="module")
def devkit(real_data):
    return NuScenes("v1.0-mini", str(real_data / "nuscenes"), verbose=False)


@pytest.fixture(scope="module")
def sample(nuscenes):
    return next(s for s in open_dataset(nuscenes).samples("val") if s.id == PHOTOGRAPHED)


@pytest.fixture
def copy(real_data, tmp_path):
    """A copy to break, without the slow maps."""
    root = tmp_path / "download"
    ignore = shutil.ignore_patterns("expansion")
    shutil.copytree(real_data / "nuscenes", root, ignore=ignore, copy_function=shutil.copyfile)
    for folder in (root, *root.rglob("*/")):
        folder.chmod(0o755)
    return root


def test_everything_is_there_in_the_official_splits(nuscenes):
    dataset = open_dataset(nuscenes)
    scenes = [load_scene(header) for header in dataset.headers]
    assert (len(scenes), len(dataset.samples("all"))) == (10, 404)
    assert [header.name for header in dataset.scenes("val")] == ["scene-0103", "scene-0916"]
    assert sum(sample.has_photos() for sample in dataset.samples("all")) == 4
    assert sum(len(scene.boxes.track) for scene in scenes) == 18538
    assert [scene.name for scene in scenes if scene.route.is_logged] == ["scene-0061"]


def test_box_corners_land_on_the_pixels_where_the_devkit_puts_them(devkit, sample):
    log, record, checked = sample.scene.boxes, devkit.get("sample", sample.id), 0
    ego_from_world = np.linalg.inv(sample.scene.ego.world_from_ego[0])
    for name, projection in zip(
        sample.scene.rig.names, sample.scene.photo_rig(sample.keyframe).projections(), strict=True
    ):
        _, boxes, intrinsics = devkit.get_sample_data(record["data"][name])
        for box in boxes:
            row = record["anns"].index(box.token)
            top_front_left = np.append(log.sizes[row] / 2, 1)
            u, v, depth = projection @ ego_from_world @ log.world_from_box[row] @ top_front_left
            expected = view_points(box.corners(), intrinsics, normalize=True)[:2, 0]
            assert_allclose([u / depth, v / depth], (expected + 0.5) * 704 / 1600 - 0.5, atol=0.01)
            assert log.track_categories[log.track[row]] == box.name
            assert (
                log.lidar_points[row] == devkit.get("sample_annotation", box.token)["num_lidar_pts"]
            )
            checked += 1
    assert checked > 20


def test_a_photo_is_the_original_scaled_cropped_and_in_rgb(devkit, sample):
    path = devkit.get_sample_data_path(devkit.get("sample", sample.id)["data"]["CAM_BACK"])
    original = cv2.resize(cv2.imread(path), (352, 198), interpolation=cv2.INTER_AREA)[
        46:174, :, ::-1
    ]
    [image] = sample.observe(Needs(("CAM_BACK",)), "photos").images
    assert np.abs(image.transpose(1, 2, 0) - original.astype(int)).mean() < 2


@pytest.mark.parametrize("with_can", [True, False])
def test_speed_never_looks_ahead(devkit, real_data, with_can):
    sweeps = list(
        tables.chain(devkit, "sample_data", devkit.get("sample", PHOTOGRAPHED)["data"]["LIDAR_TOP"])
    )
    can = tables.can_speeds(real_data / "nuscenes", "scene-0103" if with_can else "none")
    whole = tables.ego_log(devkit, sweeps, can)
    for now in (10, 57, 200):
        cut = tables.ego_log(devkit, sweeps[: now + 1], can[can[:, 0] <= sweeps[now]["timestamp"]])
        assert cut.speeds[-1] == whole.speeds[now]
    assert whole.first_speed_is_late
    assert whole.speeds[:10].mean() == pytest.approx(8.6, abs=0.3)


def test_at_keyframes_the_logged_car_is_on_the_road_and_clear_of_every_box(nuscenes):
    gaps = []
    for sample in open_dataset(nuscenes).samples("all"):
        state = sample.scene.state(sample.keyframe)
        assert state.road_map is None or state.road_map.contains_vehicle(state.pose, state.vehicle)
        car = shapely.Polygon(corners(state.footprint))
        gaps.extend(car.distance(shapely.polygons(corners(state.boxes.rectangles))))
    assert round(min(gaps), 2) >= 0.66


def test_a_sparse_download_converts_and_says_what_it_lacks(cli, copy, tmp_path):
    shutil.rmtree(copy / "can_bus")
    (copy / "maps/expansion").mkdir()
    (copy / "maps/expansion/boston-seaport.json").write_text('{"version": "1.2"}')
    damaged = min((copy / "samples/CAM_FRONT").iterdir())
    damaged.write_bytes(b"not a photo")
    for table in ("sample_annotation", "instance"):
        (copy / f"v1.0-mini/{table}.json").write_text("[]")
    output = cli("convert", "nuscenes", copy, tmp_path / "data")
    assert "10 scenes, 404 keyframes, 3 of them with all photos" in output
    for gap in (
        "CAN data",
        "has version 1.2",
        "no maps/expansion/singapore",
        "no boxes",
        damaged.name,
    ):
        assert gap in output
    cli("drive", "log", "--data", tmp_path / "data", "--episodes", 1, "--json", tmp_path / "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["success_rate"] == 1


def test_poses_that_are_not_finite_are_named_and_left_out(cli, copy, devkit, tmp_path):
    samples = list(tables.chain(devkit, "sample", PHOTOGRAPHED))
    keyframe, photo = (
        devkit.get("sample_data", samples[k]["data"][sensor])
        for k, sensor in ((20, "LIDAR_TOP"), (1, "CAM_BACK"))
    )
    sweep = devkit.get(
        "sample_data", devkit.get("sample_data", samples[3]["data"]["LIDAR_TOP"])["next"]
    )
    spoilt = {*(x["ego_pose_token"] for x in (keyframe, photo, sweep)), samples[0]["anns"][0]}
    for table in ("ego_pose", "sample_annotation"):
        rows = json.loads((file := copy / f"v1.0-mini/{table}.json").read_text())
        for row in (row for row in rows if row["token"] in spoilt):
            row["translation"][0] = float("nan")
        file.write_text(json.dumps(rows))
    output = cli("convert", "nuscenes", copy, tmp_path / "d")
    assert "11 scenes, 403 keyframes, 3 of them" in output
    for name in (samples[20]["token"], photo["filename"], sweep["filename"], samples[0]["anns"][0]):
        assert name in output
    for scene in map(load_scene, open_dataset(tmp_path / "d").headers):
        assert np.isfinite(scene.ego.speeds).all()
        assert np.isfinite(scene.boxes.world_from_box).all()
        assert np.diff(scene.keyframe_times).max() < 0.7


@pytest.mark.parametrize(
    ("version", "splits"), [("trainval", {"train", "val"}), ("test", {"test"})]
)
def test_the_full_releases_have_their_own_splits(cli, copy, tmp_path, version, splits):
    folder = (copy / "v1.0-mini").rename(copy / f"v1.0-{version}")
    if version == "test":
        scenes = json.loads((folder / "scene.json").read_text())
        for scene, name in zip(scenes, create_splits_scenes()["test"], strict=False):
            scene["name"] = name
        (folder / "scene.json").write_text(json.dumps(scenes))
        for table in ("sample_annotation", "instance"):
            (folder / f"{table}.json").write_text("[]")
    cli("convert", "nuscenes", copy, tmp_path / "d")
    headers = open_dataset(tmp_path / "d").headers
    assert {header.split for header in headers} == splits
    assert sum(header.split == "val" for header in headers) == 4 * (version == "trainval")

    headers[3].path.unlink()  # as if it had been interrupted
    assert "9 scenes were already there" in cli("convert", "nuscenes", copy, tmp_path / "d")


def test_lidar_labels_and_map_pictures_play_no_part(cli, copy, tmp_path):
    (copy / "v1.0-mini/lidarseg.json").write_text('[{"token": "t", "filename": "absent.bin"}]')
    for picture in copy.glob("maps/*.png"):
        picture.unlink()
    assert "10 scenes, 404 keyframes" in cli("convert", "nuscenes", copy, tmp_path / "d")


@pytest.mark.parametrize("token", ["null", "gone"])
def test_roads_whose_token_is_null_are_kept_and_a_drive_off_the_roads_is_said(
    cli, copy, real_data, tmp_path, token
):
    """The real maps of Queenstown and Holland Village have such a polygon."""
    name = "maps/expansion/singapore-queenstown.json"
    city = json.loads((real_data / "nuscenes" / name).read_text())
    nodes = {polygon["token"]: len(polygon["exterior_node_tokens"]) for polygon in city["polygon"]}
    main = max((x for area in city["drivable_area"] for x in area["polygon_tokens"]), key=nodes.get)
    city = json.loads(json.dumps(city).replace(f'"{main}"', "null"))
    for area in city["drivable_area"] if token == "gone" else ():
        area["polygon_tokens"] = list(filter(None, area["polygon_tokens"]))
    (copy / "maps/expansion").mkdir()
    (copy / name).write_text(json.dumps(city))
    output = cli("convert", "nuscenes", copy, tmp_path / "d")
    assert ("leaves the map's roads" in output) == (token == "gone")


def test_a_damaged_table_is_named_and_nothing_is_written(cli, copy, tmp_path):
    (copy / "v1.0-mini/ego_pose.json").write_text("[{")
    assert "ego_pose.json cannot be read" in cli(
        "convert", "nuscenes", copy, tmp_path / "d", status=2
    )
    assert not (tmp_path / "d").exists()


def test_tables_that_do_not_fit_together_are_said(cli, copy, tmp_path):
    (copy / "v1.0-mini/instance.json").write_text("[]")
    assert "do not fit together" in cli("convert", "nuscenes", copy, tmp_path / "d", status=2)


def test_radar_and_photos_between_keyframes_are_not_kept(copy, devkit):
    """The full dataset has them, and this copy does not."""
    photo = devkit.get("sample_data", devkit.get("sample", PHOTOGRAPHED)["data"]["CAM_FRONT"])
    radar = next(x["token"] for x in devkit.sensor if x["modality"] == "radar")
    mount = next(x["token"] for x in devkit.calibrated_sensor if x["sensor_token"] == radar)
    unused = {"between": {"is_key_frame": False}, "radar": {"calibrated_sensor_token": mount}}
    recordings = [photo | {"token": x, "ego_pose_token": x} | unused[x] for x in unused]
    poses = [devkit.ego_pose[0] | {"token": x} for x in unused]
    for table, more in (("sample_data", recordings), ("ego_pose", poses)):
        path = copy / f"v1.0-mini/{table}.json"
        path.write_text(json.dumps(json.loads(path.read_text()) + more))
    metadata = Metadata(copy, "v1.0-mini")
    assert metadata.get("sample", PHOTOGRAPHED) == devkit.get("sample", PHOTOGRAPHED)
    for table in ("sample_data", "ego_pose"):
        for token in unused:
            with pytest.raises(KeyError):
                metadata.get(table, token)


def test_conversion_needs_no_devkit(nuscenes, real_data, tmp_path):
    """In a new process, since this one has imported the devkit."""
    program = (
        "import sys; sys.modules['nuscenes'] = None; "
        "from drivepolicy.cli import main; sys.exit(main(sys.argv[1:]))"
    )
    arguments = "convert", "nuscenes", real_data / "nuscenes", tmp_path / "d", "--workers=1"
    repository = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", program, *arguments], cwd=repository, check=True)
    without, beside = (
        [fingerprint(load_scene(header)) for header in open_dataset(path).headers]
        for path in (tmp_path / "d", nuscenes)
    )
    assert without == beside


@pytest.mark.parametrize("which", ["sweep", "before a keyframe"])
def test_a_lidar_time_stamp_twice_gives_finite_speeds(which, copy, devkit, cli, tmp_path):
    key = devkit.get("sample_data", devkit.get("sample", PHOTOGRAPHED)["data"]["LIDAR_TOP"])
    sweeps = list(tables.chain(devkit, "sample_data", key["token"]))
    i = 3 if which == "sweep" else next(i for i in range(1, 30) if sweeps[i + 1]["is_key_frame"])
    records = json.loads((path := copy / "v1.0-mini/sample_data.json").read_text())
    next(x for x in records if x["token"] == sweeps[i]["token"])["timestamp"] = sweeps[i + 1][
        "timestamp"
    ]
    path.write_text(json.dumps(records))
    shutil.rmtree(copy / "can_bus")
    cli("convert", "nuscenes", copy, tmp_path / "d", "--workers=1")
    [scene] = map(load_scene, open_dataset(tmp_path / "d").only(["scene-0103"]).headers)
    assert len(scene.keyframe_times) == 40
    assert scene.ego.speeds.max() < 20


def test_dividers_and_stop_lines_are_painted_as_the_map_says():
    types = {"0": "DOUBLE_DASHED_WHITE", "2": "NIL", "3": "SINGLE_SOLID_WHITE"}
    segments = [{"node_token": node, "segment_type": x} for node, x in types.items()]
    places = {str(i): (10.0 * i, 2.0) for i in range(5)}
    stops = {0: "STOP_SIGN", 8: "TRAFFIC_LIGHT", 4: "TURN_STOP"}  # by their y
    for y in stops:
        outline = shapely.box(40, y - 1.5, 46, y + 1.5).exterior.coords
        places |= {(y, corner): outline[corner] for corner in range(4)}
    layers = {
        "node": [{"token": token, "x": x, "y": y} for token, (x, y) in places.items()],
        "line": [{"token": nodes, "node_tokens": [*nodes]} for nodes in ("04", "01234")],
        "polygon": [
            {"token": y, "exterior_node_tokens": [(y, i) for i in range(4)], "holes": []}
            for y in stops
        ],
        "road_divider": [{"line_token": "04"}],
        "lane_divider": [{"line_token": "01234", "lane_divider_segments": segments}],
        "stop_line": [{"polygon_token": y, "stop_line_type": x} for y, x in stops.items()],
    }
    source = Expansion(layers)
    found = [*markings.dividers(source, "boston-seaport"), *markings.stop_lines(source, ROAD)]
    assert [(x.paint, x.line.points[0, 0], x.line.points[-1, 0]) for x in found] == [
        (Paint.YELLOW_SOLID, 0, 40),
        (Paint.WHITE_DASHED, 0, 20),
        (Paint.WHITE_SOLID, 30, 40),
        (Paint.STOP_LINE, 46, 46),
        (Paint.STOP_LINE, 40, 40),  # this lane runs the other way
    ]


def test_speeds_from_can_data_outlast_it(copy, cli, tmp_path):
    def speeds():
        cli("convert", "nuscenes", copy, tmp_path / "d", "--workers=1")
        return load_scene(open_dataset(tmp_path / "d").headers[1]).ego.speeds

    before = speeds()
    shutil.rmtree(copy / "can_bus")
    assert_allclose(speeds(), before, atol=0)


def test_without_ego_state_the_mounts_do_not_tell_the_speed(sample):
    moved, fixed = (sample.observe(Needs(ego_state=x), "photos").rig for x in (True, False))
    assert_allclose(fixed.ego_from_camera, sample.scene.rig.ego_from_camera)
    assert np.abs(moved.ego_from_camera - fixed.ego_from_camera).max() > 0.1
