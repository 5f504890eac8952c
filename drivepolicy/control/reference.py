"""A plan fixed in the world, and read as a path with a timetable along it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from drivepolicy.geometry.polyline import Polyline
from drivepolicy.geometry.poses import interpolate_poses, to_world
from drivepolicy.world.trajectory import Trajectory

_MIN_STEP = 0.5  # m: over less, the direction of a learned plan is mostly noise


@dataclass(frozen=True, eq=False)
class Reference:
    times: np.ndarray  # [waypoint]: on the episode's clock
    poses: np.ndarray  # [waypoint, 3]: in the world
    scale: float = 1.0  # the vehicle's

    @staticmethod
    def of(plan: Trajectory, time: float, pose: np.ndarray, scale: float = 1.0) -> "Reference":
        times, poses = plan.anchored()
        return Reference(time + times, to_world(poses, pose), scale)

    def poses_at(self, times: ArrayLike) -> np.ndarray:
        return interpolate_poses(self.times, self.poses, times)

    @cached_property
    def course(self) -> tuple[Polyline, np.ndarray]:
        """The path, and each waypoint's station on it. Jitter and reversing count as standing."""
        x, y, yaw = self.poses[0].tolist()
        cos, sin, length = math.cos(yaw), math.sin(yaw), 0.0
        points, stations = [(x, y)], [0.0]
        for next_x, next_y in self.poses[1:, :2].tolist():
            dx, dy = next_x - x, next_y - y
            forward, step = dx * cos + dy * sin, math.hypot(dx, dy)
            if forward > 0 and step >= _MIN_STEP * self.scale:
                x, y, cos, sin = next_x, next_y, dx / step, dy / step
                length, forward = length + step, 0.0
                points.append((x, y))
            stations.append(max(length + forward, stations[-1]))
        if len(points) == 1:
            points.append((x + cos, y + sin))
        return Polyline(points), np.array(stations)
