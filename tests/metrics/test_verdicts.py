"""On a straight road, with plans whose fate is known."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from drivepolicy.metrics.verdicts import overall, verdicts
from drivepolicy.world.roadmap import Signal
from drivepolicy.world.route import route_along
from drivepolicy.world.trajectory import WAYPOINT_TIMES

from builders import box, lane, state, straight_road


def plan(forward, left=0.0):
    return np.outer(WAYPOINT_TIMES, [forward, left, 0])


def judged(world, *plans):
    return verdicts(world, np.array(plans), plan(10))


def test_a_clear_road_rewards_progress_up_to_most_of_the_references():
    found = judged(state(), plan(12), plan(8), plan(4), plan(0))
    assert_allclose(found, [[1, 1, 1, share, 1] for share in (1, 1, 0.5, 0)])
    assert_allclose(overall(found), [1, 1, 9.5 / 12, 7 / 12])


@pytest.mark.parametrize(
    ("other", "moment"),
    [
        (box(18, 0), 3),  # the ego's front, 4 m ahead of its axle, meets it after 1.2 s
        (box(18, 0, vx=10), None),
        (box(18, 4), None),
        (box(26, -21, np.pi / 2, vy=9), 5),  # it crosses when the ego gets there
        (box(26, -6, np.pi / 2, vy=9), None),  # it has gone by then
        (box(-8, 0, vx=20), None),  # that one is to blame
    ],
)
def test_a_collision_counts_by_how_soon_it_comes(other, moment):
    [[term, *_]] = judged(state(other), plan(10))
    assert term == pytest.approx(1 if moment is None else 0.3 * moment / 7)


def test_leaving_the_road_and_braking_harshly_each_fail_their_own_term():
    stop = np.minimum(plan(10), 10)
    assert (judged(state(), plan(10, 4), stop) == 1).tolist() == [[1, 0, 1, 1, 1], [1, 1, 1, 0, 0]]


@pytest.mark.parametrize(
    ("signal", "allowed"),
    [
        (Signal.GREEN, [1, 1, 1]),
        (Signal.UNKNOWN, [1, 1, 1]),
        (Signal.RED, [0, 0, 1]),
    ],
)
def test_a_red_light_forbids_crossing_its_line(signal, allowed):
    lanes = (
        lane((-100, 0), (20, 0), successors=(1,), light=0),
        lane((20, 0), (200, 0), in_junction=True),
    )
    road = straight_road(lanes=lanes)
    world = replace(state(road=road, signals=[signal]), route=route_along(road, [0, 1]))
    assert (judged(world, plan(15), plan(6), plan(3))[:, 2] == 1).tolist() == allowed
