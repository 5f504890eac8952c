"""The papers' tests of whether the car touches an obstacle, quirks included.

Each takes the car's points [path, step, 2], how far it is turned at them [path, step], obstacles
[box, 5] and the step of each [box]. It gives flags [path, step].
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from drivepolicy.geometry.boxes import contact_times, corners
from drivepolicy.geometry.poses import rotate
from drivepolicy.metrics.paths import bearings, forwards, lengths, steps_of

_EGO_BOX = 4.084, 1.85  # m: the papers' length and width, whichever vehicle drove


def never_turned(paths: np.ndarray) -> np.ndarray:
    return np.zeros(paths.shape[:-1])


def between_neighbours(paths: np.ndarray) -> np.ndarray:
    """SparseDrive's: from the point before to the point after, unless the whole path is short."""
    spans = steps_of(paths)
    spans[:, :-1] += spans[:, 1:].copy()
    return bearings(spans) * (lengths(paths[:, -1:] - paths[:, :1]) >= 0.5)


def along_the_last_step(paths: np.ndarray) -> np.ndarray:
    """BEV-Planner's, in the ego's axes. Below 2 m/s the box never turns."""
    steps = steps_of(paths)
    return np.arctan2(steps[..., 1], steps[..., 0]) * (lengths(steps) >= 1.0)


@dataclass(frozen=True)
class Polygons:
    """Exact, and mere contact counts."""

    ahead: float  # m from the point to the box's centre

    def __call__(
        self, points: np.ndarray, turns: np.ndarray, obstacles: np.ndarray, steps: np.ndarray
    ) -> np.ndarray:
        cars = np.empty((*turns.shape, 5))
        cars[..., :2], cars[..., 2] = points + self.ahead * forwards(turns), turns + np.pi / 2
        cars[..., 3:] = _EGO_BOX
        touched = np.zeros(turns.shape, bool)
        for step in range(turns.shape[1]):
            others = obstacles[steps == step]
            still = np.zeros((len(others), 2))
            touched[:, step] = [0.0 in contact_times(x, others, still, 0.0) for x in cars[:, step]]
        return touched


@dataclass(frozen=True)
class Raster:
    """Obstacles are painted on a grid, and the car is a block of its cells."""

    cell: float  # m
    size: int  # cells each way
    origin: float  # where the frame's origin lies, in cells
    snap: Callable[[np.ndarray], np.ndarray]  # from an obstacle's corner to its cell
    car_columns: range  # with the car at the origin, and not turned
    car_rows: range
    rows_run_backwards: bool = False

    @cached_property
    def _car(self) -> np.ndarray:
        cells = np.stack(np.meshgrid(self.car_columns, self.car_rows), axis=-1)
        return cells.reshape(-1, 2) - self.origin

    def __call__(
        self, points: np.ndarray, turns: np.ndarray, obstacles: np.ndarray, steps: np.ndarray
    ) -> np.ndarray:
        signs = np.array([1, -1 if self.rows_run_backwards else 1])
        outlines = self.snap(corners(obstacles) * signs / self.cell + self.origin).astype(np.int32)
        # Most obstacles are far from every path, and most steps need no painting at all.
        centres = (points * signs / self.cell + self.origin).clip(0, self.size - 1)[:, steps]
        gaps = np.maximum(outlines.min(axis=1) - centres, centres - outlines.max(axis=1))
        near = (gaps <= lengths(self._car).max() + 2).all(axis=-1)  # [path, box]
        touched = np.zeros(turns.shape, bool)
        for step in np.unique(steps[near.any(axis=0)]):
            here = near & (steps == step)
            grid, paths = np.zeros((self.size, self.size), np.uint8), here.any(axis=1)
            for outline in outlines[here.any(axis=0)]:
                cv2.fillPoly(grid, [outline], [1])
            block = np.rint(rotate(self._car, turns[paths, step, None]) + self.origin)
            cells = points[paths, step, None] / self.cell + block
            if self.rows_run_backwards:
                cells[..., 1] = self.size - cells[..., 1]
            cells = cells.clip(0, self.size - 1).astype(int)
            touched[paths, step] = grid[cells[..., 1], cells[..., 0]].any(axis=1)
        return touched
