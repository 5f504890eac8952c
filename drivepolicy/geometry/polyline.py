"""Curves with lane coordinates: `station` is metres along, `offset` is metres to the left."""

import math

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from drivepolicy.geometry.poses import direction


class Polyline:
    """A curve through points [point, 2], which goes on straight beyond both ends."""

    def __init__(self, points: ArrayLike) -> None:
        self.points, self.stations, self._middles, self._headings = _measure(
            np.array(points, np.float64, order="C")
        )
        if len(self.points) < 2:
            raise ValueError("a polyline needs two different points")
        self.length = float(self.stations[-1])

    def heading_at(self, station: ArrayLike) -> np.ndarray:
        """Headings that change continuously along the curve, so they may leave [-pi, pi]."""
        return np.asarray(np.interp(np.asarray(station), self._middles, self._headings))

    def point_at(self, station: ArrayLike, offset: ArrayLike = 0.0) -> np.ndarray:
        """Points [..., 2] at `station` metres along the curve and `offset` metres to its left."""
        return self.pose_at(station, offset)[..., :2]

    def pose_at(self, station: ArrayLike, offset: ArrayLike = 0.0) -> np.ndarray:
        along = np.array(station, np.float64, order="C")
        left = np.empty(along.shape)
        left[...] = offset  # at every step of a drive, and several times as fast as `np.full`
        curve = self.points, self.stations, self._middles, self._headings
        return _poses_at(*curve, along.ravel(), left.ravel()).reshape(*along.shape, 3)

    def project(
        self, point: np.ndarray, near: float = 0.0, reach: float = math.inf
    ) -> tuple[float, float]:
        """Station and offset of `point`, searching within `reach` of the station `near`."""
        return _project(self.points, self.stations, point[0], point[1], near - reach, near + reach)

    def project_all(
        self, points: np.ndarray, low: float = -math.inf, high: float = math.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        """Stations and offsets of points [point, 2], searching between two stations."""
        given = np.ascontiguousarray(points[:, :2])
        return _project_all(self.points, self.stations, given, low, high)

    def extents(
        self, outlines: np.ndarray, low: float, high: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest station and offset, each [outline, 2], of [outline, corner, 2].

        An outline between two parts of the curve counts for the nearer one alone.
        """
        return _extents(self.points, self.stations, outlines, low, high)

    def follow(self, points: np.ndarray, start: float = 0.0, scale: float = 1.0) -> np.ndarray:
        """Stations of a path that begins near `start`, right also where the curve meets itself.

        Each point is searched for within 10 m, times `scale`, of the one before.
        """
        path = np.ascontiguousarray(points[:, :2])
        return _follow(self.points, self.stations, path, start, 10.0 * scale)

    def sample(self, start: float, end: float, spacing: float = 1.0) -> np.ndarray:
        """Evenly spaced stations from `start` to `end`, at most `spacing` apart."""
        return np.linspace(start, end, max(2, math.ceil(abs(end - start) / spacing) + 1))

    def shifted(self, offset: ArrayLike) -> "Polyline":
        return Polyline(self.point_at(self.stations, offset))


def integrate_curvature(start: np.ndarray, curvatures: np.ndarray, spacing: float) -> Polyline:
    """The curve from the pose `start` that has one curvature for each step of `spacing` metres."""
    turns = curvatures * spacing
    steps = spacing * direction(start[2] + np.cumsum(turns) - turns / 2)
    return Polyline(start[:2] + np.vstack([[0.0, 0.0], np.cumsum(steps, axis=0)]))


@njit(cache=True)
def _measure(given: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Distinct points and their stations; the middle and unwrapped heading of each segment."""
    points, stations = given.copy(), np.zeros(len(given))
    middles, headings, last = np.empty(len(given)), np.empty(len(given)), 0
    for i in range(1, len(given)):
        dx, dy = given[i, 0] - points[last, 0], given[i, 1] - points[last, 1]
        length, heading = math.hypot(dx, dy), math.atan2(dy, dx)
        if length > 1e-6:
            if last > 0:
                heading += math.tau * round((headings[last - 1] - heading) / math.tau)
            middles[last], headings[last] = stations[last] + length / 2, heading
            last += 1
            points[last, 0], points[last, 1] = given[i, 0], given[i, 1]
            stations[last] = stations[last - 1] + length
    return points[: last + 1], stations[: last + 1], middles[:last], headings[:last]


@njit(cache=True)
def _poses_at(
    points: np.ndarray,
    stations: np.ndarray,
    middles: np.ndarray,
    headings: np.ndarray,
    along: np.ndarray,
    left: np.ndarray,
) -> np.ndarray:
    poses = np.empty((len(along), 3))
    for k in range(len(along)):
        i = _segment_at(stations, along[k])
        heading, other = headings[i], i + 1 if along[k] > middles[i] else i - 1
        if 0 <= other < len(headings):
            turning = (headings[other] - heading) / (middles[other] - middles[i])
            heading += turning * (along[k] - middles[i])
        share = (along[k] - stations[i]) / (stations[i + 1] - stations[i])
        x = points[i, 0] + share * (points[i + 1, 0] - points[i, 0])
        y = points[i, 1] + share * (points[i + 1, 1] - points[i, 1])
        poses[k, 0], poses[k, 1] = x - left[k] * math.sin(heading), y + left[k] * math.cos(heading)
        poses[k, 2] = heading
    return poses


@njit(cache=True)
def _segment_at(stations: np.ndarray, station: float) -> int:
    """By bisection. `np.searchsorted` would take numba seconds to compile."""
    low, high = 0, len(stations) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if stations[middle] <= station else (low, middle)
    return low


@njit(cache=True)
def _project(
    points: np.ndarray, stations: np.ndarray, x: float, y: float, low: float, high: float
) -> tuple[float, float]:
    last = len(points) - 2
    first = _segment_at(stations, low)
    nearest, station, offset = math.inf, 0.0, 0.0
    for i in range(first, last + 1):
        if i > first and stations[i] > high:
            break
        length = stations[i + 1] - stations[i]
        cos = (points[i + 1, 0] - points[i, 0]) / length
        sin = (points[i + 1, 1] - points[i, 1]) / length
        along = (x - points[i, 0]) * cos + (y - points[i, 1]) * sin
        left = (y - points[i, 1]) * cos - (x - points[i, 0]) * sin
        within = min(max(along, 0.0), length)
        squared = (along - within) ** 2 + left**2
        if squared < nearest:
            nearest = squared
            if (i == 0 and along < 0) or (i == last and along > length):
                station, offset = stations[i] + along, left
            else:
                station, offset = stations[i] + within, math.copysign(math.sqrt(squared), left)
    return station, offset


@njit(cache=True)
def _project_all(
    points: np.ndarray, stations: np.ndarray, given: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    along, left = np.empty(len(given)), np.empty(len(given))
    for i in range(len(given)):
        along[i], left[i] = _project(points, stations, given[i, 0], given[i, 1], low, high)
    return along, left


@njit(cache=True)
def _extents(
    points: np.ndarray, stations: np.ndarray, outlines: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    along, across = np.empty((2, len(outlines), 2))
    found = np.empty((2, outlines.shape[1]))
    for i, outline in enumerate(outlines):
        x, y = outline[:, 0].mean(), outline[:, 1].mean()
        middle = _project(points, stations, x, y, low, high)[0]
        reach = 2 * math.hypot(outline[0, 0] - x, outline[0, 1] - y)
        for k, (x, y) in enumerate(outline):
            found[0, k], found[1, k] = _project(
                points, stations, x, y, middle - reach, middle + reach
            )
        along[i, 0], along[i, 1] = found[0].min(), found[0].max()
        across[i, 0], across[i, 1] = found[1].min(), found[1].max()
    return along, across


@njit(cache=True)
def _follow(
    points: np.ndarray, stations: np.ndarray, path: np.ndarray, near: float, slack: float
) -> np.ndarray:
    found = np.empty(len(path))
    for i in range(len(path)):
        before = path[max(i - 1, 0)]
        reach = slack + 2 * math.hypot(path[i, 0] - before[0], path[i, 1] - before[1])
        near = found[i] = _project(
            points, stations, path[i, 0], path[i, 1], near - reach, near + reach
        )[0]
    return found
