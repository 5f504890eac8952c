"""The kinematic bicycle, referenced at the rear axle, with nuPlan's actuator lags."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from drivepolicy.world.vehicle import DEFAULT_VEHICLE, MAX_ACCELERATION, MAX_BRAKING, Vehicle

STEP = 0.1  # s
MAX_STEERING = math.pi / 3
_ACCELERATION_LAG = 0.2  # s
_STEERING_LAG = 0.05  # s


class Control(NamedTuple):
    """What the vehicle is to do until the next step.

    Attributes:
        acceleration: In m/s². At a standstill a negative value holds the brake, and never reverses.
        steering_angle: Of the front wheels, in radians to the left.
    """

    acceleration: float
    steering_angle: float


@dataclass(frozen=True, eq=False)
class CarState:
    pose: np.ndarray
    speed: float
    acceleration: float = 0.0
    steering_angle: float = 0.0
    vehicle: Vehicle = DEFAULT_VEHICLE


def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def advance(car: CarState, control: Control) -> CarState:
    """One `STEP` later. The car has no reverse gear: braking ends at a standstill."""
    wanted = clamp(control.acceleration, -MAX_BRAKING, MAX_ACCELERATION)
    acceleration = _lag(car.acceleration, wanted, _ACCELERATION_LAG, STEP)
    steering = steer_towards(car.steering_angle, control.steering_angle, STEP)

    speed = max(car.speed + acceleration * STEP, 0.0)
    distance = (car.speed + speed) / 2 * STEP
    turn = distance * math.tan(steering) / car.vehicle.wheelbase
    chord = distance * (1 - turn**2 / 24)
    x, y, yaw = car.pose.tolist()
    heading = yaw + turn / 2
    pose = x + chord * math.cos(heading), y + chord * math.sin(heading), yaw + turn
    pose = (*pose[:2], math.remainder(pose[2], math.tau))
    return CarState(
        np.array(pose), speed, acceleration if speed > 0 else 0.0, steering, car.vehicle
    )


def steer_towards(angle: float, wanted: float, seconds: float) -> float:
    """Where the front wheels are after that long."""
    return _lag(angle, clamp(wanted, -MAX_STEERING, MAX_STEERING), _STEERING_LAG, seconds)


def _lag(value: float, wanted: float, lag: float, seconds: float) -> float:
    return value + seconds / (seconds + lag) * (wanted - value)
