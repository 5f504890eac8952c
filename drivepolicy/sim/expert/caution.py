"""The speeds that suit a road which is narrow, or which the expert cannot see all of."""

import math
from collections.abc import Iterator

import numpy as np
from numba import njit

from drivepolicy.sim.expert.rivals import rivals_of
from drivepolicy.sim.expert.sight import Seen, first_hidden
from drivepolicy.world.observation import limit_or_default
from drivepolicy.world.scene import WorldState

_HIDES_PEOPLE = 1.95  # m high
_WALKING = 1.8  # m/s
_BRAKING, _REACTION = 5.0, 0.6  # m/s² and s, for someone who steps out
_BLIND_BRAKING = 3.5  # m/s², for what may stand round a bend
_SLOWEST = 3.5  # m/s
_TIGHT, _SPEED_PER_GAP = 1.0, 7.0  # m beside a standing thing; m/s more for each metre of that
_SIGHT_STEP = 5  # m
_JUNCTION_NOTICE = 40.0  # m
_CROSSING = 3.0  # s that it takes to get through a junction
_NOSING_OUT = 3.0  # m before the line, from where the view is as good as it gets


def cautious_limits(
    state: WorldState, seen: Seen, station: float, poses: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """For the path's `poses` and `offsets`, which lie a metre apart from `station` on."""
    limits = np.full(len(poses), np.inf)
    ahead = poses[_SIGHT_STEP::_SIGHT_STEP]
    if (hidden := first_hidden(seen.eye, seen.screens, ahead)) < len(ahead):
        limits[:] = max(math.sqrt(2 * _BLIND_BRAKING * _SIGHT_STEP * hidden), _SLOWEST)
    for metre, speed in _blind_junctions(state, seen):
        limits[metre] = min(limits[metre], speed)
    still, vehicle = seen.standing, state.vehicle
    along = seen.along[still] - station - vehicle.axle_to_front
    _slow_beside(limits, offsets, vehicle.width, along, seen.across[still], seen.heights[still])
    return limits


def _blind_junctions(state: WorldState, seen: Seen) -> Iterator[tuple[int, float]]:
    """Where a car could come out from behind the scenery, the ego must be able to stop for it."""
    if (road_map := state.road_map) is None or not len(seen.screens):
        return
    for start, _, lane, light in state.route.junctions(road_map):
        distance = start - state.station - state.vehicle.axle_to_front
        for rival in rivals_of(road_map, lane) if light < 0 < distance < _JUNCTION_NOTICE else ():
            hidden = first_hidden(seen.eye, seen.screens, rival.lookout)
            if rival.gives_way or rival.turns_off or hidden == len(rival.lookout):
                continue
            if rival.enters - rival.lookout[hidden, 2] < limit_or_default(rival.limit) * _CROSSING:
                yield int(distance), math.sqrt(2 * _BLIND_BRAKING * (rival.meets + _NOSING_OUT))


@njit(cache=True)
def _slow_beside(
    limits: np.ndarray,
    offsets: np.ndarray,
    width: float,
    along: np.ndarray,
    across: np.ndarray,
    heights: np.ndarray,
) -> None:
    for i in range(len(along)):
        first, last = max(int(along[i, 0]), 0), min(int(along[i, 1]), len(limits) - 1)
        if last < first:
            continue
        gap = max(across[i, 0] - offsets[last], offsets[last] - across[i, 1]) - width / 2
        if gap < 0:  # it is in the way, and the expert will not pass it
            continue
        if gap < _TIGHT:
            limits[first : last + 1] = np.minimum(
                limits[first : last + 1], _SLOWEST + 1.5 + _SPEED_PER_GAP * gap
            )
        if heights[i] > _HIDES_PEOPLE and gap < 2.5:
            # Someone who steps out from behind it is seen a metre before its edge. The car must
            # be able to stop in the time that they take to reach it, or be past by then.
            seconds = (gap + 1.0) / _WALKING
            speed = max(2 * _BRAKING * (seconds - _REACTION), _SLOWEST)
            early = max(last - int(speed * seconds) - 3, 0)
            limits[early : last + 1] = np.minimum(limits[early : last + 1], speed)
