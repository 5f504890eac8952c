import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from drivepolicy.metrics import plan_quality
from drivepolicy.metrics.intervals import scene_interval
from drivepolicy.metrics.lidar_frame import LidarFrame
from drivepolicy.metrics.paths import AXLE_TO_LIDAR, axle_poses, headings, lidar_paths

from builders import ROAD, logged_scene

TIMES = np.arange(1, 7) / 2


def straight(speed, left=0.0):
    return np.outer(TIMES, [-left, speed])


def arc(speed, radius):
    angles = speed * TIMES / radius
    return radius * np.column_stack([np.cos(angles) - 1, np.sin(angles)])


def test_errors_are_split_along_and_across_the_logged_heading():
    logged = straight(3.0, left=4.0)  # at 5 m/s, along (-0.8, 0.6)
    path = logged + 2.0 * np.array([-0.8, 0.6]) + 0.5 * np.array([0.6, 0.8])
    assert plan_quality.error_parts(path, logged) == pytest.approx((2.0, 0.5))
    assert plan_quality.heading_error(straight(5, left=5), straight(9)) == pytest.approx(45)


def test_a_car_that_stands_or_reverses_keeps_its_heading():
    stops = np.array([[-2, 2], [-4, 4], [-4, 4], [-4.01, 3.99], [-4, 4], [-4.02, 4]])
    assert_allclose(headings(stops), np.pi / 4)
    assert_allclose(headings(straight(-2.0)), 0.0, atol=1e-9)


@pytest.mark.parametrize(
    ("path", "speed", "undrivable"),
    [
        (straight(10), 10, False),
        (straight(0), 0, False),
        (straight(-1), 0, False),
        (arc(8, 12), 8, False),  # 5.3 m/s² sideways
        (arc(12, 12), 12, True),  # 12 m/s²
        (arc(2, 5), 2, False),
        (arc(2, 2), 2, True),
        (straight(0, left=2), 2, True),
        (straight(0), 10, True),
        (straight(-10), 10, True),
        (np.outer([1, 0] * 3, [0, 5.0]), 10, True),
        (straight(7.3, left=6.8), 10, True),
        (np.outer([1, 2, 3, 20, 21, 22], [0, 5.0]), np.nan, True),
        (np.outer(TIMES**2 / 2, [0, 3.0]), 0, False),
        (np.outer(TIMES**2 / 2, [0, 5.0]), 0, True),
        (straight(10) + np.outer([1, -1] * 3, [1, 0]), 10, True),
    ],
)
def test_what_a_car_can_drive(path, speed, undrivable):
    assert (
        plan_quality.undrivable(path, TIMES, np.array(float(speed)), np.array(2.588)) == undrivable
    )


def test_a_steady_plan_is_drivable_whenever_the_keyframes_came():
    times = np.cumsum([0.4, 0.6, 0.4, 0.6, 0.4, 0.6])
    for path in (straight(12), np.outer(times, [0, 12.0])):
        assert not plan_quality.undrivable(path, times, np.array(12.0), np.array(2.588))


def test_what_real_cars_drove_is_drivable(real_data):
    plans = json.loads((real_data / "nuscenes-val-plans/logged.json").read_text())["plans"]
    paths = np.array(list(plans.values()))
    times, speeds = np.tile(TIMES, (len(paths), 1)), np.full(len(paths), np.nan)
    assert plan_quality.undrivable(paths, times, speeds, np.array(2.588)).mean() < 0.005


def test_leaving_the_road_counts_only_where_the_log_stays_on_it():
    """The road reaches from 2 m right of the car to 10 m left."""
    paths = np.array([straight(10), straight(10, left=2), straight(10, left=-1)])
    for y, wanted in ((0.0, [0, 0, 1]), (-20.0, [0, 0, 0])):
        scene = logged_scene(np.arange(7) / 2, [[5 * k, y, 0] for k in range(7)], road_map=ROAD)
        assert plan_quality.leaves_road(LidarFrame(scene, 0), paths).tolist() == wanted


def test_the_best_candidate_may_differ_for_the_whole_path_and_for_its_end():
    logged = straight(5)
    ends_wrong = logged + np.outer([0, 0, 0, 0, 0, 3], [1, 0])
    beside = logged + np.array([-1, 0])
    found = plan_quality.best_and_spread(np.array([ends_wrong, beside]), logged)
    assert found == pytest.approx((0.5, 1.0, 4.0))


def test_manoeuvres():
    paths = np.array([straight(0.3), straight(5, left=0.6), arc(5, 20), straight(1, left=-0.7)])
    assert plan_quality.manoeuvres(paths).tolist() == ["standing", "straight", "turning", "turning"]


@given(st.floats(2, 12), st.floats(15, 500), st.sampled_from([-1, 1]))
def test_paths_go_between_axle_and_lidar_to_a_few_centimetres(speed, radius, side):
    yaws = side * speed * TIMES / max(radius, speed**2 / 3)
    radius = side * max(radius, speed**2 / 3)
    axle = radius * np.column_stack([np.sin(yaws), 1 - np.cos(yaws)])
    lidar = axle + AXLE_TO_LIDAR * np.column_stack([np.cos(yaws) - 1, np.sin(yaws)])
    path = np.column_stack([-lidar[:, 1], lidar[:, 0]])
    assert np.abs(lidar_paths(axle) - path).mean() < 0.02
    assert np.abs(axle_poses(path, AXLE_TO_LIDAR)[:, :2] - axle).mean() < 0.05


@pytest.mark.parametrize("count", [5, 30])
def test_intervals_cover_the_truth_though_a_scenes_samples_are_alike(count):
    rng, scenes, covered = np.random.default_rng(0), np.repeat(np.arange(count), 20), []
    for _ in range(200):
        values = rng.normal(size=count)[scenes] + rng.normal(size=len(scenes))
        low, high = scene_interval(values, scenes)
        covered.append(low < 0 < high)
    assert 0.91 < np.mean(covered) < 0.99
    assert scene_interval(np.arange(8.0), np.arange(8) % 4) is None


def test_path_error_ignores_timing_and_distance_tells_of_it():
    """On a circle of 20 m to the left, at 5 m/s, for 4 s."""

    def on_circle(times, radius=20.0):
        return np.column_stack(
            [radius * np.sin(times / 4), 20 - radius * np.cos(times / 4), times / 4]
        )

    times = np.arange(9) / 2
    frame = LidarFrame(logged_scene(times, on_circle(times)), 0)
    straight_on = on_circle(times[-1:]) + np.outer(range(1, 7), [np.cos(1), np.sin(1), 0])
    plans = [
        on_circle(times[1:7]),
        on_circle(times[1:7] / 2),
        on_circle(times[1:7], 21.0),
        straight_on,
    ]
    paths = frame.path_of(np.array(plans))
    errors = plan_quality.path_error(paths, frame.driven_line())
    assert errors == pytest.approx([0, 0, 1, 0], abs=0.025)  # the log's poses are joined by chords
    assert plan_quality.distance_share(paths[:2], paths[0]) == pytest.approx([1, 0.5], abs=1e-3)
    assert np.isnan(plan_quality.distance_share(paths[0], 0 * paths[0]))
