"""The ego car: the nuScenes Renault Zoe. Its pose is the middle of the rear axle."""

import math

import numpy as np
from numba import njit

LENGTH = 4.084
WIDTH = 1.85
WHEELBASE = 2.588
AXLE_TO_CENTRE = 1.385
AXLE_TO_FRONT = AXLE_TO_CENTRE + LENGTH / 2
MAX_ACCELERATION = 4.0  # m/s²
MAX_BRAKING = 8.0  # m/s²


def footprint(poses: np.ndarray) -> np.ndarray:
    """The car's rectangles [..., 5] at poses [..., 3]."""
    rows = np.ascontiguousarray(poses, np.float64).reshape(-1, 3)
    return _footprints(rows).reshape(*poses.shape[:-1], 5)


@njit(cache=True)
def _footprints(poses: np.ndarray) -> np.ndarray:
    rectangles = np.empty((len(poses), 5))
    for i in range(len(poses)):
        rectangles[i, 0] = poses[i, 0] + AXLE_TO_CENTRE * math.cos(poses[i, 2])
        rectangles[i, 1] = poses[i, 1] + AXLE_TO_CENTRE * math.sin(poses[i, 2])
        rectangles[i, 2], rectangles[i, 3], rectangles[i, 4] = poses[i, 2], LENGTH, WIDTH
    return rectangles
