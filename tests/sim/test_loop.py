from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import shapely
from gymnasium.utils.env_checker import check_env

from drivepolicy.control.execution import Execution
from drivepolicy.planners.baselines import ConstantVelocity, StandStill
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.suite import Generated
from drivepolicy.sim.town.lights import LightPlan
from drivepolicy.sim.traffic.actors import Actor, Prop
from drivepolicy.world.planner import Needs
from drivepolicy.world.route import route_along, route_through
from drivepolicy.world.trajectory import Trajectory

from builders import CAR, Fixed, lane, logged_scene, run, run_episode, scenario, straight_road

LOG = logged_scene([0, 10], [[0, 0, 0], [100, 0, 0]]).ego


def spoiled_after_it_was_made():
    plan = Trajectory([1.0], [[5, 0, 0]])
    plan.poses[0, 0] = np.nan
    return plan


def with_light(green_start):
    lanes = (
        lane((-100, 0), (60, 0), successors=(1,), light=0),
        lane((60, 0), (70, 0), successors=(2,), in_junction=True),
        lane((70, 0), (500, 0)),
    )
    road = straight_road(lanes=lanes, lights=np.array([[64.0, -3.0, 0.0]]))
    lights = LightPlan(np.zeros(1), green_time=20.0).turning_green(0, green_start)
    return scenario(road=road, route=route_along(road, [0, 1, 2]), lights=lights, time_limit=30.0)


def test_a_plan_that_leaves_the_road_takes_the_car_off_the_road():
    assert run(scenario(), Fixed(10)).outcome == "completed"
    assert run(scenario(), Fixed(10, left=-0.5)).outcome == "off-road"


def test_six_metres_from_the_route_is_off_it():
    simulation = run(
        scenario(road=straight_road(drivable=shapely.box(-99, -99, 500, 99))), Fixed(10, 0.5)
    )
    assert simulation.outcome == "off-route"
    assert simulation.states[-2].pose[1] < 6 < simulation.state.pose[1]


def test_standing_still_runs_out_of_time():
    simulation = run(scenario(), StandStill())
    assert (simulation.outcome, simulation.state.time) == ("timeout", 20)


def test_a_collision_ends_the_episode_at_contact():
    simulation = run(scenario(props=[Prop(CAR, np.array([50.0, 0, 0]))]), Fixed(10))
    assert simulation.outcome == "collision"
    assert simulation.collisions[0].time == pytest.approx((50 - 2 - 3.427) / 10)


def test_a_red_light_counts_only_when_it_is_run():
    assert run(with_light(green_start=10), Fixed(10)).outcome == "red-light"
    assert run(with_light(green_start=0), Fixed(10)).outcome == "completed"
    assert run(with_light(green_start=-17), Fixed(10)).outcome == "completed"  # amber


def test_the_expert_waits_for_green_6_m_before_the_line():
    simulation = run(with_light(green_start=12), Expert())
    waiting = simulation.states[115]
    assert (simulation.outcome, waiting.speed) == ("completed", 0)
    assert 60 - waiting.pose[0] - 3.427 == pytest.approx(6, abs=0.5)


def test_a_replay_forgives_a_collision_that_is_not_the_egos_fault():
    runaway = Actor(CAR, route_through(np.array([[-12.0, 0], [300, 0]])), 0.0, 30.0, 30.0)
    assert run(scenario([runaway]), Fixed(10)).outcome == "collision"
    replay = run(scenario([runaway], log=LOG, time_limit=10.0), Fixed(10))
    assert (replay.outcome, len(replay.collisions)) == ("completed", 1)


@pytest.mark.parametrize(("speed", "outcome"), [(8.2, "completed"), (7.5, "timeout")])
def test_a_replay_needs_four_fifths_of_the_logs_progress(speed, outcome):
    assert run(scenario(speed=speed, log=LOG, time_limit=10.0), Fixed(speed)).outcome == outcome


@pytest.mark.parametrize(
    ("plan", "reason"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: Trajectory([1.0], [[np.nan, 0, 0]]), "NaN"),
        (spoiled_after_it_was_made, "NaN"),
        (lambda: np.zeros((8, 3)), "must return a Trajectory, not ndarray"),
    ],
)
def test_a_broken_planner_fails_its_episode_with_the_reason(plan, reason):
    planner = ConstantVelocity()
    planner.plan = lambda observation: plan()
    episode = run_episode(scenario(), planner, 0, "blank", Execution())
    assert episode.simulation.outcome == "planner-error"
    assert reason in str(episode.error)


def test_the_planner_sees_from_where_the_car_really_is():
    class Watcher(Fixed):
        needs = Needs(("CAM_FRONT",), (48, 96))

        def plan(self, observation):
            yellow = observation.images[0, 0, 34].astype(int) - observation.images[0, 2, 34]
            columns.append(yellow.argmax())
            return super().plan(observation)

    columns = []
    setting = scenario(time_limit=3.0)
    run(replace(setting, car=replace(setting.car, pose=np.array([0, 3.0, 0.1]))), Watcher(10))
    assert len(columns) == 6
    assert (np.diff(columns) > 0).all()  # the yellow line sweeps to the right as the car nears it


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")  # plans are in metres
def test_the_gymnasium_environment_passes_gymnasiums_checker():
    env = gymnasium.make("drivepolicy.sim.environment:Driving-v0", render_mode="rgb_array")
    check_env(env.unwrapped)


def test_the_gymnasium_environment_is_the_same_loop():
    env = gymnasium.make("drivepolicy.sim.environment:Driving-v0", scenario="fork", pool="dev")
    env.reset(seed=3)
    episode = run_episode(Generated("fork", 3, "dev").scenario(), Expert(), 3, "blank", Execution())
    _, rewards, ended, cut, infos = zip(
        *(env.step(plan.poses) for plan in episode.plans), strict=True
    )
    assert ended == (False,) * (len(ended) - 1) + (True,)
    assert not any(cut)
    assert sum(rewards) == pytest.approx(1)
    assert infos[-1]["outcome"] == "completed"
    assert (env.unwrapped.simulation.state.pose == episode.simulation.state.pose).all()


def test_a_red_light_is_run_as_the_front_bumper_crosses_the_line():
    state = run(with_light(green_start=10), Fixed(10)).state
    assert 60 <= state.pose[0] + 3.427 < 61.01  # one step is a metre


def test_acceleration_is_over_the_same_span_as_in_a_log():
    states = run(scenario(), Fixed(4)).states
    assert states[8].acceleration == pytest.approx((states[8].speed - states[5].speed) / 0.3)
    assert states[8].acceleration < -1
