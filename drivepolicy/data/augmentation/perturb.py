"""Samples from poses that the log never had, with a way back to it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numba import njit

from drivepolicy.geometry.poses import to_local, to_world
from drivepolicy.render.sources import CameraFrame

_SHIFT = 1.4  # m at most: less than half a lane, or the way back would be ambiguous
_TWIST = np.radians(7.0)
_SPEED_CHANGE = 0.2  # share of the speed
_RETURN_TIME = 1.5  # s at the present speed
_MIN_RETURN = 8.0  # m


def perturb(
    future: np.ndarray,
    times: np.ndarray,
    speed: float,
    rng: np.random.Generator,
    vary_speed: bool = True,
) -> tuple[np.ndarray, float, np.ndarray]:
    """Move the car off its logged pose and speed, and bend the future to find the way back.

    A log shows only good driving. Without this a policy never sees the mistakes that it will make.
    Returns the new pose relative to the logged one, the new speed, and the future from there.
    """
    shift, twist, speed_change = rng.uniform(-1.0, 1.0, 3) * (
        _SHIFT,
        _TWIST,
        _SPEED_CHANGE * speed * vary_speed,
    )
    bent = to_world(_detour(future, times, speed, shift, twist, speed_change), future)
    start = np.array([0.0, shift, twist])
    return start, speed + speed_change, to_local(bent, start)


@njit(cache=True)
def _detour(
    future: np.ndarray,
    times: np.ndarray,
    speed: float,
    shift: float,
    twist: float,
    speed_change: float,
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
        detour[i, 0] = speed_change * times[i] * math.exp(-times[i] / _RETURN_TIME)
        detour[i, 1] = (1 - u) ** 2 * (shift * (1 + 2 * u) + slope * length * u)
        detour[i, 2] = math.atan((1 - u) * (slope * (1 - 3 * u) - 6 * shift * u / length))
    return detour


def displace(frames: Sequence[CameraFrame], shift: np.ndarray, speed: float) -> list[CameraFrame]:
    """The frames of a car that `perturb` has moved, and that came there at its new speed."""
    now = frames[0].state
    pose, speed_ratio = to_world(shift, now.pose), speed / now.speed if now.speed else 1.0
    displaced = []
    for frame in frames:
        then = to_world(
            to_local(frame.state.pose, now.pose) * (speed_ratio, speed_ratio, 1.0), pose
        )
        state = replace(frame.state, pose=then, speed=frame.state.speed * speed_ratio)
        displaced.append(frame._replace(state=state))
    return displaced
