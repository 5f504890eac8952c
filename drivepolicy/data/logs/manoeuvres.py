"""Tells forward driving and waiting from all else, and gives it a yaw that can be believed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from drivepolicy.data.logs.motion import Motion, runs
from drivepolicy.data.logs.poses import Poses
from drivepolicy.data.logs.track import level_track
from drivepolicy.geometry.poses import direction, wrap_angle

_SLIP = np.radians(30.0)  # between yaw and the direction of travel, at most
_STEADY, _PIVOT, _CUSP = np.radians([3.0, 20.0, 120.0])  # of heading, in a stop
_FASTEST_TURN = 3.0  # rad/s
_TIGHTEST_RADIUS = 0.5  # m, of a model car
_SLOW = 2.0  # m/s, below which a receiver may give no course
_LONGEST_REVERSE = 25.0  # m


def with_steady_yaw(motion: Motion) -> Motion:
    """A yaw that is the GPS course is zero, or noise, while the vehicle stands. It is held."""
    on_course = motion.moving & (motion.slips < _SLIP)
    if motion.track.angles is None or not on_course.any():
        return motion
    angles, distances = motion.track.angles.copy(), motion.distances
    steady = np.interp(distances, distances[on_course], np.unwrap(motion.yaws[on_course]))
    for run in runs(~on_course):
        around = _with_neighbours(run)
        wander = np.abs(wrap_angle(motion.yaws[run] - steady[run])).max()
        jitters = _STEADY < wander < _PIVOT and not motion.moving[run].any()
        leaps = _leaps(motion, around) and motion.speeds[run].max() < _SLOW
        if (jitters or leaps) and np.ptp(steady[around]) < _drivable_turn(motion, around):
            angles[run, 0] = steady[run]
    return replace(motion, track=replace(motion.track, angles=angles))


def _with_neighbours(run: slice) -> slice:
    return slice(max(run.start - 1, 0), run.stop + 1)


def _leaps(motion: Motion, rows: slice) -> bool:
    """Whether the yaw changes from one fix to the next as no vehicle can turn."""
    rates = np.abs(wrap_angle(np.diff(motion.yaws[rows]))) / np.diff(motion.track.times[rows])
    return bool(rates.max(initial=0.0) > min(_FASTEST_TURN, _SLIP / motion.period))


def _drivable_turn(motion: Motion, rows: slice) -> float:
    """The most that steering could turn it within `rows`. A noisy course adds to that."""
    unsure = _PIVOT * (1 if motion.track.angles is not None else 3)
    return float(min(unsure + np.ptp(motion.distances[rows]) / _TIGHTEST_RADIUS, _CUSP))


def unusable_rows(motion: Motion) -> dict[str, np.ndarray]:
    """For each way of not driving forwards, whether the vehicle does that at each fix."""
    backwards = (motion.speeds > 0) & (motion.slips > np.pi / 2)
    reversing = motion.far_enough(motion.moving & (motion.slips > np.pi - _SLIP))
    reversing = ndimage.binary_propagation(reversing, mask=backwards)
    pivoting, cusps = _turns_without_driving(motion)
    sliding = motion.far_enough(motion.moving & (motion.slips > _SLIP) & ~reversing)
    return {
        "reversing": reversing | _shorter_legs(motion, cusps),
        "turning on the spot": pivoting & ~sliding,
        "yaw that disagrees with the motion": sliding,
    }


def _turns_without_driving(motion: Motion) -> tuple[np.ndarray, list[slice]]:
    """The rows of the stops in which the vehicle turns, and apart from those, the cusps.

    At a cusp the yaw flips at once: it is the direction of travel, and the vehicle changed gear.
    """
    pivoting, cusps, measured = (
        np.zeros(len(motion.speeds), bool),
        [],
        motion.track.angles is not None,
    )
    # A change of gear can be too quick for any fix to show a stop.
    flips = np.append(np.abs(wrap_angle(np.diff(motion.courses))) > _CUSP, False)
    for run in runs(~motion.moving | flips):
        around = _with_neighbours(run)
        yaws = motion.yaws[around]
        ends = yaws[motion.moving[around]]
        across = abs(wrap_angle(ends[-1] - ends[0])) if len(ends) else 0.0
        if across > _CUSP and (not measured or _leaps(motion, around)):
            cusps.append(run)
        else:
            turn = np.ptp(np.unwrap(yaws)) if measured else across
            pivoting[run] = turn > _drivable_turn(motion, around)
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
        if not (moving := motion.moving[run]).any() or run.stop - run.start < 2:
            continue
        part = motion[run]
        if (track := part.track).angles is None:
            # A point ahead of the axle moves, to first order, as the vehicle will face once there.
            known = part.distances[moving], np.unwrap(part.courses[moving])
            yaws = np.interp(part.distances - antenna[0], *known)
            offsets = antenna[0] * direction(yaws) + antenna[1] * direction(yaws + np.pi / 2)
            x, y = (track.positions[:, :2] - offsets).T
            track = level_track(track.times, x, y, yaws)
        yield Poses(track.times, track.matrices(), part.filtered)
