from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from drivepolicy.control.bicycle import CarState
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.geometry.poses import to_local
from drivepolicy.planners.baselines import StandStill
from drivepolicy.render.views import render_cameras
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.expert.relabelling import is_stuck
from drivepolicy.sim.families import FAMILIES
from drivepolicy.sim.suite import Generated, suite
from drivepolicy.world.boxes import Kind
from drivepolicy.world.roadmap import Signal
from tools.lane_follower import LaneFollower

from builders import box, run, scenario, state


def outcomes(planner, family, episodes):
    return [run(c.scenario(), planner, c.seed).outcome for c in suite(episodes, 0, "dev", family)]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_expert_passes_and_standing_still_does_not(family):
    assert set(outcomes(Expert(), family, 6)) == {"completed"}
    assert "completed" not in outcomes(StandStill(), family, 1)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "recovery"])
def test_the_hazard_is_real_but_sometimes_never_comes(family):
    found = outcomes(LaneFollower(), family, 20)
    assert "completed" in found
    assert sum(outcome in ("collision", "red-light") for outcome in found) >= 7


def test_most_recoveries_start_badly_and_some_do_not():
    settings_ = [case.scenario() for case in suite(40, 0, "dev", "recovery")]
    errors = np.abs([to_local(s.car.pose, s.route.path.pose_at(s.station)) for s in settings_])
    assert 28 <= ((errors[:, 1] > 0.8) | (errors[:, 2] > 0.15)).sum() < 40


def test_crawling_fails_where_there_is_no_hazard():
    class Crawler(Expert):
        def plan_from_state(self, now):
            lanes = tuple(
                replace(lane, speed_limit=lane.speed_limit * 0.45) for lane in now.road_map.lanes
            )
            return super().plan_from_state(
                replace(now, road_map=replace(now.road_map, lanes=lanes))
            )

    assert set(outcomes(Crawler(), "recovery", 5)) == {"timeout"}


def test_pools_never_share_a_scenario():
    starts = {
        tuple(Generated("fork", seed, pool).scenario().car.pose)
        for pool in ("train", "dev", "test")
        for seed in range(4)
    }
    assert len(starts) == 12


def test_a_name_replays_its_episode_exactly():
    case = suite(9, 0, "dev")[6]
    assert suite(1, 6, "dev") == suite(1, 6, "dev", "junction") == [case]
    first, second = (run(case.scenario(), Expert()).state for _ in range(2))
    assert_array_equal(first.pose, second.pose)
    assert_array_equal(first.boxes.rectangles, second.boxes.rectangles)


def test_at_a_fork_the_seed_decides_the_side():
    setting = Generated("fork", 0, "dev").scenario()
    ends = [run(setting, Expert(), seed).state.pose for seed in range(8)]
    assert {np.sign(round(setting.route.path.project(end)[1])) for end in ends} == {-1, 1}


@settings(max_examples=15)
@given(st.floats(0, 3), st.floats(-0.2, 0.2), st.floats(0, 13))
def test_the_expert_takes_over_from_any_state(y, yaw, speed):
    car = CarState(np.array([0, y + 0.5, yaw * min(1, 6 / max(speed, 1))]), speed)
    simulation = run(scenario(car=car), Expert())
    assert simulation.outcome == "completed"
    assert min(abs(simulation.state.pose[1] - lane) for lane in (0, 4)) < 0.1


def test_the_expert_does_not_act_on_what_is_hidden():
    walker = box(24, -4.5, np.pi / 2, 0.6, 0.6, 1.7, vy=1.5, kind=Kind.PEDESTRIAN)

    def reach(*others):
        return Expert().plan_from_state(state(*others, speed=10)).poses[-1, 0]

    lorry, low = box(18, -3, length=8, height=3.5), box(18, -3, length=8, height=1.0)
    assert reach(lorry, walker) == reach(lorry) > 25
    assert reach(low) > 35
    assert reach(low, walker) < 22


def test_brake_lights_tell_a_queue_from_a_parked_car():
    parked, queueing = (
        Expert().plan_from_state(state(box(30, 0, braking=braking), speed=8)).poses[-1]
        for braking in (False, True)
    )
    assert parked[1] > 3
    assert queueing[0] < 28 - 3.427
    assert queueing[1] == pytest.approx(0)


def test_crossing_streets_never_have_green_or_amber_together():
    for case in suite(12, 0, "dev", "traffic-light"):
        setting = case.scenario()
        simulation = run(setting, StandStill())
        yaws = setting.road_map.lights[:, 2]
        crossing = np.abs(np.sin(yaws[:, None] - yaws)) > 0.5
        for now in simulation.states:
            may_go = now.signals != Signal.RED
            assert not (crossing & np.outer(may_go, may_go)).any()


def test_at_the_stop_line_the_command_names_the_way_through_the_junction():
    for case in suite(60, 0, "dev", "junction"):
        setting = case.scenario()
        [passage] = setting.route.junctions(setting.road_map)
        turn = setting.road_map.lanes[passage.lane].turn
        expected = "STRAIGHT" if abs(turn) < 0.5 else "LEFT" if turn > 0 else "RIGHT"
        assert setting.route.command_at(passage.start - 3.5, setting.road_map).name == expected


def waits_at_red(seed):
    simulation = run(Generated("traffic-light", seed, "dev").scenario(), Expert())
    [junction] = simulation.scenario.route.junctions(simulation.scenario.road_map)
    waiting = [x for x in simulation.states if not x.speed and x.station < junction.start]
    return [x for x in waiting if x.signals[junction.light] == Signal.RED]


def test_the_expert_waits_where_a_level_camera_still_sees_the_red_lamp():
    rig = surround_rig().select(["CAM_FRONT_LEFT", "CAM_FRONT", "CAM_FRONT_RIGHT"])
    waiting = [states[-1] for states in map(waits_at_red, range(6)) if states]
    assert len(waiting) >= 3
    for now in waiting:
        lit, dark = (
            render_cameras(replace(now, signals=signals), rig.fitted((48, 128))).astype(int)
            for signals in (now.signals, 0 * now.signals)
        )
        assert ((lit - dark)[:, 0] > 150).sum() >= 20


@pytest.mark.parametrize(("speed", "nearest"), [(5.0, 6.0), (7.5, 2.6), (9.0, 1.2)])
def test_too_fast_for_that_gap_it_stops_as_far_back_as_firm_braking_allows(speed, nearest):
    waiting = next(filter(None, map(waits_at_red, range(6))))[-1]
    [junction] = waiting.route.junctions(waiting.road_map)
    station = junction.start - waiting.vehicle.axle_to_front - 12.0
    pose, nobody = waiting.route.path.pose_at(station), state().boxes
    now = replace(waiting, station=station, pose=pose, speed=speed, boxes=nobody)
    assert 12.0 - Expert().plan_from_state(now).poses[-1, 0] == pytest.approx(nearest, abs=0.4)


@pytest.mark.parametrize(
    ("obstacle", "seconds", "stuck"), [(90, 3, False), (90, 5, True), (6, 20, False), (6, 26, True)]
)
def test_a_drive_is_stuck_once_standing_teaches_nothing(obstacle, seconds, stuck):
    assert is_stuck([state(box(obstacle, 0))] * (10 * seconds)) == stuck
