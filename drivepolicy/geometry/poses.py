"""Planar poses (x, y, yaw) and 4x4 transforms. Leading axes broadcast."""

import math

import numpy as np
from numba import guvectorize
from numpy.typing import ArrayLike


def wrap_angle(angle: ArrayLike) -> np.ndarray:
    """The same angle in [-pi, pi)."""
    return (np.asarray(angle) + np.pi) % (2 * np.pi) - np.pi


def _pairs(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """As `np.stack` on the last axis, which costs more than the arithmetic on arrays this small."""
    pairs = np.empty((*x.shape, 2))
    pairs[..., 0], pairs[..., 1] = x, y
    return pairs


def direction(yaw: ArrayLike) -> np.ndarray:
    """Unit vectors [..., 2]."""
    return _pairs(np.cos(yaw), np.sin(yaw))


def rotate(points: np.ndarray, yaw: ArrayLike) -> np.ndarray:
    """Turn points [..., 2] counter-clockwise about the origin."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    x, y = points[..., 0], points[..., 1]
    return _pairs(cos * x - sin * y, sin * x + cos * y)


# These two are compiled: on arrays this small, each numpy call costs more than its arithmetic.
_ONE_IN_A_FRAME = ["void(float64[:], float64[:], float64[:])"], "(n),(m)->(n)"


@guvectorize(*_ONE_IN_A_FRAME, cache=True)
def _to_world(local: np.ndarray, frame: np.ndarray, world: np.ndarray) -> None:
    cos, sin = math.cos(frame[2]), math.sin(frame[2])
    world[0] = cos * local[0] - sin * local[1] + frame[0]
    world[1] = sin * local[0] + cos * local[1] + frame[1]
    for i in range(2, len(local)):
        world[i] = (local[i] + frame[2] + math.pi) % (2 * math.pi) - math.pi


@guvectorize(*_ONE_IN_A_FRAME, cache=True)
def _to_local(world: np.ndarray, frame: np.ndarray, local: np.ndarray) -> None:
    cos, sin = math.cos(frame[2]), math.sin(frame[2])
    x, y = world[0] - frame[0], world[1] - frame[1]
    local[0], local[1] = cos * x + sin * y, cos * y - sin * x
    for i in range(2, len(world)):
        local[i] = (world[i] - frame[2] + math.pi) % (2 * math.pi) - math.pi


def to_world(local: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Points [..., 2] or poses [..., 3] relative to the pose `frame`, in that pose's own frame."""
    return _to_world(local, frame)


def to_local(world: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The inverse of `to_world`."""
    return _to_local(world, frame)


def blend_poses(start: np.ndarray, end: np.ndarray, share: ArrayLike) -> np.ndarray:
    """Go `share` of the way from `start` to `end`, turning the short way round."""
    step = end - start
    step[..., 2] = wrap_angle(step[..., 2])
    poses = start + np.asarray(share)[..., None] * step
    poses[..., 2] = wrap_angle(poses[..., 2])
    return poses


def interpolate_poses(times: np.ndarray, poses: np.ndarray, at: ArrayLike) -> np.ndarray:
    """Poses at the times `at`. Beyond either end the nearest step goes on."""
    after = np.searchsorted(times[1:-1], at) + 1
    share = (at - times[after - 1]) / (times[after] - times[after - 1])
    return blend_poses(poses[after - 1], poses[after], share)


def matrix_from_pose(pose: np.ndarray) -> np.ndarray:
    """Level transforms [..., 4, 4] at height zero."""
    matrix = np.zeros((*pose.shape[:-1], 4, 4))
    matrix[..., 0, 0] = matrix[..., 1, 1] = np.cos(pose[..., 2])
    matrix[..., 1, 0] = np.sin(pose[..., 2])
    matrix[..., 0, 1] = -matrix[..., 1, 0]
    matrix[..., 2, 2] = matrix[..., 3, 3] = 1.0
    matrix[..., :2, 3] = pose[..., :2]
    return matrix


def matrix_from_parts(rotations: np.ndarray, translations: ArrayLike) -> np.ndarray:
    """Transforms [..., 4, 4] from rotations [..., 3, 3] and translations [..., 3]."""
    matrix = np.zeros((*rotations.shape[:-2], 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = rotations, translations, 1.0
    return matrix


def pose_from_matrix(matrix: np.ndarray) -> np.ndarray:
    """Position and the direction of the x axis, both as seen from above."""
    yaw = np.arctan2(matrix[..., 1, 0], matrix[..., 0, 0])
    return np.stack([matrix[..., 0, 3], matrix[..., 1, 3], yaw], axis=-1)


def transform_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply transforms [..., 4, 4] to points [..., point, 3]."""
    return points @ matrix[..., :3, :3].swapaxes(-1, -2) + matrix[..., None, :3, 3]
