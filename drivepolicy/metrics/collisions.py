"""Collisions between two steps, whose fault they are, and how near the next one is."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from drivepolicy.geometry.boxes import contact_time, contact_times, overlap
from drivepolicy.geometry.poses import direction, to_local, to_world
from drivepolicy.metrics.lanes import in_junction, within_lane
from drivepolicy.world.boxes import Boxes, Kind
from drivepolicy.world.scene import WorldState

STOPPED = 0.05  # m/s
CREEPING = 0.005  # m/s: nuPlan looks for a time to collision only above this
AHEAD = math.radians(30.0)
BEHIND = math.radians(150.0)
_TOO_SOON = np.arange(1, 10) / 10  # s: nuPlan's steps below its bound of 0.95
_GRAZE = 0.001  # s into a contact, so that rounding cannot part the two


@dataclass(frozen=True)
class Collision:
    time: float
    track: int
    kind: Kind
    at_fault: bool


def new_collisions(before: WorldState, now: WorldState, known: Collection[int]) -> list[Collision]:
    """Sweeps the step, so that nothing fast or thin slips through. Skips `known` tracks."""
    boxes, span = now.boxes, now.time - before.time
    ego_now = now.footprint
    ego_velocity = (ego_now[:2] - before.footprint[:2]) / span
    seconds_ago = contact_times(ego_now, boxes.rectangles, ego_velocity - boxes.velocities, span)
    collisions = []
    for i in np.flatnonzero(seconds_ago <= span):
        if (track := int(boxes.tracks[i])) in known:
            continue
        other, velocity = boxes.rectangles[i], boxes.velocities[i] - ego_velocity
        earlier = _moved(other, velocity, -span)
        delay = min(contact_time(ego_now, earlier, velocity[0], velocity[1], span), span)
        # nuPlan judges the first step with an overlap. It misses a contact that is over by then,
        # which is judged as it began.
        if seconds_ago[i] > 0:
            other = _moved(earlier, velocity, delay + _GRAZE)
        at_fault = _at_fault(before, now, other, _speeds(boxes)[i])
        collisions.append(Collision(before.time + delay, track, Kind(boxes.kinds[i]), at_fault))
    return collisions


def nearly_collides(states: Sequence[WorldState], collisions: Sequence[Collision]) -> bool:
    """Whether the time to collision is ever too short. A collision at fault makes it zero."""
    if any(collision.at_fault for collision in collisions):
        return True
    beside = []
    for i, state in enumerate(states):
        bearing = min(_threat_bearings(state, _hit_by(state, collisions)), default=math.inf)
        if bearing < AHEAD:
            return True
        if bearing <= BEHIND:
            beside.append(i)
    return bool(_minding_sides(states, beside))


def times_to_collision(
    states: Sequence[WorldState], collisions: Sequence[Collision], horizon: float
) -> np.ndarray:
    """[state], in s: with the objects that `nearly_collides` counts, but not in nuPlan's steps.

    It is infinite beyond `horizon`, and zero at the step of any collision.
    """
    ahead, beside = np.full((2, len(states)), math.inf)
    for i, state in enumerate(states):
        if state.speed <= CREEPING:
            continue
        others, known = state.boxes.rectangles, _hit_by(state, collisions)
        times = contact_times(state.footprint, others, _relative_velocities(state), horizon)
        for k in np.flatnonzero(np.isfinite(times)):
            bearing = bearing_of(others[k], state.pose)
            if state.boxes.tracks[k] not in known and bearing <= BEHIND:
                soonest = ahead if bearing < AHEAD else beside
                soonest[i] = min(soonest[i], times[k])
    counted = _minding_sides(states, np.flatnonzero(beside < ahead).tolist())
    ahead[counted] = beside[counted]
    clock = [state.time for state in states]
    ahead[np.searchsorted(clock, [hit.time - 1e-9 for hit in collisions])] = 0.0
    return ahead


def _hit_by(state: WorldState, collisions: Sequence[Collision]) -> list[int]:
    return [hit.track for hit in collisions if hit.time <= state.time + 1e-9]


def _minding_sides(states: Sequence[WorldState], steps: Sequence[int]) -> list[int]:
    """Those of `steps` at which objects beside the ego count: in a junction, or between lanes."""
    if not steps or (road_map := states[0].road_map) is None:
        return []
    within = within_lane(road_map, np.array([state.footprint for state in states]))
    return [i for i in steps if not within[i] or in_junction(road_map, states[i].pose[:2])]


def _relative_velocities(state: WorldState) -> np.ndarray:
    """[box, 2], if all go on at their speeds the way they point."""
    velocities = _speeds(state.boxes)[:, None] * direction(state.boxes.rectangles[:, 2])
    return np.asarray(velocities - state.speed * direction(state.pose[2]))


def _threat_bearings(state: WorldState, known: Collection[int]) -> list[float]:
    """Of what the ego overlaps too soon, if all go on at their speeds the way they point."""
    if state.speed <= CREEPING:
        return []
    boxes, ego = state.boxes, state.footprint
    others, velocities = boxes.rectangles, _relative_velocities(state)
    # The sweep is quick, and rules out nearly everything.
    swept = np.flatnonzero(np.isfinite(contact_times(ego, others, velocities, 1.0)))
    return [
        float(bearing_of(others[i], state.pose))
        for i in swept
        if boxes.tracks[i] not in known
        and any(overlap(ego, _moved(others[i], velocities[i], time)) for time in _TOO_SOON)
    ]


def _at_fault(before: WorldState, now: WorldState, other: np.ndarray, other_speed: float) -> bool:
    """nuPlan's rules, in their order. Without a map, the car counts as within its lane."""
    if now.speed <= STOPPED:
        return False
    if other_speed <= STOPPED:
        return True
    if bearing_of(other, now.pose) > BEHIND:
        return False
    front = to_world(np.array([now.vehicle.axle_to_front, 0.0, 0.0]), now.pose)
    if overlap(np.append(front, [0.0, now.vehicle.width]), other):
        return True
    footprints = np.array([before.footprint, now.footprint])
    return now.road_map is not None and not within_lane(now.road_map, footprints)[-1]


def _speeds(boxes: Boxes) -> np.ndarray:
    """Static objects stand, however their labels jitter."""
    return np.asarray(np.hypot(*boxes.velocities.T) * (boxes.kinds != Kind.OBJECT.value))


def _moved(rectangle: np.ndarray, velocity: np.ndarray, time: float) -> np.ndarray:
    return np.concatenate([rectangle[:2] + velocity * time, rectangle[2:]])


def bearing_of(rectangles: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """How far their centres are from straight ahead, either way, as seen from the rear axle."""
    local = to_local(rectangles[..., :2], poses)
    return np.asarray(np.abs(np.arctan2(local[..., 1], local[..., 0])))
