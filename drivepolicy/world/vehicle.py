"""The ego vehicle. Its pose is the middle of the rear axle, on the ground."""

import math
from collections.abc import Collection
from dataclasses import astuple, dataclass

import numpy as np
from numba import njit

from drivepolicy.base.errors import InputError

MAX_ACCELERATION = 4.0  # m/s²
MAX_BRAKING = 8.0  # m/s²
_LONGEST = 30.0  # m
_SHORTEST_ON_ROADS = 2.0  # m: a golf cart is longer


@dataclass(frozen=True)
class Vehicle:
    """The size of a vehicle that steers with its front wheels, in metres.

    Args:
        length: From bumper to bumper.
        width: Of the body.
        wheelbase: From the rear axle to the front axle.
        rear_overhang: From the rear axle to the rear bumper.
    """

    length: float
    width: float
    wheelbase: float
    rear_overhang: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():  # numba compiles anew for each type of number
            object.__setattr__(self, name, float(value))
        axles_fit = self.rear_overhang >= 0 and 0 < self.wheelbase <= self.axle_to_front + 1e-6
        if not (axles_fit and 0 < self.width <= _LONGEST and self.length <= _LONGEST):
            raise InputError(
                f"give metres, up to {_LONGEST:g}, and a length of at least the wheelbase and the "
                "rear overhang together"
            )

    def __str__(self) -> str:
        return f"{self.length:.3g} x {self.width:.3g} m with a wheelbase of {self.wheelbase:.3g} m"

    @property
    def scale(self) -> float:
        """1 for a road vehicle. For one under 2 m long, such as a model car, its ratio to a car.

        Distances that suit a road, such as tolerances and how far to look, shrink by this.
        """
        return self.wheelbase_ratio if self.length < _SHORTEST_ON_ROADS else 1.0

    @property
    def wheelbase_ratio(self) -> float:
        """To the default car's. Turning circles grow with it."""
        return self.wheelbase / DEFAULT_VEHICLE.wheelbase

    def scaled(self, factor: float) -> "Vehicle":
        """The same shape, `factor` times as large."""
        return Vehicle(*(factor * size for size in astuple(self)))

    def is_like(self, other: "Vehicle") -> bool:
        """Whether each size is within 2% of the other's length."""
        return np.allclose(astuple(self), astuple(other), rtol=0.0, atol=0.02 * other.length)

    @property
    def axle_to_centre(self) -> float:
        return self.length / 2 - self.rear_overhang

    @property
    def axle_to_front(self) -> float:
        return self.length - self.rear_overhang

    def footprint(self, poses: np.ndarray) -> np.ndarray:
        """Its rectangles [..., 5] at poses [..., 3]."""
        rows = np.ascontiguousarray(poses, np.float64).reshape(-1, 3)
        rectangles = _footprints(rows, self.axle_to_centre, self.length, self.width)
        return rectangles.reshape(*poses.shape[:-1], 5)


DEFAULT_VEHICLE = Vehicle(4.084, 1.85, 2.588, 0.657)  # the Renault Zoe of nuScenes


def are_of_one_scale(scales: Collection[float]) -> bool:
    """Near enough, as two makes of 1:10 car are."""
    return max(scales) <= 1.5 * min(scales)


@njit(cache=True)
def _footprints(poses: np.ndarray, ahead: float, length: float, width: float) -> np.ndarray:
    rectangles = np.empty((len(poses), 5))
    for i in range(len(poses)):
        rectangles[i, 0] = poses[i, 0] + ahead * math.cos(poses[i, 2])
        rectangles[i, 1] = poses[i, 1] + ahead * math.sin(poses[i, 2])
        rectangles[i, 2], rectangles[i, 3], rectangles[i, 4] = poses[i, 2], length, width
    return rectangles
