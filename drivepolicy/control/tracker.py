"""PID with feed-forward, for speed and steering. It sees the plan and the car, nothing else."""

import math
from dataclasses import dataclass

import numpy as np

from drivepolicy.control.bicycle import (
    MAX_ACCELERATION,
    MAX_BRAKING,
    MAX_STEERING,
    STEP,
    CarState,
    Control,
    clamp,
    steer_towards,
)
from drivepolicy.control.reference import Reference
from drivepolicy.geometry.polyline import Polyline

# Lengthwise gains, on the error of position: 1/s², 1/s³ and 1/s.
_P, _I, _D = 1.5, 0.2, 2.5
_PREVIEW = np.array([0.0, 0.5, 1.0])  # s
_MAX_INTEGRAL = 2.0  # m s

# Sideways gains scale with a length that grows with speed, which keeps the damping the same.
_ARC = np.array([0.0, 0.5, 1.0])  # shares of that length
_MIN_LOOK = 3.5  # m for the default car, and in proportion for other wheelbases
_LOOK_TIME = 0.7  # s
_SIDE_P, _SIDE_I, _SIDE_D = 2.0, 0.1, 2.4  # over that length squared, cubed, and itself

_STANDING_SPEED = 0.3  # m/s
_STANDING_ADVANCE = 0.15  # m in the next second
_HOLD = -1.5  # m/s²
_NO_PLAN_BRAKING = -3.0  # m/s²


@dataclass
class Tracker:
    """Follows positions only: a plan's yaw may disagree with them, or be left at zero."""

    lag_integral: float = 0.0  # m s
    offset_integral: float = 0.0  # m²
    steering_angle: float = 0.0  # of the wheels, going by what it asked for. A stop holds it

    def control(
        self, reference: Reference | None, car: CarState, time: float, elapsed: float = STEP
    ) -> Control:
        """`elapsed` is the seconds since the last call, over which errors add up."""
        if reference is None:
            return self._stop(_NO_PLAN_BRAKING)
        path, stations = reference.course
        now, soon, later = _stations_at(reference.times, stations, time + _PREVIEW)
        scale = car.vehicle.scale
        station, offset = path.project(car.pose, now, reach=20.0 * scale)
        if car.speed < _STANDING_SPEED * scale and later - station < _STANDING_ADVANCE * scale:
            return self._stop(_HOLD)
        ahead = now - station, soon - station, later - station
        steering = self._steer(path, station, offset, car, elapsed)
        self.steering_angle = steer_towards(self.steering_angle, steering, elapsed)
        return Control(self._accelerate(*ahead, car.speed, elapsed), steering)

    def _stop(self, braking: float) -> Control:
        self.lag_integral = self.offset_integral = 0.0
        return Control(braking, self.steering_angle)

    def _accelerate(
        self, lag: float, soon: float, later: float, speed: float, elapsed: float
    ) -> float:
        """From how far ahead of the car the plan is at each `_PREVIEW`, by a parabola."""
        span = _PREVIEW[1]
        planned_acceleration = (later - 2 * soon + lag) / span**2
        planned_speed = (soon - lag) / span - planned_acceleration * span / 2
        wanted = (
            planned_acceleration + _P * lag + _I * self.lag_integral + _D * (planned_speed - speed)
        )
        if -MAX_BRAKING < wanted < MAX_ACCELERATION:  # anti-windup
            self.lag_integral = clamp(
                self.lag_integral + lag * elapsed, -_MAX_INTEGRAL, _MAX_INTEGRAL
            )
        return clamp(float(wanted), -MAX_BRAKING, MAX_ACCELERATION)

    def _steer(
        self, path: Polyline, station: float, offset: float, car: CarState, elapsed: float
    ) -> float:
        look = max(_MIN_LOOK * car.vehicle.wheelbase_ratio, _LOOK_TIME * car.speed)
        # An arc through three points of the path smooths over the corners at its waypoints.
        (x0, y0), (x1, y1), (x2, y2) = path.point_at(station + look * _ARC).tolist()
        first, second = math.atan2(y1 - y0, x1 - x0), math.atan2(y2 - y1, x2 - x1)
        bend = math.remainder(second - first, math.tau)
        heading_error = math.remainder(first - bend / 2 - car.pose[2], math.tau)
        # Capping the offset bounds the angle at which a car far from its plan heads back to it.
        error = clamp(-offset, -look / 2, look / 2)
        curvature = (
            2 * bend / look
            + _SIDE_P * error / look**2
            + _SIDE_I * self.offset_integral / look**3
            + _SIDE_D * heading_error / look
        )
        steering = math.atan(car.vehicle.wheelbase * curvature)
        if abs(steering) < MAX_STEERING:  # anti-windup
            self.offset_integral = clamp(
                self.offset_integral + error * car.speed * elapsed, -look, look
            )
        return clamp(steering, -MAX_STEERING, MAX_STEERING)


def _stations_at(times: np.ndarray, stations: np.ndarray, at: np.ndarray) -> list[float]:
    """Past the last waypoint its speed goes on, or a short plan would read as a stop."""
    (before, end), (earlier, last) = stations[-2:].tolist(), times[-2:].tolist()
    last_speed, within = (end - before) / (last - earlier), np.interp(at, times, stations).tolist()
    return [
        x + last_speed * max(time - last, 0) for x, time in zip(within, at.tolist(), strict=True)
    ]
