import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from drivepolicy.cli import main
from drivepolicy.data.dataset import load_scene, open_dataset
from drivepolicy.geometry.poses import to_local
from drivepolicy.render.solids import body_colours
from drivepolicy.world.boxes import Kind

SENSOR_LOG = "7fab2350-7eaf-3b7e-a39d-6937a4c1bede"


@pytest.fixture(scope="module")
def argoverse2(real_data, tmp_path_factory):
    path = tmp_path_factory.mktemp("argoverse2")
    assert main(["convert", "argoverse2", str(real_data / "argoverse2"), str(path)]) == 0
    return path


@pytest.fixture
def copy(real_data, tmp_path):
    root = shutil.copytree(
        real_data / "argoverse2/sensor", tmp_path / "av2", copy_function=shutil.copyfile
    )
    for folder in (root, *root.rglob("*/")):
        folder.chmod(0o755)
    return root / "val" / SENSOR_LOG


def test_all_logs_follow_their_lanes_and_replay(cli, argoverse2, tmp_path):
    scenes = [load_scene(header) for header in open_dataset(argoverse2).scenes("val")]
    assert len(scenes) == 11
    for scene in scenes:
        assert not scene.route.is_logged
        assert scene.road_map.contains_vehicle(scene.ego.poses, scene.vehicle).all()
    cli("drive", "log", "--data", argoverse2, "--workers=1", "--json", tmp_path / "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["success_rate"] == 1


def test_a_scenarios_speeds_agree_with_its_own_velocities_from_the_start(argoverse2, real_data):
    """In the half second that is trimmed, its positions give as little as half the speed."""
    for file in (real_data / "argoverse2").rglob("scenario_*.parquet"):
        own = pd.read_parquet(file).query("track_id == 'AV'")
        scene = load_scene(open_dataset(argoverse2).only([file.parent.name]).headers[0])
        speeds = np.hypot(own["velocity_x"], own["velocity_y"])[5:101]
        assert_allclose(scene.ego.speeds, speeds, rtol=0.1, atol=0.5)


def test_boxes_are_where_their_labels_put_them_and_stand_on_our_ground(argoverse2, copy):
    scene = load_scene(open_dataset(argoverse2).only([SENSOR_LOG]).headers[0])
    labels = pd.read_feather(copy / "annotations.feather")
    labels = labels[labels["timestamp_ns"] == labels["timestamp_ns"].unique()[40]]
    state, near = scene.state(8), np.hypot(labels["tx_m"], labels["ty_m"]).to_numpy() < 20
    seen = to_local(state.boxes.rectangles[:, :2], state.pose)
    assert_allclose(seen[near], labels[["tx_m", "ty_m"]][near], atol=0.15)
    rows, ego = scene.boxes.rows(40)[near], scene.ego.world_from_ego[scene.keyframes.frames[8]]
    heights = (np.linalg.inv(ego) @ scene.boxes.world_from_box[rows])[:, 2, 3]
    assert np.median(heights - scene.boxes.sizes[rows, 2] / 2) == pytest.approx(0, abs=0.2)


def test_photos_of_the_upright_camera_too_show_a_point_where_calibration_has_it(
    cli, copy, tmp_path
):
    lenses, mounts = (
        pd.read_feather(copy / f"calibration/{name}.feather").set_index("sensor_name")
        for name in ("intrinsics", "egovehicle_SE3_sensor")
    )
    stamp, point = pd.read_feather(copy / "annotations.feather")["timestamp_ns"].min(), [12, 2, 0.5]
    for name, lens in lenses.iterrows():
        image, mount = (
            np.zeros((int(lens.height_px), int(lens.width_px), 3), np.uint8),
            mounts.loc[name],
        )
        turn = Rotation.from_quat(mount[["qx", "qy", "qz", "qw"]].tolist())
        x, y, z = turn.inv().apply(point - mount[["tx_m", "ty_m", "tz_m"]].to_numpy(float))
        if name == "ring_front_center":
            centre = round(lens.fx_px * x / z + lens.cx_px), round(lens.fy_px * y / z + lens.cy_px)
            cv2.circle(image, centre, 20, (255, 255, 255), -1)
        (folder := copy / "sensors/cameras" / name).mkdir(parents=True)
        cv2.imwrite(str(folder / f"{stamp}.jpg"), image)
    assert "1 of them with all photos" in cli("convert", "argoverse2", copy, tmp_path / "d")
    sample = open_dataset(tmp_path / "d").samples("val")[0]
    rig = sample.scene.photo_rig(sample.keyframe).select(["ring_front_center"]).fitted((128, 352))
    u, v, depth = rig.projections()[0] @ [12, 2, 0.5 + 0.33, 1]
    found = np.argwhere(sample.photos(rig)[0, 0] > 128).mean(axis=0)
    assert_allclose(found, [v / depth, u / depth], atol=0.5)
    cli("show", tmp_path / "d", "--out", tmp_path / "a.png")


def test_a_log_converts_with_what_it_has(cli, copy, tmp_path):
    (copy / "annotations.feather").unlink()
    shutil.rmtree(copy / "map")
    poses = pd.read_feather(file := copy / "city_SE3_egovehicle.feather")
    poses.loc[7, "tx_m"] = np.nan
    poses.to_feather(file)
    (copy.parent / "broken").mkdir()
    (copy.parent / "broken/scenario_1.parquet").write_text("half a download")
    output = cli("convert", "argoverse2", copy.parents[1], tmp_path / "d")
    for words in ("1 scenes", "no boxes", "no readable map", "feather, row 7", "unreadable logs"):
        assert words in output


def test_scenes_with_other_cameras_train_and_score_together_and_it_is_said(
    cli, argoverse2, tmp_path
):
    data = f"--data.path={argoverse2}", "--data.train_split=all", "--data.val_split=null"
    cli(
        "fit",
        "--config=quick_act",
        *data,
        f"--trainer.default_root_dir={tmp_path}",
        "--trainer.max_steps=1",
    )
    output = cli("eval", tmp_path / "policy.safetensors", "--data", argoverse2, "--images=rendered")
    assert "1 scenes lack its cameras, and were rendered through its own" in output


def test_a_log_of_the_lidar_set_converts_without_cameras(cli, copy, tmp_path):
    (copy / "calibration/intrinsics.feather").unlink()
    assert "1 scenes" in cli("convert", "argoverse2", copy, tmp_path / "d")


def test_cars_have_several_colours_and_brake_lights(argoverse2):
    scene = load_scene(next(x for x in open_dataset(argoverse2).headers if x.name != SENSOR_LOG))
    boxes = scene.boxes_at(5.0)
    assert len(np.unique(body_colours(boxes)[boxes.kinds == Kind.CAR], axis=0)) > 3
    lit = [load_scene(header).boxes.braking.mean() for header in open_dataset(argoverse2).headers]
    assert 0.03 < np.mean(lit) < 0.4
