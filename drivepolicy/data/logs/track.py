"""Positions as a sensor gave them: at any rate, with noise, gaps and jumps, and perhaps no yaw."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pymap3d
from scipy.spatial.transform import Rotation

from drivepolicy.base.errors import InputError
from drivepolicy.data.drafts import Gaps
from drivepolicy.geometry.poses import matrix_from_parts

_GAP = 0.75  # s without a fix, or two and a half periods: nobody knows where the vehicle was
_JUMP = 1.0  # m from where a fix was due, beyond what noise and the hardest braking explain
_HARDEST_BRAKING = 12.0  # m/s²
_HELD = 1.5  # s at most that a logger repeats one fix
_LEAP = 2.0  # m/s, which no standing vehicle reaches in one step
_MEDIAN_RADIUS = 1.177  # of a round Gaussian in the plane, in standard deviations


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
        return track  # untouched, so that a yaw in degrees can still be told as such
    return track_of_matrices(track.times, track.matrices() @ np.linalg.inv(ego_from_tracked))


def from_first_fix(track: Track) -> Track:
    """With times that count from the first fix, to the microsecond."""
    return in_order(replace(track, times=(track.times - track.times[0]).round(6)))


def without_held_fixes(track: Track) -> Track:
    """A logger that is faster than its GPS repeats each position until the next one comes."""
    times, steps = track.times, np.hypot(*np.diff(track.positions[:, :2], axis=0).T)
    kept, firsts = np.ones(len(times), bool), np.flatnonzero(np.append(1.0, steps))
    for first, following in pairwise(firsts.tolist()):
        if following > first + 1 and times[following] - times[first] <= _HELD:
            period = times[following] - times[following - 1]
            kept[first + 1 : following] = steps[following - 1] < _LEAP * period
    if len(firsts) > 2 and not kept[firsts[-1] - 1]:
        kept[firsts[-1] + 1 :] = False
    return track[kept]


def position_noise(track: Track) -> float:
    """The standard deviation on each axis, from how far four fixes in a row miss a parabola."""
    rows = np.arange(max(len(track.times) - 3, 0))[:, None] + np.arange(4)
    times, points = track.times[rows], track.positions[rows, :2]
    # The weights of a third divided difference, scaled to leave white noise as large as it is.
    weights = 1 / (times[:, :, None] - times[:, None] + np.eye(4)).prod(axis=2)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    misses = np.hypot(*np.einsum("nk,nkd->dn", weights, points - points[:, :1]))
    misses = misses[
        np.ptp(points, axis=1).any(axis=1)
    ]  # at rest, many receivers repeat one position
    return float(np.median(misses)) / _MEDIAN_RADIUS if len(misses) else 0.0


def breaks_in(track: Track, noise: float) -> np.ndarray:
    """The rows that come after a gap or a jump."""
    spans = np.diff(track.times)
    velocities = np.diff(track.positions[:, :2], axis=0) / spans[:, None]
    misses = np.hypot(*np.diff(velocities, axis=0).T) * spans[1:]
    by_braking = _HARDEST_BRAKING / 2 * spans[1:] * (spans[1:] + spans[:-1])
    by_noise = 8 * noise * (1 + spans[1:] / spans[:-1])
    gaps = spans > max(_GAP, 2.5 * track.period)
    jumps = np.append(False, (misses > _JUMP + by_braking + by_noise) & ~gaps[:-1])
    return np.flatnonzero(gaps | jumps) + 1
