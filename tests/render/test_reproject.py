import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from drivepolicy.data.dataset import Sample, open_dataset
from drivepolicy.data.generate import _box_log
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.models.file import load_policy, save_policy
from drivepolicy.render.reproject import PhotoStore
from drivepolicy.render.terrain import ground_depths
from drivepolicy.render.views import render_cameras
from drivepolicy.viz.drawing import pictures_of

from builders import ROAD, box, logged_scene, one_camera, state

RIG = surround_rig().fitted((90, 160))


def error(a, b):
    return np.abs(a.astype(float) - b).mean()


@pytest.fixture
def photo_store():
    """Rendered "photos" of a drive behind a car, at the first keyframe only."""
    times = np.arange(4) / 2
    boxes = _box_log([state(box(15 + 8 * time, 0), time=time) for time in times])
    scene = logged_scene(times, np.outer(times, [6, 0, 0]), rig=RIG, road_map=ROAD, boxes=boxes)
    has_photo, mounts = np.outer(times == 0, [True] * 6), np.tile(RIG.ego_from_camera, (4, 1, 1, 1))
    keyframes = replace(scene.keyframes, has_photo=has_photo, ego_from_photo=mounts)
    scene = replace(scene, keyframes=keyframes)
    return PhotoStore(scene, lambda k, _: pictures_of(render_cameras(scene.state(k), RIG)))


def test_at_the_logged_pose_a_photo_stays_as_it_is(photo_store):
    now = state(box(15, 0))
    assert error(photo_store.view(now, RIG), render_cameras(now, RIG)) < 0.1


def test_from_another_pose_ground_and_moving_boxes_are_where_the_renderer_has_them(photo_store):
    now = state(box(13, 1), x=2.0, y=0.8, yaw=0.1, time=0.3)
    truth, unwarped = (render_cameras(each, RIG) for each in (now, state(box(15, 0))))
    view = photo_store.view(now, RIG)
    # The others now look partly at what their photos never showed.
    assert error(view[1], truth[1]) < error(unwarped[1], truth[1]) / 3
    u, v, depth = RIG.projections()[1] @ [8.95, -0.2, 0.7, 1]  # the car's back
    pixel = np.s_[1, :, round(v / depth), round(u / depth)]
    assert error(view[pixel], truth[pixel]) < 3


def test_views_are_valid_only_near_a_photo_in_place_and_time(photo_store):
    places = state(x=3.9), state(x=3.0, y=3.0), state(time=2.1), state(yaw=0.4)
    assert [photo_store.covers(place, RIG.names) for place in places] == [True, False, False, False]


def test_a_real_photo_warped_to_the_next_keyframe_is_closer_to_the_real_one(nuscenes):
    [header] = open_dataset(nuscenes).only(["scene-0103"]).headers
    first, second = Sample(header, 0), Sample(header, 1)
    only_first = header.has_photo & (np.arange(len(header.sample_ids)) == 0)[:, None]
    scene = replace(first.scene, keyframes=replace(first.scene.keyframes, has_photo=only_first))
    photo_store = PhotoStore(scene, lambda k, cameras: Sample(header, k).whole_photos(cameras))
    rig = scene.photo_rig(1).fitted((128, 352))
    warped, real = photo_store.view(first.scene.state(1), rig), second.photos(rig)
    unwarped = first.photos(rig)
    assert error(warped[1], real[1]) < 0.65 * error(unwarped[1], real[1])  # in front
    assert error(warped, real) < 0.9 * error(unwarped, real)  # railings have no depth here


def test_drive_picks_a_kind_of_image_that_the_policy_knows_or_explains(
    cli, trained, nuscenes, tmp_path
):
    policy, path = load_policy(trained / "policy.safetensors"), tmp_path / "p.safetensors"
    policy.trained_on = replace(policy.trained_on, images="photos")
    save_policy(policy, path)
    one = "--episodes=1", "--workers=1", "--sampling-steps=1", "--json", tmp_path / "r.json"
    assert "trained on photos alone" in cli("drive", path, *one, status=2)
    assert "scene-0553 has no photos" in cli(
        "drive", path, "--data", nuscenes, "--images=reprojected", status=2
    )
    assert "kind 'photos', not 'rendered'" in cli("drive", path, *one, "--images=rendered")

    output = cli("drive", path, *one, "--data", nuscenes, "--scenes", "scene-0061")
    result = json.loads((tmp_path / "r.json").read_text())
    [episode] = result["episodes"]
    plans = -(-episode["steps"] // 5)
    assert (result["images"], 0 < episode["invalid_views"] < plans) == ("reprojected", True)
    assert f"{episode['invalid_views']} of {plans} plans" in output

    policy.trained_on = replace(policy.trained_on, other_images=("rendered",))
    save_policy(policy, path)
    assert "Trained on images" not in cli("drive", path, *one)


def test_one_camera_sees_a_hill_where_it_is():
    """The road is level for 10 m, and then climbs by a tenth. A stripe lies 8 m up the slope."""
    times, rig = np.arange(21) / 2, one_camera(200, 300, 300.0)
    scene = logged_scene(times, np.outer(times, [4, 0, 0]), rig=rig)
    poses = scene.ego.world_from_ego.copy()
    poses[6:, :3, :3] = Rotation.from_euler("y", -np.arctan(0.1)).as_matrix()
    keyframes = replace(scene.keyframes, has_photo=(times == 0)[:, None])
    scene = replace(scene, ego=replace(scene.ego, world_from_ego=poses), keyframes=keyframes)

    def row_of_stripe(x):
        return 99.5 + 300 * (2 - 0.8) / (18 - x)

    photo = np.zeros((200, 300, 3), np.uint8)
    photo[119:121] = 255
    assert row_of_stripe(0) == pytest.approx(119.5)
    view = (
        PhotoStore(scene, lambda *_: [photo]).view(scene.state(3), rig)[0, 0, :, 150].astype(float)
    )
    # On level ground that row would be 30 m away, and move to 124.5.
    assert np.average(range(200), weights=view) == pytest.approx(row_of_stripe(6), abs=0.5)


def test_without_boxes_a_slow_car_gets_the_photo_of_its_place():
    times = np.arange(21) / 2
    scene = logged_scene(times, np.outer(times, [10, 0, 0]))
    scene = replace(scene, keyframes=replace(scene.keyframes, has_photo=np.ones((21, 1), bool)))
    photo_store, late = (
        PhotoStore(scene, lambda k, _: [np.full((100, 200, 3), k, np.uint8)]),
        state(x=21, time=9),
    )
    assert (photo_store.view(late, scene.rig) == 4).all()
    assert photo_store.covers(late, scene.rig.names)


def test_a_slope_is_measured_from_the_axle_and_not_from_the_camera():
    """From 10 m on the road climbs by a tenth, so it is 0.8 m high at 18 m."""
    times = np.arange(21) / 2
    ego = logged_scene(times, np.outer(times, [4, 0, 0])).ego
    poses = ego.world_from_ego.copy()
    poses[6:, :3, :3] = Rotation.from_euler("y", -np.arctan(0.1)).as_matrix()
    eye, ray = np.array([2.0, 0, 2]), np.array([[16.0, 0, -1.2]])
    depth = ground_depths(replace(ego, world_from_ego=poses), 0, np.eye(4), eye, ray)
    assert depth == pytest.approx([1], abs=0.02)
