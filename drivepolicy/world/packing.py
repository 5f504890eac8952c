"""An observation as the arrays that a network takes: in training, in planning and in an export."""

import numpy as np

from drivepolicy.world.observation import Observation

Arrays = dict[str, np.ndarray]

EXTRA_PREFIX = "extra_"


def pack(observation: Observation, frames: int) -> Arrays:
    """One sample, with the names and shapes of `models.part.Inputs` but no batch axis.

    Past frames that are missing are black, and their projections see no point.
    """
    images = np.zeros((frames, *observation.images.shape), np.uint8)
    projections = np.zeros((*images.shape[:2], 3, 4), np.float32)
    images[0], projections[0] = observation.images, observation.rig.projections()
    for age, frame in enumerate(observation.past[: frames - 1], 1):
        images[age], projections[age] = frame.images, frame.rig.projections()
    return {
        "images": images,
        "projections": projections,
        "speed": np.array(observation.speed, np.float32),
        "speed_limit": np.array(observation.speed_limit, np.float32),
        "command": np.array(observation.command, np.int64),
        "motion": np.array([observation.acceleration, observation.yaw_rate], np.float32),
        **{EXTRA_PREFIX + name: value for name, value in observation.extras.items()},
    }
