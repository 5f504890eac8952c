"""Positions as a sensor gave them: at any rate, with noise, gaps and jumps, and perhaps no yaw."""

from dataclasses import dataclass, replace

import numpy as np
import pymap3d
from scipy.spatial.transform import Rotation

from drivepolicy.base.errors import InputError
from drivepolicy.data.drafts import Gaps
from drivepolicy.geometry.poses import matrix_from_parts


@dataclass(frozen=True)
class Track:
    times: np.ndarray  # [fix]: seconds, rising
    positions: np.ndarray  # [fix, 3]: metres, with z up
    angles: np.ndarray | None  # [fix, 3]: yaw, pitch and roll; None where there are only positions

    def __getitem__(self, rows: slice | np.ndarray) -> "Track":
        angles = None if self.angles is None else self.angles[rows]
        return Track(self.times[rows], self.positions[rows], angles)

    @property
    def period(self) -> float:
        return float(np.median(np.diff(self.times)))

    def matrices(self) -> np.ndarray:
        """[fix, 4, 4]: from the tracked frame to the world."""
        return matrix_from_parts(
            Rotation.from_euler("ZYX", self.angles).as_matrix(), self.positions
        )


def track_of_matrices(times: np.ndarray, matrices: np.ndarray) -> Track:
    rotations = matrices[:, :3, :3]
    yaws = np.arctan2(rotations[:, 1, 0], rotations[:, 0, 0])
    pitches = -np.arcsin(rotations[:, 2, 0].clip(-1.0, 1.0))
    rolls = np.arctan2(rotations[:, 2, 1], rotations[:, 2, 2])
    return Track(times, matrices[:, :3, 3], np.column_stack([yaws, pitches, rolls]))


def matrices_of_quaternions(rows: np.ndarray) -> np.ndarray:
    """[row, 4, 4] from rows of x, y, z, qx, qy, qz, qw: the order of both ROS and TUM."""
    return matrix_from_parts(Rotation.from_quat(rows[:, 3:].copy()).as_matrix(), rows[:, :3])


def track_of_rows(rows: np.ndarray) -> Track:
    """From rows of a time and then as for `matrices_of_quaternions`, in any order."""
    return in_order(track_of_matrices(rows[:, 0], matrices_of_quaternions(rows[:, 1:])))


def level_track(times: np.ndarray, x: np.ndarray, y: np.ndarray, yaws: np.ndarray | None) -> Track:
    zeros = np.zeros(len(times))
    angles = None if yaws is None else np.column_stack([yaws, zeros, zeros])
    return Track(times, np.column_stack([x, y, zeros]), angles)


def in_order(track: Track) -> Track:
    """With rising times. Of fixes that share one, the first counts."""
    return track[np.unique(track.times, return_index=True)[1]]


def from_geodetic(place: str, track: Track, gaps: Gaps) -> Track:
    """From x and y as longitude and latitude, to metres east and north of the first fix."""
    if (beyond := (np.abs(track.positions[:, :2]) > (360, 90)).any(axis=1)).any():
        longitude, latitude, _ = track.positions[beyond][0]
        raise InputError(
            f"{place} has the latitude {latitude:g} and longitude {longitude:g}; give degrees, "
            "with decimals in place of minutes"
        )
    if not (fixed := track.positions[:, :2].any(axis=1)).all():
        gaps["latitude and longitude zero, so no fix: left out"].append(f"{sum(~fixed)} in {place}")
    if not fixed.any():
        return track[fixed]
    track = track[fixed]
    longitudes, latitudes, heights = track.positions.T
    east, north, _ = pymap3d.geodetic2enu(latitudes, longitudes, 0, latitudes[0], longitudes[0], 0)
    angles = track.angles
    if angles is not None:
        # Meridians converge, so east at a far fix is not the x axis.
        sines = np.sin(np.radians(longitudes - longitudes[0])) * np.sin(np.radians(latitudes))
        angles = angles + np.outer(np.arcsin(sines), [1.0, 0.0, 0.0])
    return Track(track.times, np.column_stack([east, north, heights]), angles)


def at_rear_axle(track: Track, ego_from_tracked: np.ndarray) -> Track:
    """For a track with angles, of a frame that is fixed elsewhere on the vehicle."""
    if np.array_equal(ego_from_tracked, np.eye(4)):
        return track
    moved = track_of_matrices(track.times, track.matrices() @ np.linalg.inv(ego_from_tracked))
    # Where they can, the angles stay unwrapped, so that a yaw in degrees can still be told as such.
    turned = not np.array_equal(ego_from_tracked[:3, :3], np.eye(3))
    return moved if turned else replace(moved, angles=track.angles)


def from_first_fix(track: Track) -> Track:
    """With times that count from the first fix, to the microsecond."""
    return in_order(replace(track, times=(track.times - track.times[0]).round(6)))
