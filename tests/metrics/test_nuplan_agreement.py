"""Our terms against those of nuplan-devkit's own metrics and aggregator, at commit e924167.

Each line of `nuplan_terms.json` is a scripted drive over the crossroads below, with what the devkit
made of it. The devkit got our lane outlines as its lanes and lane connectors, lanes side by side as
roadblocks, an expert who drives the route's middle to the goal, and the bicycle's whole state.
Left out are the drives on which the two are known to differ: those with a contact that no step
shows, and those whose progress hangs on the devkit's roadblocks in a junction.
"""

import json
from dataclasses import fields
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import shapely

from drivepolicy.control.bicycle import STEP, CarState, Control, advance
from drivepolicy.geometry.polyline import Polyline
from drivepolicy.geometry.poses import to_world
from drivepolicy.metrics.collisions import new_collisions
from drivepolicy.metrics.comfort import comfort_signals
from drivepolicy.metrics.score import Terms, score_terms
from drivepolicy.world.roadmap import Lane
from drivepolicy.world.route import route_along
from drivepolicy.world.scene import WorldState

from builders import box, boxes, straight_road

DRIVES = json.loads(Path(__file__).with_name("nuplan_terms.json").read_text())
NAMES = [field.name for field in fields(Terms)] + ["score"]
STEPS_PER_CONTROL = 5
LIMITS = (8.0, 11.0, 14.0, np.nan)  # m/s on the west, south, east and north arms


def arm_lanes(arm):
    """Eight lanes, inner before outer: two in, two out, two straight over, a left and a right."""

    def lane(points, successors, in_junction=False):
        line = Polyline(to_world(np.array(points, float), np.array([0, 0, arm * np.pi / 2])))
        indices = tuple((8 * arm + successor) % 32 for successor in successors)
        return Lane(line, 4.0, indices, LIMITS[arm], in_junction)

    angles = np.linspace(0, np.pi / 2, 20)
    arc = np.column_stack([np.sin(angles), 1 - np.cos(angles)])
    return (
        lane([(-150, -2), (-12, -2)], (4, 6)),
        lane([(-150, -6), (-12, -6)], (5, 7)),
        lane([(-12, 2), (-150, 2)], ()),
        lane([(-12, 6), (-150, 6)], ()),
        lane([(-12, -2), (12, -2)], (18,), True),
        lane([(-12, -6), (12, -6)], (19,), True),
        lane(arc * 14 + (-12, -2), (26,), True),
        lane(arc * (6, -6) + (-12, -6), (11,), True),
    )


CROSSROADS = straight_road(
    lanes=tuple(lane for arm in range(4) for lane in arm_lanes(arm)),
    drivable=shapely.union_all(
        shapely.box([-150, -9, -13], [-9, -150, -13], [150, 9, 13], [9, 150, 13])
    ),
)


def cars_of(drive):
    *pose, speed = drive["start"]
    cars = [CarState(np.array(pose, float), speed)]
    for control in np.repeat(drive["controls"], STEPS_PER_CONTROL, axis=0):
        cars.append(advance(cars[-1], Control(*control)))
    return cars


def moments_of(drive):
    route, states = route_along(CROSSROADS, drive["route"]), []
    for step, car in enumerate(cars_of(drive)):
        time, station = round(step * STEP, 6), route.path.project(car.pose)[0]
        others = boxes(
            *(
                box(x + vx * time, y + vy * time, yaw, length, width, vx=vx, vy=vy, kind=kind)
                for kind, x, y, yaw, length, width, vx, vy in drive["others"]
            )
        )
        states.append(
            WorldState(
                time, car.pose, car.speed, station, others, np.empty(0), CROSSROADS, route, None
            )
        )
    return states


@pytest.fixture(scope="module")
def scored():
    results = []
    for drive in DRIVES:
        states, collisions = moments_of(drive), []
        for before, now in pairwise(states):
            collisions += new_collisions(before, now, [hit.track for hit in collisions])
        results.append((collisions, score_terms(states, collisions, drive["goal"])))
    return results


@pytest.mark.parametrize("name", NAMES)
def test_each_term_is_nuplans(scored, name):
    expected = [drive["terms"][NAMES.index(name)] for drive in DRIVES]
    assert {0, 1} <= set(expected)
    assert [getattr(terms, name) for _, terms in scored] == pytest.approx(expected, abs=1e-3)


def test_each_collision_has_nuplans_fault(scored):
    ours = [sorted([hit.track, hit.at_fault] for hit in collisions) for collisions, _ in scored]
    assert ours == [drive["faults"] for drive in DRIVES]


def test_the_comfort_signals_peak_where_nuplans_do():
    for drive in DRIVES:
        cars = cars_of(drive)
        speeds, yaws = np.array([(car.speed, car.pose[2]) for car in cars]).T
        signals = comfort_signals(speeds, yaws, STEP, cars[0].vehicle.axle_to_centre)
        peaks = [np.abs(signal).max() for signal in signals.values()]
        assert peaks == pytest.approx(drive["comfort_peaks"], abs=1e-3)
