"""The ego vehicle. Its pose is the middle of the rear axle, on the ground."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

MAX_ACCELERATION = 4.0  # m/s²
MAX_BRAKING = 8.0  # m/s²


@dataclass(frozen=True)
class Vehicle:
    """In metres."""

    length: float
    width: float
    wheelbase: float
    rear_overhang: float  # from the rear axle to the back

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

# The scenario families, their traffic and the expert are built for that car.
LENGTH, WIDTH = DEFAULT_VEHICLE.length, DEFAULT_VEHICLE.width
AXLE_TO_CENTRE, AXLE_TO_FRONT = DEFAULT_VEHICLE.axle_to_centre, DEFAULT_VEHICLE.axle_to_front


@njit(cache=True)
def _footprints(poses: np.ndarray, ahead: float, length: float, width: float) -> np.ndarray:
    rectangles = np.empty((len(poses), 5))
    for i in range(len(poses)):
        rectangles[i, 0] = poses[i, 0] + ahead * math.cos(poses[i, 2])
        rectangles[i, 1] = poses[i, 1] + ahead * math.sin(poses[i, 2])
        rectangles[i, 2], rectangles[i, 3], rectangles[i, 4] = poses[i, 2], length, width
    return rectangles
