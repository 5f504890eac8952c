"""A plan."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from drivepolicy.base.errors import InputError, NotFiniteError
from drivepolicy.geometry.poses import interpolate_poses

WAYPOINT_TIMES = 0.5 * np.arange(1, 9)


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Where the rear axle should be, in the ego frame of the moment of planning.

    A plan whose first time is later than zero starts from where the car is.

    Args:
        times: [waypoint]: seconds from now, rising.
        poses: [waypoint, 3]: x forward and y left in metres, and yaw to the left in radians.
    """

    times: np.ndarray
    poses: np.ndarray

    def __post_init__(self) -> None:
        times, poses = np.array(self.times, np.float64), np.array(self.poses, np.float64)
        if times.ndim != 1 or poses.shape != (len(times), 3):
            raise InputError(
                f"a trajectory needs times [n] and poses [n, 3], not {times.shape} and "
                f"{poses.shape}"
            )
        if not (np.isfinite(times).all() and np.isfinite(poses).all()):
            raise NotFiniteError("a trajectory must be finite, but this one holds NaN or infinity")
        if len(times) == 0 or times[0] < 0 or times[-1] <= 0 or (times[1:] <= times[:-1]).any():
            raise InputError(f"a trajectory's times must rise from zero or later, not {times}")
        object.__setattr__(self, "times", times)
        object.__setattr__(self, "poses", poses)

    def anchored(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the times and poses, beginning at time zero."""
        if self.times[0] == 0:
            return self.times, self.poses
        return np.append(0.0, self.times), np.vstack([np.zeros(3), self.poses])

    def at(self, times: ArrayLike) -> np.ndarray:
        """Interpolates poses [..., 3] linearly. Past the last waypoint, its step goes on."""
        return interpolate_poses(*self.anchored(), times)
