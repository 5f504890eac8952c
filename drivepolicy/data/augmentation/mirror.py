"""The same drive in a mirror, where left is right."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from drivepolicy.geometry.cameras import CACHED_RIGS, Rig
from drivepolicy.world.extras import checked_extras, extra_shapes, find_extra
from drivepolicy.world.observation import Observation, PastFrame
from drivepolicy.world.route import Command

_OPPOSITE = {Command.LEFT: Command.RIGHT, Command.RIGHT: Command.LEFT}
# The ego's y changes sign, and so does the camera's x, which keeps the camera right-handed.
_MOUNT_SIGNS = np.outer([1, -1, 1, 1], [-1, 1, 1, 1])


def mirror_poses(poses: np.ndarray) -> np.ndarray:
    return poses * (1.0, -1.0, -1.0)


def mirror_observation(observation: Observation) -> Observation:
    """Cameras keep their names, and each takes the flipped image of the one that was opposite."""
    order = _opposites(observation.rig)
    extras = {name: find_extra(name).mirror(value) for name, value in observation.extras.items()}
    return replace(
        observation,
        command=_OPPOSITE.get(observation.command, observation.command),
        yaw_rate=-observation.yaw_rate,
        extras=checked_extras(extras, extra_shapes(extras)),
        rig=mirror_rig(observation.rig),
        pixels=_flip(observation.images[order]),
        past=tuple(
            PastFrame(_mirror(frame.rig, order), _flip(frame.images[order]))
            for frame in observation.past
        ),
    )


@lru_cache(CACHED_RIGS)
def mirror_rig(rig: Rig) -> Rig:
    return _mirror(rig, _opposites(rig))


def _flip(images: np.ndarray) -> np.ndarray:
    """Several times faster than copying with a negative stride."""
    if not images.size:
        return images
    return cv2.flip(images.reshape(-1, images.shape[-1]), 1).reshape(images.shape)


def _mirror(rig: Rig, order: np.ndarray) -> Rig:
    intrinsics, sizes = rig.intrinsics[order], rig.sizes[order]
    intrinsics[:, 0, 2] = sizes[:, 1] - 1 - intrinsics[:, 0, 2]
    return Rig(rig.names, sizes, intrinsics, rig.ego_from_camera[order] * _MOUNT_SIGNS)


@lru_cache(CACHED_RIGS)
def _opposites(rig: Rig) -> np.ndarray:
    """For each camera, the one that looks most nearly where its mirror image would."""
    axes = rig.ego_from_camera[:, :3, 2]
    return np.asarray(linear_sum_assignment(axes @ (axes * (1, -1, 1)).T, maximize=True)[1])
