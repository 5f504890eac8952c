"""What a car does with a plan under NAVSIM: an LQR tracks it for 4 s, with no replanning."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from drivepolicy.geometry.poses import blend_poses, direction, to_world, wrap_angle
from drivepolicy.world.scene import WorldState

STEP, STEPS = 0.1, 40  # s, and how many there are
_STEPS_PER_POSE = 5
_PREVIEW = 10  # steps
# The LQR's weights on errors of speed, offset and heading. Those on its controls are one.
_SPEED_WEIGHT, _OFFSET_WEIGHT, _HEADING_WEIGHT = 10.0, 1.0, 10.0
_STOPPING_SPEED, _STOPPING_GAIN = 0.2, 0.5  # m/s and 1/s
_ACCELERATION_LAG, _STEERING_LAG = 0.2, 0.05  # s
_MAX_STEERING = math.pi / 3
_ACCELERATION_PENALTY, _CURVATURE_RATE_PENALTY, _CURVATURE_PENALTY = 1e-4, 1e-2, 1e-10
_RATES = np.diff(np.eye(STEPS), axis=0) / STEP  # from a profile to its rate of change


class Motion(NamedTuple):
    """The rear axle's. Each is [plan, moment], with one more axis for a pose."""

    poses: np.ndarray  # in the world
    speeds: np.ndarray
    forward: np.ndarray  # acceleration
    sideways: np.ndarray  # acceleration
    yaw_rates: np.ndarray


def roll_out(plans: np.ndarray, state: WorldState) -> Motion:
    """For plans [plan, 8, 3] in the ego frame. The wheels are straight at the start."""
    poses = np.concatenate([np.zeros((len(plans), 1, 3)), plans], axis=1)
    before, share = np.divmod(np.arange(STEPS), _STEPS_PER_POSE)
    between = blend_poses(poses[:, before], poses[:, before + 1], share / _STEPS_PER_POSE)
    targets = np.concatenate([between, poses[:, -1:]], axis=1)
    speeds, curvatures = _profiles(targets)
    start = float(state.speed), float(state.acceleration)
    driven = _track(targets, speeds, curvatures, *start, state.vehicle.wheelbase)
    sideways = np.zeros(driven.shape[:2])  # NAVSIM's bicycle has none, so only the log's shows
    sideways[:, 0] = state.speed * state.yaw_rate
    poses = to_world(driven[..., :3], state.pose)
    return Motion(poses, driven[..., 3], driven[..., 4], sideways, driven[..., 5])


def _profiles(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The speeds and curvatures [plan, step] that fit the poses best, and change smoothly."""
    steps = np.diff(targets, axis=1)
    advances = (steps[..., :2] * direction(targets[:, :-1, 2])).sum(-1)
    speeds = advances @ _speed_fit().T
    normal = np.tile(_CURVATURE_RATE_PENALTY * _RATES.T @ _RATES, (len(targets), 1, 1))
    normal[:, range(STEPS), range(STEPS)] += (speeds * STEP) ** 2
    normal[:, 0, 0] += _CURVATURE_PENALTY
    turns = speeds * STEP * wrap_angle(steps[..., 2])
    return speeds, np.ascontiguousarray(np.linalg.solve(normal, turns[..., None])[..., 0])


@cache
def _speed_fit() -> np.ndarray:
    """NAVSIM names its penalty for jerk, but its matrix holds that only in the last row."""
    penalised = np.vstack([_RATES[:-2], _RATES[-1] - _RATES[-2]])
    normal = STEP**2 * np.eye(STEPS) + _ACCELERATION_PENALTY * penalised.T @ penalised
    return np.asarray(STEP * np.linalg.inv(normal))


@njit(cache=True)
def _track(
    targets: np.ndarray,
    speeds: np.ndarray,
    curvatures: np.ndarray,
    first_speed: float,
    first_acceleration: float,
    wheelbase: float,
) -> np.ndarray:
    """[plan, moment, 6]: x, y, yaw, speed, acceleration and yaw rate."""
    driven = np.zeros((len(targets), STEPS + 1, 6))
    span = _PREVIEW * STEP
    for plan in range(len(targets)):
        x = y = yaw = steering = 0.0
        speed, acceleration = first_speed, first_acceleration
        driven[plan, 0, 3], driven[plan, 0, 4] = speed, acceleration
        for step in range(STEPS):
            target = targets[plan, step]
            wanted = speeds[plan, min(step + _PREVIEW, STEPS - 1)]
            if max(wanted, speed) <= _STOPPING_SPEED:
                push, steering_rate = _STOPPING_GAIN * (wanted - speed), 0.0
            else:
                push = span * _SPEED_WEIGHT / (span**2 * _SPEED_WEIGHT + 1) * (wanted - speed)
                cos, sin = math.cos(target[2]), math.sin(target[2])
                offset = (y - target[1]) * cos - (x - target[0]) * sin
                errors = offset, _wrapped(yaw - target[2]), steering
                steering_rate = _steer(errors, speed, push, curvatures[plan, step:], wheelbase)

            x += speed * math.cos(yaw) * STEP
            y += speed * math.sin(yaw) * STEP
            yaw += speed * math.tan(steering) / wheelbase * STEP
            acceleration += (push - acceleration) * STEP / (STEP + _ACCELERATION_LAG)
            speed += acceleration * STEP
            steering += steering_rate * STEP * STEP / (STEP + _STEERING_LAG)
            steering = min(max(steering, -_MAX_STEERING), _MAX_STEERING)
            yaw_rate = speed * math.tan(steering) / wheelbase
            for column, value in enumerate((x, y, yaw, speed, acceleration, yaw_rate)):
                driven[plan, step + 1, column] = value
    return driven


@njit(cache=True)
def _steer(
    errors: tuple[float, float, float],
    speed: float,
    acceleration: float,
    curvatures: np.ndarray,
    wheelbase: float,
) -> float:
    """The one steering rate, held throughout the preview, that leaves the least weighted error."""
    offset, heading, steering = errors  # as they would go on without any
    offset_gain = heading_gain = steering_gain = 0.0  # what a rate of one adds to each
    for step in range(_PREVIEW):
        advance = (speed + acceleration * step * STEP) * STEP
        offset += advance * heading
        heading += advance * (steering / wheelbase - curvatures[min(step, len(curvatures) - 1)])
        offset_gain += advance * heading_gain
        heading_gain += advance * steering_gain / wheelbase
        steering_gain += STEP
    slope = _OFFSET_WEIGHT * offset_gain * offset
    slope += _HEADING_WEIGHT * heading_gain * _wrapped(heading)
    return -slope / (_OFFSET_WEIGHT * offset_gain**2 + _HEADING_WEIGHT * heading_gain**2 + 1)


@njit(cache=True)
def _wrapped(angle: float) -> float:
    return (angle + math.pi) % (2 * math.pi) - math.pi
