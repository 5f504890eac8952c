"""Points and colours as tuples of three numbers, which compiled loops keep in registers."""

import math
from typing import Any

import numpy as np
from numba import njit

Vector = tuple[float, float, float]
F: Any = np.float32  # a plain number would turn arithmetic in single precision into double


@njit(cache=True, fastmath=True)
def single(a: Vector) -> Vector:
    return F(a[0]), F(a[1]), F(a[2])


@njit(cache=True, fastmath=True)
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(cache=True, fastmath=True)
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@njit(cache=True, fastmath=True)
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@njit(cache=True, fastmath=True)
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@njit(cache=True, fastmath=True, error_model="numpy")
def unit(a: Vector) -> Vector:
    return scaled(a, 1 / norm(a))


@njit(cache=True, fastmath=True)
def plus(a: Vector, b: Vector, factor: float) -> Vector:
    """`a` and `factor` times `b`."""
    return a[0] + b[0] * factor, a[1] + b[1] * factor, a[2] + b[2] * factor


@njit(cache=True, fastmath=True)
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@njit(cache=True, fastmath=True)
def times(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@njit(cache=True, fastmath=True)
def mix(a: Vector, b: Vector, share: float) -> Vector:
    return plus(a, minus(b, a), share)


@njit(cache=True, fastmath=True)
def unit_range(value: float) -> float:
    return min(max(value, F(0)), F(1))
