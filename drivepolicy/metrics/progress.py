"""nuPlan's progress: how far the car's centre gets along the route, as a share of the expert's."""

import math
from collections.abc import Sequence

import numpy as np

from drivepolicy.geometry.poses import wrap_angle
from drivepolicy.metrics.lanes import lanes_holding
from drivepolicy.world.roadmap import TURN, Lane
from drivepolicy.world.scene import WorldState

_MIN_DISTANCE = 2.0  # m
_SAME_WAY = math.radians(15.0)


def progress_towards(goal: float, start: float, station: float, scale: float) -> float:
    least = _MIN_DISTANCE * scale
    return min(max(station - start, least) / max(goal - start, least), 1.0)


def progress_term(states: Sequence[WorldState], goal: float) -> float:
    """`goal` is a station of the rear axle. A log's own drive is measured like the car's."""
    first = states[0]
    start, reached = _stretch(first, np.array([state.pose for state in states]))
    if first.log is None:
        centre = first.vehicle.footprint(first.route.path.pose_at(goal))
        expected = first.route.path.project(centre, goal, reach=10.0)[0]
    else:
        expected = _stretch(first, first.log.poses)[1]
    if reached - start < -_MIN_DISTANCE * first.scale:
        return 0.0
    return progress_towards(expected, start, reached, first.scale)


def _stretch(first: WorldState, poses: np.ndarray) -> tuple[float, float]:
    """Stations of the centre: at the start, and when it was last on the route's side of a road."""
    road_map, route = first.road_map, first.route
    centres = first.vehicle.footprint(poses)[:, :2]
    stations = route.path.follow(centres, first.station, first.scale).tolist()
    if road_map is None or route.is_logged:
        return stations[0], stations[-1]
    for i in reversed(range(len(centres))):
        own = road_map.lanes[route.lane_at(stations[i])]
        [holding] = lanes_holding(road_map, centres[i : i + 1])
        if any(_runs_with(road_map.lanes[lane], own, centres[i]) for lane in holding):
            return stations[0], stations[i]
    return stations[0], stations[0]


def _runs_with(lane: Lane, own: Lane, point: np.ndarray) -> bool:
    """Stands in for nuPlan's roadblocks, the groups of lanes side by side, which our maps lack."""
    if lane.in_junction and own.in_junction and abs(lane.turn - own.turn) > TURN:
        return False
    heading, own_heading = (k.centre.heading_at(k.centre.project(point)[0]) for k in (lane, own))
    return bool(abs(wrap_angle(heading - own_heading)) < _SAME_WAY)
