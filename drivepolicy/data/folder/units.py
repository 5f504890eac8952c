"""Checks the units of poses against the motion that they describe."""

import math
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.poses import wrap_angle

_SLOWEST_RATE = 1.5  # s between poses
_SLOWEST, _FASTEST = 0.04, 90.0  # m/s, at a drive's briskest
_CHORD = 0.5  # m: long enough to have a direction
_HELD = 1.5  # s at most that a logger repeats one fix
_LEAP = 2.0  # m/s, which no standing car reaches in one step
_SLIGHTLY_OFF, _FAR_OFF = 0.03, 0.5  # rad
_YAW_READINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "is in degrees": np.radians,
    "turns clockwise": np.negative,
    "is in degrees, and turns clockwise": lambda yaw: -np.radians(yaw),
    "is a compass bearing": lambda yaw: np.pi / 2 - yaw,
    "is a compass bearing in degrees": lambda yaw: np.pi / 2 - np.radians(yaw),
    "is a quarter turn off": lambda yaw: yaw + np.pi / 2,
}


def without_held_fixes(rows: np.ndarray) -> np.ndarray:
    """A logger that is faster than its GPS repeats each position until the next one comes."""
    steps = np.hypot(*np.diff(rows[:, 1:3], axis=0).T)
    kept, firsts = np.ones(len(rows), bool), np.flatnonzero(np.append(1.0, steps))
    for first, following in pairwise(firsts.tolist()):
        if following > first + 1 and rows[following, 0] - rows[first, 0] <= _HELD:
            period = rows[following, 0] - rows[following - 1, 0]
            kept[first + 1 : following] = steps[following - 1] < _LEAP * period
    if len(firsts) > 2 and not kept[firsts[-1] - 1]:
        kept[firsts[-1] + 1 :] = False
    return rows[kept]


def milestones(rows: np.ndarray) -> list[int]:
    """Rows so far apart that the way between them is driving, and not noise."""
    if len(rows) < 3:
        return []
    noise = np.median(np.hypot(*np.diff(rows[:, 1:3], 2, axis=0).T))
    ends, places, chord = [0], rows[:, 1:3].tolist(), max(_CHORD, 4 * float(noise))
    for i, place in enumerate(places):
        if math.dist(place, places[ends[-1]]) > chord:
            ends.append(i)
    return ends


def check_units(path: Path, rows: np.ndarray) -> None:
    """For rows of time, x, y and yaw, of a car that moves."""
    times, points, yaws = rows[:, 0], rows[:, 1:3], rows[:, 3]
    if (period := float(np.median(np.diff(times)))) > _SLOWEST_RATE:
        raise InputError(
            f"{path}: its times are {period:g} apart, which looks like milliseconds or a finer "
            "unit; give seconds, and at least one pose in each"
        )
    chords = np.diff(points[ends := milestones(rows)], axis=0)
    speed = float(np.quantile(np.hypot(*chords.T) / np.diff(times[ends]), 0.75))
    if not _SLOWEST < speed < _FASTEST:
        raise InputError(
            f"{path}: the car would drive at {speed:.3g} m/s; give times in seconds, and x and y "
            "in metres"
        )

    def off_course(yaws: np.ndarray) -> np.ndarray:
        middles = yaws[:-1] + wrap_angle(np.diff(yaws)) / 2
        return np.abs(wrap_angle(np.arctan2(chords[:, 1], chords[:, 0]) - middles))

    def misfits(yaws: np.ndarray) -> np.ndarray:
        return np.pi / 2 - np.abs(off_course(yaws) - np.pi / 2)  # reversing fits too

    as_given = misfits(yaws[ends])
    others = {words: misfits(read(yaws[ends])).mean() for words, read in _YAW_READINGS.items()}
    best = min(others, key=others.__getitem__)
    remedy = "give radians, counter-clockwise from the x axis"
    if as_given.mean() > max(_SLIGHTLY_OFF, 5 * others[best]):
        raise InputError(f"{path}: by the way the car moves, its yaw {best}; {remedy}")
    if (typical := np.median(as_given)) > _FAR_OFF:
        raise InputError(
            f"{path}: its yaw is {np.degrees(typical):.0f} degrees off the way the car moves; "
            f"{remedy}"
        )
    if (off_course(yaws[ends]) > np.pi / 2).mean() > 0.9:
        raise InputError(
            f"{path}: its yaw points backwards; {remedy}. If the car really only reverses, leave "
            "this drive out: planners here drive forwards"
        )
