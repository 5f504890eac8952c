import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_less

import drivepolicy as dp
from drivepolicy.base.video import index_video, read_frames, write_timed_video, write_video
from drivepolicy.data.logs.cameras import Optics
from drivepolicy.data.photos import Lens
from drivepolicy.sim.suite import Generated
from tools import check_odometry

GUESSED = "--fov=90", "--height=1.5", "--speed=10"
RIG = """cameras:
  front:
    intrinsics: {fx: 160, fy: 160, cx: 159.5, cy: 89.5}
    position: [1.0, 0.0, 1.5]
    yaw_pitch_roll_deg: [0, 0, 0]
"""


class Spy:
    needs = dp.Needs(None, (36, 64), frames=2)

    def __init__(self):
        self.seen, self.resets = [], 0

    def reset(self, seed):
        self.resets += 1

    def plan(self, observation):
        self.seen.append(observation)
        return dp.Trajectory([1.0, 2.0], [[10.0, 0.0, 0.0], [20.0, 0.0, 0.0]])


@pytest.fixture
def video(tmp_path):
    """Four seconds of grey at 25 Hz."""
    write_video(tmp_path / "a.mp4", [np.full((180, 320, 3), 100, np.uint8)] * 100, 25)
    return tmp_path / "a.mp4"


def write_poses(path, times, x, y=0.0, yaw=0.0, extra=("", "")):
    rows = np.column_stack(np.broadcast_arrays(times, x, y, yaw)).tolist()
    lines = [f"time,x,y,yaw{extra[0]}", *(",".join(map(str, row)) + extra[1] for row in rows)]
    path.write_text("\n".join(lines))
    return path


def test_it_plans_ten_times_a_second_and_says_what_it_assumed(cli, video, tmp_path):
    files = "--out", tmp_path / "b.mp4", "--json", tmp_path / "b.json"
    output = cli("predict", "constant-velocity", video, *GUESSED, *files)
    plans = json.loads((tmp_path / "b.json").read_text())["plans"]
    assert_allclose([plan["time"] for plan in plans], np.arange(40) / 10, atol=0.021)
    assert_allclose(plans[7]["waypoints"][-1], [40, 0, 0])
    assert "too little motion" in output
    assert "speed limit is taken to be 10.0" in output


def test_a_policy_that_never_saw_a_photo_is_said_to_be_one(video, tmp_path):
    found = dp.predict("act-tiny", video, tmp_path / "b.mp4", fov=90, height=1.5, speed=5)
    assert "not 'photos'" in found.notes[0]
    assert found.to_frame().shape == (40 * 8, 5)


def test_the_ribbon_lies_on_the_ground_and_is_as_wide_as_the_vehicle(video, tmp_path):
    vehicle = "vehicle: {length: 4.5, width: 2.0, wheelbase: 2.7, rear_overhang: 1.0}\n"
    (rig := tmp_path / "rig.yaml").write_text(RIG + vehicle)
    out = dp.predict(Spy(), video, tmp_path / "b.mp4", rig=rig, speed=10).video
    [(_, image)] = read_frames([out], [0])
    painted = image[..., 0].astype(int) - image[..., 2] > 40
    # 4 m from a camera 1.5 m high, with a focal length of 160: 60 rows down, 40 to either side.
    assert_allclose(np.flatnonzero(painted[149])[[0, -1]], [119.5, 199.5], atol=2.5)
    assert np.flatnonzero(painted[:, 160])[0] == pytest.approx(89.5 + 160 * 1.5 / 19, abs=2.5)


def test_frames_keep_their_own_times_and_size(tmp_path):
    times = np.cumsum([0, *np.random.default_rng(0).choice([1 / 60, 1 / 30, 0.7], 12)])
    frames = ((time, np.zeros((90, 50, 3), np.uint8)) for time in times)
    write_timed_video(tmp_path / "a.mp4", frames, 23, Fraction(30000, 1001))
    dp.predict(Spy(), tmp_path / "a.mp4", tmp_path / "b.mp4", fov=60, height=1, speed=3)
    written = index_video(tmp_path / "b.mp4")
    assert_allclose(written.times, times, atol=1e-4)
    assert written.size == (90, 50)


def test_poses_give_the_speed_the_turn_and_where_the_past_frame_was(video, tmp_path):
    times, spy = np.arange(0, 12, 0.1), Spy()  # 10 m/s round a circle of 50 m, to the left
    circle = 50 * np.sin(times / 5), 50 - 50 * np.cos(times / 5), times / 5
    poses = write_poses(tmp_path / "p.csv", 1000 + times, *circle, (",command", ",right"))
    (rig := tmp_path / "rig.yaml").write_text(RIG + "    start: 1002\n")
    dp.predict(spy, video, tmp_path / "b.mp4", rig=rig, poses=poses)
    seen = spy.seen[20]
    assert (seen.speed, seen.yaw_rate) == pytest.approx((10, 0.2), rel=0.01)
    assert seen.command == dp.Command.RIGHT
    assert seen.past[0].rig.ego_from_camera[0, 0, 3] == pytest.approx(1 - 5, abs=0.25)


