"""Lane centres, which the map expansion gives as Dubins paths: three arcs or straights each."""

import math
from collections.abc import Sequence

import numpy as np

_SPACING = 1.0  # m, at most
_TURNS = {"L": 1.0, "S": 0.0, "R": -1.0}


def centre_points(paths: Sequence[dict]) -> np.ndarray:
    """[point, 2] along a lane's paths. Both ends of each are there, so joints come twice."""
    return np.concatenate([np.empty((0, 2)), *map(_points_along, paths)])


def _points_along(path: dict) -> np.ndarray:
    lengths = np.array(path["segment_length"], float)
    curvatures = np.array([_TURNS[letter] / path["radius"] for letter in path["shape"]])
    total = sum(path["segment_length"])
    distances = np.linspace(0.0, total, max(math.ceil(total / _SPACING), 1) + 1)
    # [point, piece]: how much of each piece lies behind each point, and how far that turns.
    driven = np.clip(distances[:, None] - (lengths.cumsum() - lengths), 0.0, lengths)
    turned = driven * curvatures
    # An arc's chord has the heading of its middle. With sinc, a straight is no special case.
    x, y, heading = path["start_pose"]
    chords = driven * np.sinc(turned / (2 * np.pi))
    headings = heading + turned.cumsum(axis=1) - turned / 2
    east, north = chords * np.cos(headings), chords * np.sin(headings)
    return np.column_stack([x + east.sum(axis=1), y + north.sum(axis=1)])
