"""Samples from poses that the log never had, with a way back to it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numba import njit

from drivepolicy.geometry.poses import to_local, to_world
from drivepolicy.render.observe import Shot

_SHIFT = 1.4  # m at most: less than half a lane, or the way back would be ambiguous
_TWIST = np.radians(7.0)
_HASTE = 0.2  # share of the speed
_RETURN_TIME = 1.5  # s at the present speed
_MIN_RETURN = 8.0  # m


def perturb(
    future: np.ndarray,
    times: np.ndarray,
    speed: float,
    rng: np.random.Generator,
    hasten: bool = True,
) -> tuple[np.ndarray, float, np.ndarray]:
    """Move the car off its logged pose and speed, and bend the future to find the way back.

    A log shows only good driving. Without this a policy never sees the mistakes that it will make.
    Returns the new pose relative to the logged one, the new speed, and the future from there.
    """
    shift, twist, haste = rng.uniform(-1.0, 1.0, 3) * (_SHIFT, _TWIST, _HASTE * speed * hasten)
    bent = to_world(_detour(future, times, speed, shift, twist, haste), future)
    start = np.array([0.0, shift, twist])
    return start, speed + haste, to_local(bent, start)


@njit(cache=True)
def _detour(
    future: np.ndarray, times: np.ndarray, speed: float, shift: float, twist: float, haste: float
) -> np.ndarray:
    """Each waypoint's new pose, relative to its logged one."""
    length, slope = max(_MIN_RETURN, _RETURN_TIME * speed), math.tan(twist)
    detour, driven, x, y = np.empty_like(future), 0.0, 0.0, 0.0
    for i in range(len(future)):
        driven, x, y = (
            driven + math.hypot(future[i, 0] - x, future[i, 1] - y),
            future[i, 0],
            future[i, 1],
        )
        # A cubic in the distance driven: a car that stands cannot move sideways.
        u = min(driven / length, 1.0)
        detour[i, 0] = haste * times[i] * math.exp(-times[i] / _RETURN_TIME)
        detour[i, 1] = (1 - u) ** 2 * (shift * (1 + 2 * u) + slope * length * u)
        detour[i, 2] = math.atan((1 - u) * (slope * (1 - 3 * u) - 6 * shift * u / length))
    return detour


def displace(shots: Sequence[Shot], shift: np.ndarray, speed: float) -> list[Shot]:
    """The shots of a car that `perturb` has moved, and that came there at its new speed."""
    now = shots[0].moment
    pose, haste = to_world(shift, now.pose), speed / now.speed if now.speed else 1.0
    displaced = []
    for shot in shots:
        then = to_world(to_local(shot.moment.pose, now.pose) * (haste, haste, 1.0), pose)
        moment = replace(shot.moment, pose=then, speed=shot.moment.speed * haste)
        displaced.append(shot._replace(moment=moment))
    return displaced
