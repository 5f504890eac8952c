"""Collisions between two steps, whose fault they are, and how near the next one is."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import shapely

from drivepolicy.geometry.boxes import contact_time, contact_times, corners
from drivepolicy.geometry.poses import direction, to_local, to_world, wrap_angle
from drivepolicy.world.boxes import Kind
from drivepolicy.world.scene import Moment

STOPPED = 0.05  # m/s
_AHEAD = math.radians(30.0)
_BEHIND = math.radians(150.0)
_MIN_TIME_TO_COLLISION = 0.9  # s: the last 0.1 s step below nuPlan's 0.95
_FRONT_EDGE_DEPTH = 0.1  # m: allows for the turning that a sweep leaves out


@dataclass(frozen=True)
class Collision:
    time: float
    track: int
    kind: Kind
    at_fault: bool


def new_collisions(before: Moment, now: Moment, known: Collection[int]) -> list[Collision]:
    """Sweeps the step, so that nothing fast or thin slips through. Skips `known` tracks."""
    boxes, span = now.boxes, now.time - before.time
    ego_now = now.footprint
    ego_velocity = (ego_now[:2] - before.footprint[:2]) / span
    seconds_ago = contact_times(ego_now, boxes.rectangles, ego_velocity - boxes.velocities, span)
    collisions = []
    for i in np.flatnonzero(seconds_ago <= span):
        if (track := int(boxes.tracks[i])) in known:
            continue
        # Fault is judged at first contact: where the other then was, relative to the ego.
        other, velocity = boxes.rectangles[i].copy(), boxes.velocities[i] - ego_velocity
        other[:2] -= velocity * span
        delay = min(contact_time(ego_now, other, velocity[0], velocity[1], span), span)
        other[:2] += velocity * delay
        speed = before.speed + (now.speed - before.speed) * delay / span
        at_fault = _at_fault(now, speed, other, math.hypot(*boxes.velocities[i]))
        collisions.append(Collision(before.time + delay, track, Kind(boxes.kinds[i]), at_fault))
    return collisions


def about_to_collide(moment: Moment, known: Collection[int]) -> bool:
    """Whether the time to collision is too short, with everything holding speed and heading."""
    if moment.speed <= STOPPED:
        return False
    boxes = moment.boxes
    velocities = boxes.velocities - moment.speed * direction(moment.pose[2])
    times = contact_times(moment.footprint, boxes.rectangles, velocities, _MIN_TIME_TO_COLLISION)
    for i in np.flatnonzero(np.isfinite(times)):
        bearing = _bearing(moment, boxes.rectangles[i])
        if boxes.tracks[i] in known or bearing > _BEHIND:
            continue
        angle = abs(wrap_angle(boxes.rectangles[i, 2] - moment.pose[2]))
        crossing = _AHEAD < angle < _BEHIND and math.hypot(*boxes.velocities[i]) > STOPPED
        if bearing < _AHEAD or crossing or _in_junction(moment) or not _within_lane(moment):
            return True
    return False


def _at_fault(moment: Moment, speed: float, other: np.ndarray, other_speed: float) -> bool:
    """nuPlan's rules, in their order."""
    if speed <= STOPPED:
        return False
    if other_speed <= STOPPED:
        return True
    if _bearing(moment, other) > _BEHIND:
        return False
    front = to_world(np.array([moment.vehicle.axle_to_front, 0.0, 0.0]), moment.pose)
    # Narrower than the car, or a touch along its side would count by the corner.
    edge = np.append(front, [_FRONT_EDGE_DEPTH, moment.vehicle.width - _FRONT_EDGE_DEPTH])
    return contact_time(edge, other, 0.0, 0.0, 0.0) == 0 or not _within_lane(moment)


def _bearing(moment: Moment, other: np.ndarray) -> float:
    x, y = to_local(other[:2], moment.pose)
    return abs(math.atan2(y, x))


def _within_lane(moment: Moment) -> bool:
    """Whether one lane, with those before and after it, holds the whole car. True without a map."""
    if (road_map := moment.road_map) is None:
        return True
    points = shapely.points(corners(moment.footprint))
    corner, lane = road_map.lane_areas.query(points, "dwithin", 0.05)
    return any(
        len(set(corner[np.isin(lane, [first, *road_map.lanes[first].successors])])) == 4
        for first in set(lane.tolist())
    )


def _in_junction(moment: Moment) -> bool:
    if (road_map := moment.road_map) is None:
        return False
    lanes = road_map.lane_areas.query(shapely.Point(moment.pose[:2]), "within")
    return any(road_map.lanes[lane].in_junction for lane in lanes)
