"""From a track to the stretches in which the vehicle drives forwards or waits, as sound poses."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from drivepolicy.data.logs.poses import Poses
from drivepolicy.data.logs.smoothing import estimate
from drivepolicy.data.logs.track import Track, level_track, track_of_matrices
from drivepolicy.geometry.poses import direction, wrap_angle

_NOISY, _SLOW_RATE = 0.03, 0.25  # m of noise, and s between fixes: past either, poses are smoothed
_WALKING = 0.5  # m/s: below it, the direction of travel and a yaw made from it mean little
_BRISK = 2.0  # m/s
_LEAST_MOVE = 0.3  # m
_SLIP = np.radians(30.0)  # between yaw and the direction of travel, at most
_STEADY = np.radians(3.0)  # that a yaw may wander in a stop
_PIVOT, _CUSP = np.radians(20.0), np.radians(120.0)  # of heading, across a stop
_TIGHTEST_RADIUS = 0.5  # m, of a model car
_LONGEST_REVERSE = 150.0  # m


@dataclass(frozen=True)
class Motion:
    """An unbroken track and its velocities, smoothed if need be."""

    track: Track
    velocities: np.ndarray  # [fix, 2]
    filtered: np.ndarray | None  # as in `Poses`
    noise: float  # m

    def __getitem__(self, rows: slice) -> "Motion":
        filtered = None if self.filtered is None else self.filtered[rows]
        return Motion(self.track[rows], self.velocities[rows], filtered, self.noise)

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
        return np.abs(wrap_angle(self.courses - self.yaws))

    @cached_property
    def moving(self) -> np.ndarray:
        """Whether the vehicle clearly goes somewhere. A slow robot has its own idea of that."""
        slowest = max(min(_WALKING, self.speeds.max() / 5), _noise_speed(self.noise))
        return self.far_enough(self.speeds > slowest)

    @property
    def on_course(self) -> np.ndarray:
        """Whether its yaw can be believed, because it is seen to go that way."""
        return self.moving & (self.slips < _SLIP)

    def far_enough(self, chosen: np.ndarray) -> np.ndarray:
        """`chosen`, without the runs of it that are too short to be more than noise."""
        kept = chosen.copy()
        for run in runs(chosen):
            extent = np.hypot(*np.ptp(self.track.positions[run, :2], axis=0))
            kept[run] = extent > max(_LEAST_MOVE, 6 * self.noise)
        return kept


def runs(chosen: np.ndarray) -> list[slice]:
    """The stretches in which `chosen` is true."""
    return [run for (run,) in ndimage.find_objects(ndimage.label(chosen)[0])]


def motion_of(track: Track, noise: float) -> Motion | None:
    """For a track without gaps or jumps. None if it is too short to tell a speed."""
    if len(track.times) < 2:
        return None
    if track.angles is None or noise > _NOISY or track.period > _SLOW_RATE:
        return _smoothed(track, noise)
    ends = (track.times + np.array([[-0.1], [0.1]])).clip(track.times[0], track.times[-1])
    steps = [np.diff(np.interp(ends, track.times, x), axis=0)[0] for x in track.positions.T[:2]]
    return Motion(track, (steps / (ends[1] - ends[0])).T, None, noise)


def _smoothed(track: Track, noise: float) -> Motion | None:
    times, smoothed, filtered, ages = estimate(track.times, track.positions, noise)
    if len(times) < 2:
        return None
    angles = None
    if track.angles is not None:
        matrices = Poses(track.times, track.matrices()).at(times)
        angles = track_of_matrices(times, matrices).angles
    positions, velocities = smoothed[:, 0], smoothed[:, 1, :2]
    known = _filtered_motion(filtered[:, 1, :2], filtered[:, 2, :2], ages, noise)
    motion = Motion(Track(times, positions, angles), velocities, known, noise)

    # The fixes of a standing vehicle wander, and its targets must not.
    rolling = motion.far_enough(motion.speeds > _noise_speed(noise)) | (noise <= _NOISY)
    wandered = np.cumsum(np.diff(positions, axis=0, prepend=positions[:1]) * ~rolling[:, None], 0)
    still = Track(times, positions - wandered, angles)
    return Motion(still, velocities * rolling[:, None], known, noise)


def _noise_speed(noise: float) -> float:
    """m/s that noise alone may seem to move at, once it is smoothed."""
    return min(max(4 * noise, 0.02), 1.0)


def _filtered_motion(
    velocities: np.ndarray, accelerations: np.ndarray, ages: np.ndarray, noise: float
) -> np.ndarray:
    """[time, 3]: speed, acceleration and yaw rate, all zero where the motion may be noise."""
    speeds = np.hypot(*velocities.T)
    (vx, vy), (ax, ay), divisor = velocities.T, accelerations.T, speeds.clip(min=_WALKING)
    gains, yaw_rates = (vx * ax + vy * ay) / divisor, (vx * ay - vy * ax) / divisor**2
    columns = [speeds := speeds + gains * ages, gains, yaw_rates]
    return np.column_stack(columns) * (speeds > _noise_speed(noise))[:, None]


def unusable_rows(motion: Motion) -> dict[str, np.ndarray]:
    """For each way of not driving forwards, whether the vehicle does that at each fix."""
    backwards = motion.speeds * np.cos(motion.slips) < -0.02
    reversing = motion.far_enough(motion.moving & (motion.slips > np.pi - _SLIP))
    reversing = ndimage.binary_propagation(reversing, mask=backwards | reversing)
    pivoting, cusps = _turns_in_stops(motion)
    return {
        "reversing": reversing | _shorter_legs(motion, cusps),
        "turning on the spot": pivoting,
        "yaw that disagrees with the motion": (
            motion.moving & ~motion.on_course & ~reversing & (motion.speeds > _BRISK)
        ),
    }


def _turns_in_stops(motion: Motion) -> tuple[np.ndarray, list[slice]]:
    """The rows of stops that the vehicle leaves in another direction, and the cusps among them.

    At a cusp the yaw flips at once: it is the direction of travel, and the vehicle changed gear.
    """
    rows, yaws = np.flatnonzero(motion.on_course), motion.yaws
    turns = np.abs(wrap_angle(np.diff(yaws[rows])))
    allowed = _PIVOT + np.diff(motion.distances[rows]) / _TIGHTEST_RADIUS
    pivoting, cusps = np.zeros(len(yaws), bool), []
    for i in np.flatnonzero(turns > np.minimum(allowed, _CUSP)):
        stop = slice(rows[i], rows[i + 1] + 1)
        flips = np.abs(wrap_angle(np.diff(yaws[stop]))).max() > _CUSP / 2
        if turns[i] > _CUSP and (flips or motion.track.angles is None):
            cusps.append(stop)
        else:
            pivoting[stop] = True
    return pivoting, cusps


def _shorter_legs(motion: Motion, cusps: list[slice]) -> np.ndarray:
    """The cusps, and the short legs that meet a longer one there. Those were driven in reverse."""
    rows = np.zeros(len(motion.speeds), bool)
    ends = [0, *(cusp.start for cusp in cusps), len(rows) - 1]
    lengths = np.diff(motion.distances[ends])
    for i, cusp in enumerate(cusps):
        rows[cusp], shorter = True, i + int(lengths[i + 1] < lengths[i])
        rows[ends[shorter] : ends[shorter + 1] + 1] |= lengths[shorter] < _LONGEST_REVERSE
    return rows


def forward_poses(motion: Motion, usable: np.ndarray, antenna: np.ndarray) -> Iterator[Poses]:
    """For each run of `usable`. A track without angles is of the point `antenna` [3] on the ego."""
    for run in runs(usable):
        if not (on_course := motion.on_course[run]).any() or run.stop - run.start < 2:
            continue
        part = motion[run]
        track, distances = part.track, part.distances
        known = distances[on_course], np.unwrap(part.yaws[on_course])
        if track.angles is None:
            # A point ahead of the axle moves, to first order, as the vehicle will face once there.
            yaws = np.interp(distances - antenna[0], *known)
            offsets = antenna[0] * direction(yaws) + antenna[1] * direction(yaws + np.pi / 2)
            x, y = (track.positions[:, :2] - offsets).T
            track = level_track(track.times, x, y, yaws)
        else:
            track = _with_steady_yaw(track, runs(~on_course), np.interp(distances, *known))
        yield Poses(track.times, track.matrices(), part.filtered)


def _with_steady_yaw(track: Track, stops: list[slice], steady: np.ndarray) -> Track:
    """A yaw that is the GPS course is zero, or noise, while the vehicle stands."""
    assert track.angles is not None
    angles = track.angles.copy()
    for stop in stops:
        if np.abs(wrap_angle(angles[stop, 0] - steady[stop])).max() > _STEADY:
            angles[stop, 0] = steady[stop]
    return Track(track.times, track.positions, angles)
