"""The frame in which the nuScenes papers score: the lidar's origin, x right and y forward."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drivepolicy.geometry.poses import matrix_from_pose, pose_from_matrix, to_world
from drivepolicy.metrics.paths import DRIVEN_REACH, STEPS, axle_poses, headings, lidar_axes
from drivepolicy.world.scene import KEYFRAME_SPACING, Scene

# Where there is no lidar, the same axes at the rear axle.
_AXES_ONLY = matrix_from_pose(np.array([0.0, 0.0, -np.pi / 2]))


@dataclass(frozen=True)
class LidarFrame:
    """One keyframe's frame, and the next six keyframes as seen from it."""

    scene: Scene
    keyframe: int

    @property
    def ego_from_lidar(self) -> np.ndarray:
        return _AXES_ONLY if self.scene.ego_from_lidar is None else self.scene.ego_from_lidar

    @cached_property
    def world_from_ego(self) -> np.ndarray:
        """[1 + step, 4, 4]: now, then at each of the next six keyframes that exists."""
        frames = self.scene.keyframes.frames[self.keyframe : self.keyframe + STEPS + 1]
        return self.scene.ego.world_from_ego[frames]

    @cached_property
    def world_from_lidar(self) -> np.ndarray:
        return self.world_from_ego @ self.ego_from_lidar

    @cached_property
    def lidar_from_world(self) -> np.ndarray:
        return np.linalg.inv(self.world_from_lidar[0])

    @cached_property
    def times(self) -> np.ndarray:
        """[6]: seconds to the next keyframes, going on nominally past the scene's end."""
        known = self.scene.keyframe_times[self.keyframe : self.keyframe + STEPS + 1]
        beyond = known[-1] + KEYFRAME_SPACING * np.arange(1, STEPS + 2 - len(known))
        return np.append(known[1:], beyond) - known[0]

    def logged_path(self, lowered: float = 0.0) -> np.ndarray:
        """[step, 3]: the path of the point `lowered` metres below the lidar's origin."""
        return (self.lidar_from_world @ self.world_from_lidar[1:] @ [0, 0, -lowered, 1])[:, :3]

    def driven_line(self) -> np.ndarray:
        """[point, 2]: where the lidar goes from now on, and then straight on past the log's end."""
        ego, first = self.scene.ego, self.scene.keyframes.frames[self.keyframe]
        reach = DRIVEN_REACH * self.scene.scale
        last = np.searchsorted(self.scene.stations, self.scene.stations[first] + reach)
        poses, lidar = ego.world_from_ego[first : max(last, first) + 1], self.ego_from_lidar[:, 3]
        points = np.vstack([poses @ lidar, poses[-1] @ (lidar + np.array([reach, 0, 0, 0]))])
        return (points @ self.lidar_from_world.T)[:, :2]

    def path_of(self, poses: np.ndarray) -> np.ndarray:
        """[..., 2]: where the lidar goes if the car takes poses [..., 3] and keeps its tilt."""
        pose = pose_from_matrix(self.world_from_ego[0])
        level_from_lidar = np.linalg.inv(matrix_from_pose(pose)) @ self.world_from_lidar[0]
        future = matrix_from_pose(to_world(poses, pose)) @ level_from_lidar
        return (self.lidar_from_world @ future)[..., :2, 3]

    def path_through(self, points: np.ndarray) -> np.ndarray:
        """The same for the rear axle's points [..., step, 2], with the car facing where it goes."""
        return self.path_of(np.concatenate([points, headings(lidar_axes(points))[..., None]], -1))

    def poses_of(self, path: np.ndarray) -> np.ndarray:
        """[..., step, 3] in the ego frame: `path_through` undone, to a few centimetres."""
        return axle_poses(path, self.ego_from_lidar[0, 3])
