import numpy as np
import pytest
from numpy.testing import assert_allclose

from drivepolicy.base.errors import InputError
from drivepolicy.control.execution import Execution, PlanQueue, blend
from drivepolicy.control.reference import Reference
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory

from builders import Fixed, run, run_episode, scenario


def held(start, end, y=0.0, yaw=0.0):
    return Reference(np.array([start, end], float), np.array([[0, y, yaw]] * 2, float))


def test_ensembling_weighs_the_oldest_plan_that_covers_a_moment_most():
    blended = blend([held(0, 2, y=0), held(0.5, 3, y=10), held(1, 4, y=20)], start=1.0)
    w1, w2 = np.exp(-0.01), np.exp(-0.02)
    expected = [(10 * w1 + 20 * w2) / (1 + w1 + w2), (10 + 20 * w1) / (1 + w1), 20]
    assert_allclose(blended.poses_at([1.5, 2.5, 3.5])[:, 1], expected)


def test_ensembling_blends_headings_as_vectors():
    yaw = blend([held(0, 2, yaw=3.1), held(0, 2, yaw=-3.1)], 0.0).poses[0, 2]
    assert abs(yaw) == pytest.approx(np.pi, abs=1e-3)


def test_plans_made_at_different_poses_agree_in_the_world():
    ahead = Trajectory(WAYPOINT_TIMES, np.outer(WAYPOINT_TIMES, [10, 0, 0]))
    leftwards = Trajectory(WAYPOINT_TIMES, np.outer(WAYPOINT_TIMES, [0, 10, 0]))
    first = Reference.of(ahead, 0.0, np.zeros(3))
    second = Reference.of(leftwards, 1.0, np.array([10, 0, -np.pi / 2]))
    assert_allclose(blend([first, second], 1.0).poses_at(3.0)[:2], [30, 0], atol=1e-9)


def test_a_late_plan_is_followed_from_its_arrival_until_its_end():
    queue, first, second = (
        PlanQueue(Execution(latency=0.3), scenario().car),
        held(0, 1),
        held(0.5, 1.5),
    )
    queue.submit(first)
    assert_allclose(queue.reference(0.2).poses_at(0.2), [2, 0, 0])
    assert queue.reference(0.3) is first
    queue.submit(second)
    assert [queue.reference(time) for time in (0.7, 0.8, 1.5)] == [first, second, None]


@pytest.mark.parametrize(
    ("execution", "plans"),
    [
        (Execution(), 20),
        (Execution(period=0.1), 100),
        (Execution("ensemble"), 20),
        (Execution("chunk"), 3),
        (Execution("chunk", latency=1.0), 4),
    ],
)
def test_each_mode_asks_as_often_as_it_should_and_leaves_no_gap(execution, plans):
    setting = scenario(goal=1000.0, time_limit=10.0)
    episode = run_episode(setting, Fixed(10), 0, "blank", execution)
    assert len(episode.plans) == plans
    assert None not in episode.simulation.references


def test_waiting_for_the_first_plan_is_no_reason_to_brake():
    simulation = run(scenario(), Fixed(10), latency=0.5)
    assert min(state.speed for state in simulation.states) == pytest.approx(10)


def test_when_plans_run_out_the_car_brakes_to_a_stop():
    simulation = run(scenario(), Fixed(10), latency=4.5)
    assert (simulation.outcome, simulation.state.speed) == ("timeout", 0)


@pytest.mark.parametrize(
    "settings", [{"period": 0}, {"period": 0.25}, {"latency": -1}, {"latency": float("nan")}]
)
def test_impossible_timing_is_refused(settings):
    with pytest.raises(InputError, match="choose"):
        Execution(**settings)
