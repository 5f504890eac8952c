"""Rectangles as rows of (x, y, yaw, length, width), with x and y at the centre."""

import math

import numpy as np
from numba import njit

_CORNERS = np.array([[0.5, 0.5], [-0.5, 0.5], [-0.5, -0.5], [0.5, -0.5]])


def corners(rectangles: np.ndarray) -> np.ndarray:
    """Corners [..., 4, 2]: front left, back left, back right, front right."""
    rows = np.ascontiguousarray(rectangles, np.float64).reshape(-1, 5)
    return _corners(rows).reshape(*rectangles.shape[:-1], 4, 2)


@njit(cache=True)
def _corners(rectangles: np.ndarray) -> np.ndarray:
    points = np.empty((len(rectangles), 4, 2))
    for i in range(len(rectangles)):
        cos, sin = math.cos(rectangles[i, 2]), math.sin(rectangles[i, 2])
        for k in range(4):
            ahead, left = _CORNERS[k, 0] * rectangles[i, 3], _CORNERS[k, 1] * rectangles[i, 4]
            points[i, k, 0] = rectangles[i, 0] + ahead * cos - left * sin
            points[i, k, 1] = rectangles[i, 1] + ahead * sin + left * cos
    return points


@njit(cache=True)
def contact_time(a: np.ndarray, b: np.ndarray, vx: float, vy: float, horizon: float) -> float:
    """When `b`, moving at (vx, vy) relative to `a`, first touches it; inf if not by `horizon`.

    Exact for rectangles that do not turn, however thin or fast: they touch while their shadows
    overlap on all four separating axes.
    """
    dx, dy = b[0] - a[0], b[1] - a[1]
    reach = (a[3] + a[4] + b[3] + b[4]) / 2 + (abs(vx) + abs(vy)) * horizon
    if dx * dx + dy * dy > reach * reach:
        return math.inf
    cos, sin = abs(math.cos(b[2] - a[2])), abs(math.sin(b[2] - a[2]))
    enter, leave = 0.0, horizon
    for angle, extent in (
        (a[2], a[3] + b[3] * cos + b[4] * sin),
        (a[2] + math.pi / 2, a[4] + b[3] * sin + b[4] * cos),
        (b[2], b[3] + a[3] * cos + a[4] * sin),
        (b[2] + math.pi / 2, b[4] + a[3] * sin + a[4] * cos),
    ):
        gap = dx * math.cos(angle) + dy * math.sin(angle)
        rate = vx * math.cos(angle) + vy * math.sin(angle)
        if abs(rate) > 1e-12:
            first, second = (-extent / 2 - gap) / rate, (extent / 2 - gap) / rate
            enter, leave = max(enter, min(first, second)), min(leave, max(first, second))
        elif abs(gap) > extent / 2:
            return math.inf
    return enter if enter <= leave else math.inf


@njit(cache=True)
def contact_times(
    rectangle: np.ndarray, others: np.ndarray, velocities: np.ndarray, horizon: float
) -> np.ndarray:
    """`contact_time` for each of `others` [other, 5], with relative `velocities` [other, 2]."""
    times = np.empty(len(others))
    for i in range(len(others)):
        times[i] = contact_time(rectangle, others[i], velocities[i, 0], velocities[i, 1], horizon)
    return times


@njit(cache=True)
def overlap(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(contact_time(a, b, 0.0, 0.0, 0.0) == 0)
