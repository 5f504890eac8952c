import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from drivepolicy.data.dataset import open_dataset
from drivepolicy.data.generate import _box_log
from drivepolicy.geometry.boxes import corners
from drivepolicy.metrics import protocol_collisions
from drivepolicy.metrics.lidar_frame import LidarFrame
from drivepolicy.metrics.protocols import PROTOCOLS, over_time
from drivepolicy.world.boxes import Kind

from builders import box, logged_scene, state


def drive_past(*others, speed=10.0, keyframes=7, **labels):
    times = np.arange(keyframes) / 2
    log = replace(_box_log([state(*others, time=time) for time in times]), **labels)
    return LidarFrame(logged_scene(times, [[speed * t, 0, 0] for t in times], boxes=log), 0)


def hits(name, frame, point):
    """Of a plan that stands at `point`: x right, y forward."""
    return (PROTOCOLS[name].measure(frame, np.tile(point, (1, 6, 1)))[1][0] / 100).tolist()


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize("planner", ["swerving", "vad_base"])
def test_every_flag_equals_that_of_the_papers_own_code(nuscenes, real_data, name, planner):
    folder = real_data / "nuscenes-val-plans"
    plans = json.loads((folder / f"{planner}.json").read_text())["plans"]
    flags = {}
    for sample in open_dataset(nuscenes).samples("val"):
        if sample.id in plans:
            frame, path = LidarFrame(sample.scene, sample.keyframe), np.array([plans[sample.id]])
            flags[sample.id] = (PROTOCOLS[name].measure(frame, path)[1][0] / 100).tolist()
    assert flags == json.loads((folder / "expected.json").read_text())[planner][name]["hits"]


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_step_at_which_the_log_itself_collides_is_no_collision(name):
    """The log drives through a car at x = 19; the plan stands in it from the start."""
    assert hits(name, drive_past(box(19, 0)), [0.0, 18.0]) == [1, 1, 0, 0, 1, 1]


def test_uniad_counts_steps_past_the_end_as_zero():
    frame = drive_past(box(10, 8), keyframes=4)
    errors, _ = PROTOCOLS["uniad"].measure(frame, np.zeros((1, 6, 2)))
    assert_allclose(errors, [[5, 10, 15, 0, 0, 0]])
    assert hits("uniad", frame, [-8.0, 9.0]) == [1, 1, 1, 0, 0, 0]
    last = LidarFrame(frame.scene, 3)
    assert not np.any(PROTOCOLS["uniad"].measure(last, np.ones((1, 6, 2))))
    assert [name for name, protocol in PROTOCOLS.items() if protocol.covers(5)] == ["uniad"]


@pytest.mark.parametrize(
    ("other", "labels", "counted_by"),
    [
        (box(10, 8), {}, "vad uniad sparsedrive bevplanner"),
        (box(10, 8, kind=Kind.PEDESTRIAN), {}, "vad sparsedrive"),
        (box(10, 8, kind=Kind.OBJECT), {}, "sparsedrive"),
        (box(10, 8), {"track_categories": ("vehicle.emergency.police",)}, "sparsedrive"),
        (box(10, 8, kind=Kind.PEDESTRIAN), {"track_categories": ("STROLLER",)}, "sparsedrive"),
        (box(10, 16), {}, "uniad sparsedrive bevplanner"),  # outside VAD's window
        (box(10, 8), {"lidar_points": np.zeros(7), "radar_points": np.ones(7)}, "uniad bevplanner"),
        (box(10, 8), {"lidar_points": np.zeros(7), "radar_points": np.zeros(7)}, "uniad"),
    ],
)
def test_what_counts_as_an_obstacle(other, labels, counted_by):
    frame = drive_past(other, **labels)
    found = [name for name in PROTOCOLS if hits(name, frame, [-other[2], 9.0])[-1]]
    assert found == counted_by.split()


def test_a_plan_that_leaves_the_grid_meets_what_stands_on_its_border():
    frame = drive_past(box(49, 8))
    found = [name for name in PROTOCOLS if any(hits(name, frame, [-8.0, 70.0]))]
    assert found == ["uniad", "bevplanner"]


def test_the_three_ways_to_sum_up():
    flags = np.array([0, 0, 6, 0, 0, 0])
    assert over_time(flags, "at the step").tolist() == [0, 0, 6, 0, 0, 0]
    assert over_time(flags, "mean so far").tolist() == [0, 0, 2, 1.5, 1.2, 1]
    assert over_time(flags, "worst so far").tolist() == [0, 0, 6, 6, 6, 6]


def test_boxes_do_not_turn_on_short_paths():
    creeping = np.outer(np.arange(1, 7), [-0.06, 0.06])[None]
    assert not protocol_collisions.between_neighbours(creeping).any()
    assert_allclose(protocol_collisions.between_neighbours(2 * creeping), np.pi / 4)
    assert not protocol_collisions.along_the_last_step(10 * creeping).any()
    assert_allclose(protocol_collisions.along_the_last_step(20 * creeping), 0.75 * np.pi)


@given(st.integers(0, 10**6))
def test_the_exact_test_agrees_with_shapely(seed):
    rng = np.random.default_rng(seed)
    points, turns = rng.uniform(-4, 4, (5, 1, 2)), rng.uniform(-3, 3, (5, 1))
    other = np.array([[0.0, 0.0, rng.uniform(-3, 3), *rng.uniform(0.3, 6, 2)]])
    cars = np.column_stack([points[:, 0], turns + np.pi / 2, np.tile([4.084, 1.85], (5, 1))])
    wanted = shapely.intersects(shapely.polygons(corners(cars)), shapely.polygons(corners(other)))
    found = protocol_collisions.Polygons(0.0)(points, turns, other, np.zeros(1, int))
    assert found[:, 0].tolist() == wanted.tolist()
