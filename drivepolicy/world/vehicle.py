"""The ego car: the nuScenes Renault Zoe. Its pose is the middle of the rear axle."""

import numpy as np

from drivepolicy.geometry.poses import direction

LENGTH = 4.084
WIDTH = 1.85
WHEELBASE = 2.588
AXLE_TO_CENTRE = 1.385
AXLE_TO_FRONT = AXLE_TO_CENTRE + LENGTH / 2


def footprint(poses: np.ndarray) -> np.ndarray:
    """The car's rectangles [..., 5] at poses [..., 3]."""
    rectangles = np.empty((*poses.shape[:-1], 5))
    rectangles[..., :2] = poses[..., :2] + AXLE_TO_CENTRE * direction(poses[..., 2])
    rectangles[..., 2] = poses[..., 2]
    rectangles[..., 3:] = LENGTH, WIDTH
    return rectangles
