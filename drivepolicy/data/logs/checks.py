"""Refuses a track whose units or axes disagree with the motion that it describes."""

import math
from collections.abc import Callable

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.limits import DRIVE_HOURS
from drivepolicy.data.logs.track import Track
from drivepolicy.geometry.poses import wrap_angle

_LONGEST_PERIOD = 1.5  # s
_SLOWEST, _FASTEST = 0.04, 90.0  # m/s, at a drive's briskest
_CHORD = 0.5  # m: long enough to have a direction
_SLIGHTLY_OFF, _FAR_OFF, _STEEP = 0.03, np.radians(5.0), np.radians(30.0)
_YAW_READINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "is in degrees": np.radians,
    "turns clockwise": np.negative,
    "is in degrees, and turns clockwise": lambda yaw: -np.radians(yaw),
    "is a compass bearing": lambda yaw: np.pi / 2 - yaw,
    "is a compass bearing in degrees": lambda yaw: np.pi / 2 - np.radians(yaw),
}
_REMEDY = (
    "give radians, counter-clockwise from the x axis or from east, or no yaw at all. If the poses "
    "are those of a sensor, say how it is mounted, as `pose_origin` in rig.yaml"
)


def milestones(track: Track, noise: float) -> Track:
    """Fixes so far apart that the way between them is driving, and not noise."""
    rows, points, chord = [0], track.positions.tolist(), max(_CHORD, 12 * noise)
    for row, point in enumerate(points):
        if math.dist(point, points[rows[-1]]) > chord:
            rows.append(row)
    return track[np.array(rows)]


def briskness(marks: Track) -> float:
    """The speed that the vehicle exceeds on a quarter of its way."""
    lengths = np.linalg.norm(np.diff(marks.positions, axis=0), axis=1)
    return float(np.quantile(lengths / np.diff(marks.times), 0.75))


def check_times(place: str, track: Track) -> None:
    if track.period > _LONGEST_PERIOD:
        raise InputError(
            f"{place}: its times are {track.period:g} apart, which looks like milliseconds or a "
            "slow logger; give seconds, and at least one pose in each"
        )
    if (hours := np.ptp(track.times) / 3600) > DRIVE_HOURS:
        raise InputError(
            f"{place} spans {hours:.0f} hours, and the limit is {DRIVE_HOURS}; look for a stray "
            "time, or divide it into drives"
        )


def check_motion(place: str, marks: Track) -> None:
    """`marks` are the `milestones` of a vehicle that moves."""
    chords = np.diff(marks.positions, axis=0)
    lengths = np.linalg.norm(chords, axis=1)
    if not _SLOWEST < (speed := briskness(marks)) < _FASTEST:
        raise InputError(
            f"{place}: the vehicle would drive at {speed:.3g} m/s; give seconds and metres"
        )
    if marks.angles is None:
        return
    tilts = np.arccos(np.cos(marks.angles[:, 1:]).prod(axis=1))
    if max(np.median(tilts), np.median(np.arcsin(np.abs(chords[:, 2]) / lengths))) > _STEEP:
        raise InputError(
            f"{place}: z does not point up, as with the poses of a camera; give those of a frame "
            "with x forward and z up, in a world with z up"
        )
    _check_yaws(place, marks.angles[:, 0], np.arctan2(chords[:, 1], chords[:, 0]))


def _check_yaws(place: str, yaws: np.ndarray, courses: np.ndarray) -> None:
    def slips(yaws: np.ndarray) -> np.ndarray:
        return wrap_angle(courses - yaws[:-1] - wrap_angle(np.diff(yaws)) / 2)

    def misfits(yaws: np.ndarray) -> np.ndarray:
        return wrap_angle(2 * slips(yaws)) / 2  # reversing fits too

    given = misfits(yaws)
    others = {words: np.abs(misfits(read(yaws))).mean() for words, read in _YAW_READINGS.items()}
    best = min(others, key=others.__getitem__)
    if np.abs(given).mean() > max(_SLIGHTLY_OFF, 5 * others[best]):
        raise InputError(f"{place}: by the way the vehicle moves, its yaw {best}; {_REMEDY}")
    typical, unsure = np.median(np.abs(given)), 2 * given.std() / math.sqrt(len(given))
    if typical > _STEEP or abs(np.median(given)) > _FAR_OFF + unsure:
        raise InputError(
            f"{place}: its yaw is {np.degrees(typical):.0f} degrees off the way the vehicle moves; "
            f"{_REMEDY}"
        )
    if (np.abs(slips(yaws)) > np.pi / 2).mean() > 0.9:
        raise InputError(
            f"{place}: its yaw points backwards, or the vehicle only reverses; {_REMEDY}"
        )
