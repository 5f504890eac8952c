"""The lie of the land along a recorded drive, as far as its poses tell it."""

from functools import lru_cache

import numpy as np

from drivepolicy.geometry.poses import matrix_from_pose, pose_from_matrix, to_local
from drivepolicy.render.solids import REACH
from drivepolicy.world.scene import EgoLog

_RANGES = np.geomspace(1.0, REACH, 48)  # m from the car at which the road's height is taken
_NEARBY = 200  # frames either way, so that another pass through the same place is not mistaken


@lru_cache(8)
def on_slopes(log: EgoLog) -> np.ndarray:
    """`world_from_ego`, with heights that follow from the car's pitch.

    Logged heights agree with photos less well: a GPS lets them drift, and nuScenes' are all zero.
    """
    poses, forward = log.world_from_ego.copy(), log.world_from_ego[1:, :3, 0]
    advances = (np.diff(poses[:, :2, 3], axis=0) * forward[:, :2]).sum(axis=1)
    climbs = advances * forward[:, 2] / (1 - forward[:, 2] ** 2)
    poses[:, 2, 3] = np.append(0.0, np.cumsum(climbs))
    return poses


def pose_on_road(log: EgoLog, pose: np.ndarray, near: int) -> tuple[np.ndarray, int]:
    """For a planar pose, `world_from_ego` as in `on_slopes`; and the frame that is nearest."""
    first = max(near - _NEARBY, 0)
    distances = np.hypot(*(log.poses[first : near + _NEARBY, :2] - pose[:2]).T)
    # In a stop many frames are as near as any, and the frame `near` is the one to take.
    candidates = first + np.flatnonzero(distances <= distances.min() + 0.01)
    frame = int(candidates[np.abs(candidates - near).argmin()])
    logged = on_slopes(log)[frame]
    return logged @ matrix_from_pose(to_local(pose, pose_from_matrix(logged))), frame


def _road_heights(
    log: EgoLog, frame: int, world_from_ego: np.ndarray, ranges: np.ndarray, ahead: bool
) -> np.ndarray:
    """Of the road above the ego's plane, `ranges` metres on along the drive, or back along it."""
    poses = on_slopes(log)[frame :: 1 if ahead else -1]
    beyond = poses[-1] @ (REACH if ahead else -REACH, 0.0, 0.0, 1.0)  # the last slope goes on
    points = np.vstack([poses[:, :, 3], beyond]) @ np.linalg.inv(world_from_ego).T
    reached = np.maximum.accumulate(np.hypot(points[:, 0], points[:, 1]))
    reached, rows = np.unique(reached, return_index=True)
    return np.asarray(np.interp(ranges, reached, points[rows, 2]))


def heights_along(log: EgoLog, frame: int, line: np.ndarray) -> np.ndarray:
    """Of the road under a plan [point, 2 or more] that begins near `frame`."""
    ranges = np.hypot(line[:, 0], line[:, 1])
    return _road_heights(log, frame, on_slopes(log)[frame], ranges, ahead=True)


def ground_depths(
    log: EgoLog, frame: int, world_from_ego: np.ndarray, eye: np.ndarray, rays: np.ndarray
) -> np.ndarray:
    """The multiple of each ray [..., 3] from `eye`, in the ego frame, that meets the road.

    The land is taken to be as high, all round, as the road is at the same distance. A ray that
    passes over it ends at the renderer's reach.
    """
    level = np.hypot(rays[..., 0], rays[..., 1]).clip(min=1e-6)
    ranges, forwards = np.empty_like(level), rays[..., 0] >= 0
    for ahead, chosen in ((True, forwards), (False, ~forwards)):
        from_axle = _RANGES + (eye[0] if ahead else -eye[0])
        heights = _road_heights(log, frame, world_from_ego, from_axle, ahead)
        # A crest hides the road behind it. On a plane, 1 / range is linear in the slope.
        slopes = np.maximum.accumulate((heights - eye[2]) / _RANGES)
        ranges[chosen] = 1 / np.interp(rays[chosen, 2] / level[chosen], slopes, 1 / _RANGES)
    return np.asarray(ranges / level)
