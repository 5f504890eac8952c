from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import drivepolicy as dp
from drivepolicy.metrics.intervals import poisson_interval
from drivepolicy.planners.baselines import StandStill
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.stage import Stage
from drivepolicy.sim.suite import HARD, suite
from drivepolicy.sim.town.furniture import with_signs
from drivepolicy.sim.traffic.actors import Actor
from drivepolicy.world.boxes import Kind
from drivepolicy.world.roadmap import Sign
from drivepolicy.world.route import route_along
from drivepolicy.world.scenery import Feature, scenery_of
from tools.lane_follower import LaneFollower

from builders import CAR, Fixed, box, lane, run, scenario, state, straight_road


@pytest.mark.parametrize("family", HARD)
def test_the_expert_passes_and_the_hazard_is_real_but_sometimes_never_comes(family):
    cases = suite(40, 0, "dev", family)
    assert {run(x.scenario(), Expert(), x.seed).outcome for x in cases[:2]} == {"completed"}
    blind = set()
    for case in cases:
        if len(blind := blind | {run(case.scenario(), LaneFollower()).outcome}) > 1:
            break
    assert blind == {"completed", "stop-sign" if family == "stop-sign" else "collision"}


def test_the_hard_suite_is_frozen():
    """Results are compared across releases, so these sums over its first episodes stay."""
    scenarios = [case.scenario() for case in suite(22, 0, "test", name="hard")]
    others = np.vstack([each.others().boxes.rectangles for each in scenarios])
    assert len(others) == 562
    assert np.abs(others).sum() == pytest.approx(145079.23, rel=1e-6)
    assert sum(each.time_limit for each in scenarios) == pytest.approx(918.4549, rel=1e-6)


@pytest.mark.parametrize("family", ["hidden-pedestrian", "overtake", "merge", "right-of-way"])
def test_no_gap_in_the_scenery_tells_of_a_hazard(family, monkeypatch):
    def sceneries(hazard):
        monkeypatch.setattr(Stage, "happens", lambda stage, chance: hazard)
        return [scenery_of(case.scenario().road_map) for case in suite(5, 0, "dev", family)]

    assert all(map(np.array_equal, sceneries(True), sceneries(False)))


def test_the_expert_needs_no_brake_lights():
    class WithoutLamps(Expert):
        def plan_from_state(self, now):
            boxes = replace(now.boxes, braking=np.zeros_like(now.boxes.braking))
            return super().plan_from_state(replace(now, boxes=boxes))

    cases = suite(4, 0, "dev", "lead-brakes") + suite(2, 0, "dev", "motorway")
    assert {run(case.scenario(), WithoutLamps()).outcome for case in cases} == {"completed"}
    assert WithoutLamps().plan_from_state(state(box(30, 0), box(37, 0), speed=8)).poses[-1, 1] == 0


def crossroads(**changes):
    """The ego's line is at x = 50, and a street crosses at x = 55 from y = -100 upwards."""
    lanes = (
        lane((-100, 0), (50, 0), successors=(1,)),
        lane((50, 0), (60, 0), successors=(2,), in_junction=True),
        lane((60, 0), (500, 0)),
        lane((55, -100), (55, -5), successors=(4,)),
        lane((55, -5), (55, 5), successors=(5,), in_junction=True),
        lane((55, 5), (55, 100)),
    )
    return straight_road(lanes=lanes, **{"scenery": np.empty((0, 8))} | changes)


def test_the_expert_slows_for_a_van_and_for_a_corner_that_hide_things():
    def reach(*others, road=None, x=0.0):
        now = state(*others, x=x, speed=10.0, road=road or crossroads())
        now = replace(now, route=route_along(now.road_map, [0, 1, 2]))
        return Expert().plan_from_state(now).poses[-1, 0]

    assert reach(box(25, -3.2, height=1.4)) == pytest.approx(40, abs=0.1)
    assert reach(box(25, -3.2, height=2.6, kind=Kind.LORRY)) < 35
    house = np.array([[45.0, -12.0, 0.0, 12.0, 14.0, 8.0, Feature.BUILDING, 0.0]])
    assert reach(x=25.0) == pytest.approx(40, abs=0.1)
    assert reach(x=25.0, road=crossroads(scenery=house)) < 35


def test_a_stop_sign_holds_for_the_ego_and_for_traffic():
    road = with_signs(crossroads(), [1], Sign.STOP)
    setting = scenario(road=road, route=route_along(road, [0, 1, 2]), time_limit=30.0)
    assert run(setting, Fixed(10.0)).outcome == "stop-sign"
    assert run(setting, Expert()).outcome == "completed"

    road = with_signs(crossroads(), [4], Sign.STOP)
    driver = Actor(CAR, route_along(road, [3, 4, 5]), 50.0, 10.0, 10.0)
    setting = scenario([driver], speed=0.0, road=road, route=route_along(road, [0, 1, 2]))
    rows = [x.boxes for x in run(setting, StandStill()).states if len(x.boxes.tracks)]
    assert min(x.velocities[0, 1] for x in rows) < 0.3
    assert rows[-1].rectangles[0, 1] > 10


def test_a_long_route_has_traffic_to_its_end_which_never_appears_in_sight():
    simulation = run(suite(1, 1, "dev", "town", route_length=900)[0].scenario(), Expert())
    assert simulation.outcome == "completed"
    assert simulation.state.station - simulation.states[0].station == pytest.approx(900, abs=2)
    entered = []
    for before, now in pairwise(simulation.states):
        new = ~np.isin(now.boxes.tracks, before.boxes.tracks)
        entered += np.hypot(*(now.boxes.rectangles[new, :2] - now.pose[:2]).T).tolist()
    assert len(entered) > 10
    assert min(entered) > 95


def test_kilometres_between_failures_and_their_interval():
    # The exact limits of a Poisson count: 3.689 for none, and 0.619 to 8.767 for three.
    assert poisson_interval(10.0, 0) == (pytest.approx(10 / 3.689, rel=1e-3), None)
    assert poisson_interval(10.0, 3) == pytest.approx((10 / 8.767, 10 / 0.6187), rel=1e-3)
    results = dp.drive(
        "constant-velocity", scenario="town", route_length=300, episodes=2, workers=1
    )
    found = results.to_dict()
    assert found["success_rate"] == 0
    assert found["km_per_failure"] == pytest.approx(
        sum(x["metres"] for x in found["episodes"]) / 2000
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--route-length 500", "is for --scenario"),
        ("--suite hard --scenario fork", "give one"),
        ("--scenario town --route-length 99999", "limit"),
    ],
)
def test_episodes_that_cannot_be_had_are_refused(cli, arguments, message):
    assert message in cli("drive", "expert", *arguments.split(), status=2)
