"""How a track moves: its velocities, smoothed if need be, and where it stands."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from drivepolicy.data.logs.poses import Poses
from drivepolicy.data.logs.smoothing import Estimates, estimate
from drivepolicy.data.logs.track import Track, track_of_matrices
from drivepolicy.geometry.poses import wrap_angle

_NOISY, _SLOW_RATE = 0.03, 0.25  # m of noise, and s between fixes: past either, poses are smoothed
_CREEPING, _WALKING = 0.05, 0.5  # m/s
_STOP = 4.0  # s for which a vehicle must get nowhere, for its fixes to count as wandering
_DRIFT = 2.0  # m that a receiver may drift in a stop, so smoothly that it shows no noise
_LEAST_MOVE = 0.3  # m


@dataclass(frozen=True)
class Motion:
    """An unbroken track. Its velocities are zero where it stands."""

    track: Track
    velocities: np.ndarray  # [fix, 2]
    filtered: np.ndarray | None  # as in `Poses`
    noise: float  # m
    period: float  # s between the fixes that it was made from

    def __getitem__(self, rows: slice) -> "Motion":
        filtered = None if self.filtered is None else self.filtered[rows]
        track, velocities = self.track[rows], self.velocities[rows]
        return replace(self, track=track, velocities=velocities, filtered=filtered)

    @cached_property
    def speeds(self) -> np.ndarray:
        return np.hypot(*self.velocities.T)

    @cached_property
    def distances(self) -> np.ndarray:
        """Metres driven. They creep up in a stop too, so that they can be interpolated over."""
        return np.cumsum((self.speeds + 1e-6) * np.diff(self.track.times, prepend=0.0))

    @cached_property
    def courses(self) -> np.ndarray:
        return np.arctan2(self.velocities[:, 1], self.velocities[:, 0])

    @property
    def yaws(self) -> np.ndarray:
        return self.courses if self.track.angles is None else self.track.angles[:, 0]

    @cached_property
    def slips(self) -> np.ndarray:
        """Between the yaw and the direction of travel."""
        return np.abs(wrap_angle(self.courses - self.yaws))

    @cached_property
    def moving(self) -> np.ndarray:
        """Whether it goes fast and far enough for its course to mean something."""
        noise_speed = self.noise * (10 if self.filtered is None else 1)  # m/s
        if self.track.angles is None:  # the course becomes its yaw, so that takes more
            noise_speed = max(noise_speed, min(12 * self.noise, self.speeds.max() / 4, 1.0))
        return self.far_enough(self.speeds > max(_CREEPING, noise_speed))

    def far_enough(self, chosen: np.ndarray, least: float = _LEAST_MOVE) -> np.ndarray:
        """`chosen`, without the runs of it that are too short to be more than noise."""
        kept = chosen.copy()
        for run in runs(chosen):
            extent = np.hypot(*np.ptp(self.track.positions[run, :2], axis=0))
            kept[run] = extent > max(least, 6 * self.noise)
        return kept


def runs(chosen: np.ndarray) -> list[slice]:
    """The stretches in which `chosen` is true."""
    return [run for (run,) in ndimage.find_objects(ndimage.label(chosen)[0])]


def motion_of(track: Track, noise: float, briskness: float) -> Motion | None:
    """For a track without gaps or jumps. None if it is too short to tell a speed."""
    if len(track.times) < 2:
        return None
    if track.angles is not None and noise <= _NOISY and track.period <= _SLOW_RATE:
        ends = (track.times + np.array([[-0.1], [0.1]])).clip(track.times[0], track.times[-1])
        steps = [np.diff(np.interp(ends, track.times, x), axis=0)[0] for x in track.positions.T[:2]]
        motion = Motion(track, (steps / (ends[1] - ends[0])).T, None, noise, track.period)
        return replace(motion, velocities=motion.velocities * ~_standing(motion)[:, None])

    estimates = estimate(track.times, track.positions, noise, briskness)
    if len(times := estimates.times) < 2:
        return None
    angles = None
    if track.angles is not None:
        angles = track_of_matrices(times, Poses(track.times, track.matrices()).at(times)).angles
    positions, velocities = estimates.smoothed[:, 0], estimates.smoothed[:, 1, :2]
    filtered = _filtered_motion(estimates, noise)
    motion = Motion(Track(times, positions, angles), velocities, filtered, noise, track.period)

    # The fixes of a standing vehicle wander, and its targets must not.
    standing = _standing(motion)[:, None]
    wandered = np.cumsum(np.diff(positions, axis=0, prepend=positions[:1]) * standing, axis=0)
    still = Track(times, positions - wandered, angles)
    return replace(motion, track=still, velocities=velocities * ~standing)


def _standing(motion: Motion) -> np.ndarray:
    """By how far it gets in several seconds, since noise can be faster than a crawl."""
    track, noise = motion.track, motion.noise
    # Noise that drifts goes further than it seems to from one fix to the next.
    reach = max(0.1, 4 * noise, min(12 * noise, 1.0))
    size = 2 * round(_STOP / track.period / 2) + 1
    points = track.positions[:, :2]
    highest, lowest = (
        f(points, size, axis=0) for f in (ndimage.maximum_filter1d, ndimage.minimum_filter1d)
    )
    standing = ndimage.maximum_filter1d(np.hypot(*(highest - lowest).T) < reach, size)
    # That takes in the last of the braking and the first of the pulling away.
    standing &= ~ndimage.binary_propagation(~standing, mask=~standing | (motion.speeds > reach / 3))
    if track.angles is None:  # then drift would turn the vehicle too
        slow = motion.speeds < min(_WALKING, motion.speeds.max() / 5)
        for run in runs(slow & ~motion.far_enough(slow, _DRIFT)):
            standing[run] |= np.ptp(track.times[run]) > _STOP
    return np.asarray(standing)


def _filtered_motion(estimates: Estimates, noise: float) -> np.ndarray:
    """[time, 3]: speed, acceleration and yaw rate, all zero where the motion may be noise."""
    (vx, vy), (ax, ay) = estimates.filtered[:, 1:, :2].transpose(1, 2, 0)
    speeds = np.hypot(vx, vy)
    divisor = speeds.clip(min=_WALKING)
    gains, yaw_rates = (vx * ax + vy * ay) / divisor, (vx * ay - vy * ax) / divisor**2
    speeds += gains * estimates.ages
    moves = speeds > max(_CREEPING, min(noise, _WALKING))
    return np.column_stack([speeds, gains, yaw_rates]) * moves[:, None]
