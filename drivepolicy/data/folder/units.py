"""Checks the units of poses against the motion that they describe."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.poses import wrap_angle

_SLOWEST_RATE = 1.5  # s between poses
_SLOWEST, _FASTEST = 0.1, 90.0  # m/s, at a drive's briskest
_CHORD = 0.5  # m: long enough to have a direction
_SLIGHTLY_OFF, _FAR_OFF = 0.03, 0.5  # rad
_YAW_READINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "is in degrees": np.radians,
    "turns clockwise": np.negative,
    "is in degrees, and turns clockwise": lambda yaw: -np.radians(yaw),
    "is a compass bearing": lambda yaw: np.pi / 2 - yaw,
    "is a compass bearing in degrees": lambda yaw: np.pi / 2 - np.radians(yaw),
    "points backwards": lambda yaw: yaw + np.pi,
    "is a quarter turn too far left": lambda yaw: yaw - np.pi / 2,
    "is a quarter turn too far right": lambda yaw: yaw + np.pi / 2,
}


def check_units(path: Path, rows: np.ndarray) -> None:
    """For rows of time, x, y and yaw, of a car that moves."""
    times, points, yaws = rows[:, 0], rows[:, 1:3], rows[:, 3]
    if (period := float(np.median(np.diff(times)))) > _SLOWEST_RATE:
        raise InputError(
            f"{path}: its times are {period:g} apart, which looks like milliseconds or a finer "
            "unit; give seconds, and at least one pose in each"
        )
    ends = [0]
    for i, (x, y) in enumerate(places := points.tolist()):
        if abs(x - places[ends[-1]][0]) + abs(y - places[ends[-1]][1]) > _CHORD:
            ends.append(i)
    chords = np.diff(points[ends], axis=0)
    speed = float(np.quantile(np.hypot(*chords.T) / np.diff(times[ends]), 0.75))
    if not _SLOWEST < speed < _FASTEST:
        raise InputError(
            f"{path}: the car would drive at {speed:.3g} m/s; give times in seconds, and x and y "
            "in metres"
        )

    def misfits(yaws: np.ndarray) -> np.ndarray:
        middles = yaws[:-1] + wrap_angle(np.diff(yaws)) / 2
        return np.abs(wrap_angle(np.arctan2(chords[:, 1], chords[:, 0]) - middles))

    as_given = misfits(yaws[ends])
    others = {words: misfits(read(yaws[ends])).mean() for words, read in _YAW_READINGS.items()}
    best = min(others, key=others.__getitem__)
    remedy = "give radians, counter-clockwise from the x axis"
    if as_given.mean() > max(_SLIGHTLY_OFF, 3 * others[best]):
        raise InputError(f"{path}: by the way the car moves, its yaw {best}; {remedy}")
    if (typical := np.median(as_given)) > _FAR_OFF:
        raise InputError(
            f"{path}: its yaw is {np.degrees(typical):.0f} degrees off the way the car moves; "
            f"{remedy}"
        )
