"""What the vehicle really did, from tracks that are not plain forward driving."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import uniform_filter1d

from drivepolicy import Command
from drivepolicy.base.errors import InputError
from drivepolicy.data.drafts import Gaps
from drivepolicy.data.logs.cameras import Camera, Optics
from drivepolicy.data.logs.fixes import position_noise
from drivepolicy.data.logs.image_streams import stream_of_files
from drivepolicy.data.logs.scenes import Log, drafts_of
from drivepolicy.data.logs.track import from_geodetic, level_track
from drivepolicy.data.routes import find_route
from drivepolicy.data.targets import logged_future
from drivepolicy.geometry.cameras import mount
from drivepolicy.geometry.poses import (
    direction,
    interpolate_poses,
    matrix_from_parts,
    to_local,
    wrap_angle,
)
from drivepolicy.world.trajectory import WAYPOINT_TIMES
from tools.writers import drifting_noise

TIMES = np.arange(401) / 10
OPTICS = Optics(np.array([[50.0, 0, 32], [0, 50, 18], [0, 0, 1]]))
CAMERAS = {"front": Camera(OPTICS, mount((1, 0, 1), (0, 0, 0)), stream_of_files(np.empty(0), []))}


def convert(x, y, yaws, times=TIMES, origin=(0, 0, 0)):
    """Scenes, and all that the summary would say."""
    x, y, gaps = *np.broadcast_arrays(x, y, times)[:2], Gaps(list)
    track = level_track(times, x, y, None if yaws is None else yaws + 0 * times)
    log = Log("poses", track, CAMERAS, matrix_from_parts(np.eye(3), origin))
    return [draft.scene for draft in drafts_of("drive", log, "train", gaps)], str(dict(gaps))


def travel(knots, speeds):
    speed = np.interp(TIMES, knots, speeds)
    return speed, np.append(0, np.cumsum((speed[1:] + speed[:-1]) / 20))


def futures(scene):
    pairs = (logged_future(scene.ego, time, WAYPOINT_TIMES) for time in scene.keyframe_times)
    return np.concatenate([poses[valid] for poses, valid in pairs])


def states(scene):
    return [scene.state(k) for k in range(len(scene.keyframe_times))]


@pytest.mark.parametrize("yaw", ["true", "course", "none"])
def test_reversing_is_left_out_and_counted_whatever_the_yaw_says(yaw):
    speed, along = travel([0, 4.5, 5.5, 7, 12], [-2, -2, 0, 0, 8])
    yaws = {"true": 0.0, "course": np.pi * (speed < 0), "none": None}[yaw]
    [scene], said = convert(along, 0, yaws)
    assert "'reversing: left out': ['drive from 0." in said
    assert 5.4 <= scene.start_time <= 7.6
    assert scene.ego.speeds.min() >= 0
    assert futures(scene)[:, 0].min() > -0.02
    assert {state.command for state in states(scene)} == {Command.STRAIGHT}


def test_a_route_leaves_out_reversing_where_the_log_keeps_it():
    along = travel([0, 4.5, 5.5, 7, 12], [-2, -2, 0, 0, 8])[1]
    route = find_route(np.outer(along, [1, 0, 0]), None)
    assert (np.diff(route.path.points[:, 0]) > 0).all()


@pytest.mark.parametrize("at_rest", ["zero", "noise", "zero below 1 m/s", "none"])
def test_a_yaw_that_means_nothing_at_rest_is_held(at_rest):
    speed, along = travel([6, 10, 20, 24], [8, 0, 0, 8])
    wrong = np.random.default_rng(0).uniform(-3, 3, len(TIMES)) * (at_rest == "noise")
    yaws = np.where(speed <= ("below" in at_rest), wrong, np.pi / 2)
    [scene], said = convert(0, along, None if at_rest == "none" else yaws)
    assert "left out" not in said
    assert_allclose(futures(scene)[:, 1:], 0, atol=1e-3)
    assert_allclose([state.yaw_rate for state in states(scene)], 0, atol=1e-3)


def test_a_robot_that_turns_on_the_spot_is_cut_there():
    _, east = travel([8, 10], [1, 0])
    _, north = travel([14, 16], [0, 1])
    scenes, said = convert(east, north, np.interp(TIMES, [10, 14], [0, np.pi / 2]))
    assert "turning on the spot" in said
    assert len(scenes) == 2
    assert_allclose(np.concatenate([futures(scene) for scene in scenes])[:, 1:], 0, atol=1e-6)


def test_a_yaw_that_drops_out_at_speed_is_left_out():
    scenes, said = convert(0, 8 * TIMES, np.where(np.abs(TIMES - 20) < 1, 0, np.pi / 2))
    assert "disagrees with the motion: left out': ['drive from 19.1 to 20.9 s']" in said
    assert_allclose(np.concatenate([futures(scene) for scene in scenes])[:, 1:], 0, atol=1e-6)


def test_a_yaw_that_is_always_ten_degrees_off_is_refused():
    with pytest.raises(InputError, match=r"10 degrees off.*pose_origin"):
        convert(6 * TIMES, 6 * TIMES, np.radians(55))


@pytest.mark.parametrize(("times", "jump"), [(TIMES, 2.0), (TIMES[::10], 30.0)])
def test_a_jump_cuts_the_drive_and_is_no_speed(times, jump):
    scenes, said = convert(8 * times, jump * (times >= 20), 0.0, times)
    assert "gaps or jumps" in said
    assert len(scenes) == 2
    assert_allclose(np.concatenate([scene.ego.speeds for scene in scenes]), 8, atol=0.05)


@pytest.mark.parametrize("with_yaw", [True, False])
def test_poses_of_an_antenna_are_carried_to_the_axle(with_yaw):
    yaws = 0.25 * TIMES  # 5 m/s on a circle of 20 m
    ahead, left = direction(yaws), direction(yaws + np.pi / 2)
    x, y = (-20 * left + 2.0 * ahead + 0.5 * left).T
    [scene], _ = convert(x, y, yaws if with_yaw else None, origin=(2.0, 0.5, 0.0))
    poses, true = scene.ego.poses[20:-20], 0.25 * (scene.start_time + scene.ego.times[20:-20])
    assert_allclose(poses[:, :2], -20 * direction(true + np.pi / 2), atol=0.02)
    assert_allclose(wrap_angle(poses[:, 2] - true), 0, atol=0.005)


def test_smoothing_helps_the_targets_and_never_lets_the_motion_see_ahead():
    times = np.arange(120.0)
    noise = np.random.default_rng(0).normal(0, 0.7, (2, len(times)))
    x, y = np.array([10 * times, 0 * times]) + noise
    [scene], _ = convert(x, y, None, times)
    assert np.abs(scene.ego.poses[:, 1]).mean() < 0.75 * np.abs(y).mean()
    assert np.abs(scene.ego.speeds - 10).mean() < 0.75

    # Braking after 60 s adds a parabola, which leaves the estimate of the noise nearly as it is.
    [braking], _ = convert(x - 0.05 * (times - 60).clip(0) ** 2, y, None, times)
    before = scene.start_time + scene.ego.times < 61
    assert_allclose(braking.ego.speeds[before], scene.ego.speeds[before], atol=1e-6)
    assert_allclose(
        braking.ego.filtered_motion[before], scene.ego.filtered_motion[before], atol=1e-6
    )
    assert np.abs(braking.ego.poses - scene.ego.poses)[before].max() > 1e-3


def test_a_standing_car_with_a_wandering_fix_has_standing_targets():
    _, along = travel([6, 10, 28, 32], [8, 0, 0, 8])
    x, y = np.array([along, 0 * along])[:, ::10] + np.random.default_rng(1).normal(0, 0.5, (2, 41))
    [scene], said = convert(x, y, None, TIMES[::10])
    assert "left out" not in said
    assert np.abs(logged_future(scene.ego, 15.0, WAYPOINT_TIMES)[0][:, :2]).max() < 0.01


@given(st.floats(0.01, 2.0), st.sampled_from([1, 5, 20]), st.integers(0, 10**6))
def test_noise_is_measured_at_any_rate_and_acceleration(noise, rate, seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.uniform(0.7, 1.3, count := 1000 * rate)) / rate
    x, y = rng.normal(0, noise, (2, count)) + np.array([0.01 * times**2, 5 * times])
    assert position_noise(level_track(times, x, y, None)) == pytest.approx(noise, rel=0.12)


@given(
    st.floats(-np.pi, np.pi),
    st.floats(1.0, 30.0),
    st.floats(-0.1, 0.1),
    st.sampled_from([1, 2, 10, 50]),
    st.booleans(),
)
def test_any_arc_at_any_rate_gives_its_own_future(heading, speed, yaw_rate, rate, with_yaw):
    def arc(times, start):
        chords = speed * times * np.sinc(yaw_rate * times / 2 / np.pi)
        return chords[:, None] * direction(start + yaw_rate * times / 2)

    times = np.arange(20 * rate) / rate
    yaws = wrap_angle(heading + yaw_rate * times) if with_yaw else None
    [scene], _ = convert(*(arc(times, heading) + 4e6).T, yaws, times)
    found = logged_future(scene.ego, 7.0, WAYPOINT_TIMES)[0]
    assert_allclose(found[:, :2], arc(WAYPOINT_TIMES, 0.0), atol=0.03)
    assert scene.state(16).speed == pytest.approx(speed, rel=0.01)
    assert scene.state(16).yaw_rate == pytest.approx(yaw_rate, abs=0.005)


def test_degrees_become_the_metres_of_wgs_84():
    """At 45 degrees, one of latitude is 111,132 m and one of longitude 78,847 m."""
    longitudes, latitudes = np.array([[179.995, 179.995, -179.995, 0], [45, 45.01, 45, 0]])
    gaps = Gaps(list)
    track = from_geodetic("p", level_track(np.arange(4), longitudes, latitudes, None), gaps)
    assert_allclose(track.positions[:, :2], [[0, 0], [0, 1111.32], [788.47, 0]], atol=0.06)
    assert list(gaps.values()) == [["1 in p"]]


def test_a_yaw_from_east_follows_the_meridians():
    latitudes = np.array([60.0, 60.0, 60.001])
    fixes = level_track(np.arange(3), np.array([0.0, 4, 4]), latitudes, np.full(3, np.pi / 2))
    track = from_geodetic("p", fixes, Gaps(list))
    dx, dy, _ = track.positions[2] - track.positions[1]
    assert track.angles[1, 0] == pytest.approx(np.arctan2(dy, dx), abs=1e-3)


def manoeuvre(*legs):
    """Times, x, y and yaw at 10 Hz. Each leg is seconds, speed, yaw rate and sideways speed."""
    rows = np.vstack([np.tile([*leg[1:], 0][:3], (round(100 * leg[0]), 1)) for leg in legs])
    speeds, rates, aside = uniform_filter1d(rows.astype(float), 150, axis=0, mode="nearest").T
    yaws = 0.3 + np.cumsum(rates) / 100
    points = np.cumsum((speeds + 1j * aside) * np.exp(1j * yaws)) / 100
    return np.array([np.arange(len(yaws)) / 100, points.real, points.imag, yaws])[:, ::10]


def errors_of(scenes, truth):
    """Of the yaw at each keyframe, and of the target 3 s after it."""
    times, poses = truth[0], truth[1:].T
    yaws, targets = [], []
    for scene in scenes:
        for time in scene.keyframe_times:
            now, then = interpolate_poses(times, poses, scene.start_time + time + np.array([0, 3]))
            yaws.append(abs(wrap_angle(scene.ego.poses_at(time)[2] - now[2])))
            future, valid = logged_future(scene.ego, time, np.array([3.0]))
            targets += np.hypot(*(future - to_local(then, now))[valid, :2].T).tolist()
    return np.degrees(yaws), np.array(targets)


@pytest.mark.parametrize(
    ("legs", "left_out"),
    [
        ([(15, 3, 0), (20, 0.4, 0.15)], None),
        ([(10, 0, 0.3), (2, 0, 0), (20, 0.5, 0)], "turning on the spot"),
        (
            [(10, 0.5, 0), (2, 0, 0), (12.56, 0, 0.5), (2, 0, 0), (10, 0.5, 0)],
            "turning on the spot",
        ),
        ([(10, 3, 0), (2, 0, 0), (15, -0.4, 0), (2, 0, 0), (10, 3, 0)], "reversing"),
        ([(20, 1, 0), (8, 0, 0, 1), (20, 1, 0)], "disagrees with the motion"),
    ],
)
def test_a_true_yaw_is_kept_at_any_speed(legs, left_out):
    times, x, y, yaws = truth = manoeuvre(*legs)
    scenes, said = convert(x, y, yaws, times)
    assert (f"{left_out}: left out" in said) if left_out else ("left out" not in said)
    yaw_errors, target_errors = errors_of(scenes, truth)
    assert len(yaw_errors) > 35
    assert max(yaw_errors.max(), target_errors.max()) < 0.01
    assert min(futures(scene)[:, 0].min() for scene in scenes) > -0.02


@pytest.mark.parametrize(
    ("speed", "noise", "every"), [(1.0, 0.5, 10), (0.8, 0.3, 2), (0.2, 0.05, 1)]
)
def test_a_slow_robot_with_a_noisy_position_is_not_taken_to_stand(speed, noise, every):
    truth = manoeuvre((100, speed, 0.02))
    times, x, y = truth[:3, ::every]
    dx, dy = np.random.default_rng(0).normal(0, noise, (2, len(times)))
    errors = errors_of(convert(x + dx, y + dy, None, times)[0], truth)[1]
    assert len(errors) > 170
    assert errors.mean() < 0.25 * 3 * speed


@pytest.mark.parametrize("every", [1, 10])
@pytest.mark.parametrize("seed", range(3))
def test_a_drifting_receiver_does_not_turn_a_waiting_car(seed, every):
    truth = manoeuvre((20, 6, 0), (40, 0, 0), (20, 6, 0.05), (15, 0, 0), (20, 6, 0))
    times, x, y = truth[:3, ::every]
    dx, dy = drifting_noise(times, 60.0, np.random.default_rng(seed)).T
    yaw_errors, target_errors = errors_of(convert(x + dx, y + dy, None, times)[0], truth)
    assert len(yaw_errors) > 200
    assert yaw_errors.max() < 25
    assert target_errors.mean() < 1.0


@pytest.mark.parametrize("spike", [3, 5, 12])
def test_a_stray_fix_is_left_out(spike):
    truth = manoeuvre((40, 5, 0.02))
    times, x, y = truth[:3, ::10]
    [scene], said = convert(x, y + spike * (times == 20), None, times)
    assert "stray fixes: left out': ['1 in drive']" in said
    assert errors_of([scene], truth)[1].max() < 0.3
