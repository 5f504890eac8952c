"""The expert's speed along its path: IDM behind whatever is, or is about to be, in the way."""

import math

import numpy as np
from numba import njit

from drivepolicy.control.bicycle import STEP
from drivepolicy.sim.traffic.following import idm_pressure

_ACCELERATION, _GENTLE_BRAKING, _FIRM_BRAKING, _HARD_BRAKING = 1.7, 1.3, 3.2, 7.5  # m/s²
_MIN_GAP, _HEADWAY = 3.0, 1.2  # m, s
_MARGIN, _PEDESTRIAN_MARGIN = 0.15, 0.7  # m to either side
_FORESIGHT = 1.5  # s of sideways motion: a lane change ends, a walk across does not


@njit(cache=True)
def pace(
    start: float,
    offsets: np.ndarray,
    angles: np.ndarray,
    highest: np.ndarray,
    speed: float,
    stop: float,
    others: np.ndarray,
    steps: int,
    size: tuple[float, float],
) -> np.ndarray:
    """Metres past the station `start` after each step.

    The path has one offset, angle and highest speed for each metre. `others` has rows of: lowest
    and highest station, lowest and highest offset, the rates of both, on foot, braking. `size` is
    the ego's: from its rear axle to its front, and its width.
    """
    covered, distances, last = 0.0, np.empty(steps), len(offsets) - 1
    for step in range(steps):
        front = start + covered + size[0]
        desired = min(highest[min(int(covered), last)], highest[min(int(covered + speed), last)])
        if speed > desired:
            free = max((desired - speed) / 0.7, -_FIRM_BRAKING)
        else:
            free = _ACCELERATION * (1 - (speed / desired) ** 6)
        acceleration = min(free, _for_stop(speed, stop - front))
        for other in others:
            near = other[0] + other[4] * step * STEP
            if near + other[1] - other[0] < front - 0.5:
                continue
            passing = (near - front + 6.0) / max(speed, 0.5) + 1.0
            if _blocks(other, step * STEP, passing, near - start, offsets, angles, size):
                acceleration = min(acceleration, _behind(other, near - front, speed, free))
        slower = max(speed + max(acceleration, -_HARD_BRAKING) * STEP, 0.0)
        covered += (speed + slower) / 2 * STEP
        speed, distances[step] = slower, covered
    return distances


@njit(cache=True)
def _for_stop(speed: float, distance: float) -> float:
    """Constant braking onto the spot, begun once gentle braking is only just enough."""
    if distance < 0.1:
        return -max(2.0, speed**2 / 1.5)
    needed = speed**2 / (2 * distance)
    if needed > _GENTLE_BRAKING:
        return -needed
    return 0.0 if distance < 0.8 and speed < 0.2 else 6.0 * (_GENTLE_BRAKING - needed) - needed


@njit(cache=True)
def _blocks(
    other: np.ndarray,
    time: float,
    passing: float,
    near: float,
    offsets: np.ndarray,
    angles: np.ndarray,
    size: tuple[float, float],
) -> bool:
    """Whether the car's nose, middle or tail would meet `other`, which begins `near` ahead."""
    axle_to_front, width = size
    margin = _PEDESTRIAN_MARGIN if other[6] else _MARGIN
    first, last = min(time, _FORESIGHT), _FORESIGHT
    if other[6] and abs(other[5]) > abs(other[4]):
        first, last = time, time + min(passing, 4.0)
    right = other[2] + min(other[5] * first, other[5] * last) - margin - width / 2
    left = other[3] + max(other[5] * first, other[5] * last) + margin + width / 2
    for station in (near, near + other[1] - other[0]):
        for along in (0.0, axle_to_front / 2, axle_to_front):
            i = min(max(int(station - along + 0.5), 0), len(offsets) - 1)
            if right < offsets[i] + along * math.sin(angles[i]) < left:
                return True
    return False


@njit(cache=True)
def _behind(other: np.ndarray, gap: float, speed: float, free: float) -> float:
    """IDM, which overreacts to cut-ins, held to firm braking unless stopping takes more."""
    leader = 0.0 if other[6] else other[4]
    idm = free - _ACCELERATION * idm_pressure(speed, gap, leader, _MIN_GAP, _HEADWAY)
    room = max(gap - 1.5 - 0.3 * (speed - leader), 0.05)
    needed = max(speed - leader, 0.0) ** 2 / (2 * room)
    if other[7]:
        needed = max(needed, speed**2 / (2 * (room + max(leader, 0.0) ** 2 / 10.0)))
    return max(idm, -max(_FIRM_BRAKING, 1.2 * needed))
