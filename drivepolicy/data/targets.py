"""What a policy learns to predict: the logged future, also from poses that the log never had."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from drivepolicy.geometry.poses import to_local, to_world
from drivepolicy.render.observe import Shot
from drivepolicy.world.scene import EgoLog, Scene
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory

_SHIFT = 1.4  # m at most: less than half a lane, or the way back would be ambiguous
_TWIST = np.radians(7.0)
_HASTE = 0.2  # share of the speed
_RETURN_TIME = 1.5  # s at the present speed
_MIN_RETURN = 8.0  # m
_SOON = 1.5  # s
_SWERVE, _SPEED_CHANGE, _CREEPING = 0.5, 2.0, 1.0  # m, m/s, m/s
_ASTRAY = (1.5, 0.6)  # m along and across, between the advice and what the driver did
_CLOCK_JITTER = 0.1  # s: a keyframe that comes a little early still ends a whole future


def is_logged(times: ArrayLike, time_left: float) -> np.ndarray:
    """Whether a drive that goes on for `time_left` covers `times` from now."""
    return np.asarray(times) <= time_left + np.minimum(_CLOCK_JITTER, time_left)


def logged_future(log: EgoLog, time: float, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Poses [waypoint, 3] `times` later, relative to the pose at `time`, and which ones exist."""
    valid = is_logged(times, log.times[-1] - time)
    return to_local(log.poses_at(time + times), log.poses_at(time)), valid


def example(scene: Scene, keyframe: int, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What to plan, as `logged_future` gives it: the expert's advice, else the log itself."""
    if scene.advice is None:
        return logged_future(scene.ego, scene.keyframe_times[keyframe], times)
    advice = Trajectory(WAYPOINT_TIMES, scene.advice[keyframe])
    return advice.at(times), is_logged(times, WAYPOINT_TIMES[-1])


def rare_keyframes(scene: Scene) -> np.ndarray:
    """[keyframe]: whether the car should soon swerve, brake or pull away, or was ill driven."""
    now, path, around = scene.keyframes.frames, scene.route.path, _SOON + np.array([-0.5, 0, 0.5])
    poses, speeds = scene.ego.poses[now], scene.ego.speeds[now]
    plans, valid = map(
        np.array, zip(*(example(scene, k, around) for k in range(len(now))), strict=True)
    )
    soon = np.hypot(*(plans[:, 2, :2] - plans[:, 0, :2]).T) / np.ptp(around)
    offsets = [path.project_all(points)[1] for points in (poses, to_world(plans[:, 1], poses))]
    swerves = np.abs(offsets[1] - offsets[0]) > _SWERVE
    brakes = soon < speeds - _SPEED_CHANGE
    pulls_away = (speeds < _CREEPING) & (soon > _CREEPING)
    rare = (swerves | brakes | pulls_away) & valid[:, 1]
    if scene.advice is not None:
        driven = to_local(scene.ego.poses_at(scene.keyframe_times + _SOON), poses)
        rare |= (np.abs(driven - plans[:, 1])[:, :2] > _ASTRAY).any(axis=1)
    return np.asarray(rare)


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