def test_a_junction_on_the_driven_route_gives_the_command(video, tmp_path):
    times, spy = np.arange(0, 14, 0.1), Spy()  # 70 m, and then a turn of 10 m radius to the left
    yaws = (10 * times - 70).clip(0, 5 * np.pi) / 10
    poses = write_poses(
        tmp_path / "p.csv", times, *np.cumsum([np.cos(yaws), np.sin(yaws)], 1), yaws
    )
    dp.predict(spy, video, tmp_path / "b.mp4", fov=90, height=1.5, poses=poses, start=2)
    assert (spy.seen[0].command, spy.seen[-1].command) == (dp.Command.STRAIGHT, dp.Command.LEFT)


def test_frames_without_a_pose_are_kept_but_get_no_plan(video, tmp_path):
    times = np.arange(0, 5, 0.1)
    poses = write_poses(tmp_path / "p.csv", times, 10 * times)
    out = tmp_path / "b.mp4"
    found = dp.predict(Spy(), video, out, fov=90, height=1.5, poses=poses, start=-1)
    assert min(found.plans) == pytest.approx(1)
    assert "25 of 100 frames have no pose, and so no plan." in found.notes
    assert len(index_video(out).times) == 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--speed=3"], "either as --rig, or as both --fov and --height"),
        (["--fov=60", "--speed=3"], "both --fov and --height"),
        (GUESSED[:2], "either as --poses, or as --speed"),
        ([*GUESSED, "--fov=1.2"], "--fov is 1.2; give the degrees"),
        ([*GUESSED, "--height=140"], "--height is 140; give the camera's metres"),
        ([*GUESSED, "--speed=100"], "--speed is 100; give m/s"),
        ([*GUESSED, "--speed=nan"], "--speed is nan"),
        ([*GUESSED, "--start=3"], "clock of --poses"),
        ([*GUESSED, "--out=a.mp4"], "is the video itself"),
        ([*GUESSED, "--out=b.gif"], "end its name in .mp4"),
        ([*GUESSED, "--json=a.mp4"], "give each its own file"),
        ([*GUESSED[:2], "--poses=p.csv", "--start=50"], "has no driving then"),
        ([*GUESSED[:2], "--poses=a.mp4"], "is no .csv, .gpx or .tum file"),
        (["--rig=two.yaml", "--speed=3"], "has the cameras front, rear; name the video after"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(options, message, cli, video, monkeypatch):
    monkeypatch.chdir(folder := video.parent)
    write_poses(folder / "p.csv", np.arange(0, 5, 0.1), np.arange(50))
    (folder / "two.yaml").write_text(RIG + RIG.replace("front", "rear").partition("\n")[2])
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert message in cli("predict", "act-tiny", "a.mp4", "--out=b.mp4", *options, status=2)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_bad_poses_are_refused_before_the_slow_search_for_the_mount(video, tmp_path, monkeypatch):
    monkeypatch.delattr("drivepolicy.data.dashcam.footage.visual_odometry")
    (poses := tmp_path / "poses.csv").write_text("time,x,y\n0,0,0\n1,far,0\n")
    with pytest.raises(dp.InputError, match="line 3"):
        dp.predict(Spy(), video, tmp_path / "b.mp4", fov=90, height=1.5, poses=poses)


def test_the_expert_is_refused(cli, video):
    out = f"--out={video.parent / 'b.mp4'}"
    assert "more than a video tells" in cli("predict", "expert", video, out, *GUESSED, status=2)


@given(st.floats(-0.6, 0.6), st.floats(-0.4, 0.4))
def test_pixels_and_rays_follow_each_lens_by_its_formula(x, y):
    matrix, ray = np.array([[500.0, 0, 320], [0, 500, 180], [0, 0, 1]]), np.array([[x, y]])
    radius = max(np.hypot(x, y), 1e-12)
    for lens, stretch in [
        (Lens(), 1.0),
        (Lens("plumb_bob", (-0.1, 0.0, 0.0, 0.0)), 1 - 0.1 * radius**2),
        (Lens("equidistant", (0.0,) * 4), np.arctan(radius) / radius),
    ]:
        pixel = 500 * stretch * ray + (320, 180)
        assert_allclose(Optics(matrix, lens).pixels(ray), pixel, atol=1e-4)
        assert_allclose(Optics(matrix, lens).rays(pixel), ray, atol=1e-4)


@pytest.mark.parametrize(("seed", "yaw", "pitch"), [(0, 4.0, 7.0), (4, -4.0, -4.0)])
def test_the_mount_and_the_turns_are_found_in_a_rendered_drive(seed, yaw, pitch):
    errors = check_odometry.in_rendered_drive(Generated("curves", seed, "dev"), 70, yaw, pitch, 40)
    assert_array_less(errors, (1.5, 0.6, 0.2))  # in these bends, a turn is about 1°


def test_the_mount_and_the_turns_are_found_in_kitti(real_data):
    errors = check_odometry.in_kitti(real_data / "kitti/odometry/sequences/09", 80)
    assert_array_less(errors, (0.8, 0.8, 0.2))
