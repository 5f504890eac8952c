"""Puts a model's quads in the world, and takes them into an image."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from drivepolicy.render.textured.vectors import Vector, cross, dot, minus, norm, plus, scaled, unit

NEAR = 0.05  # m

Corners = tuple[Vector, Vector, Vector, Vector]


class Camera(NamedTuple):
    """From a point relative to the eye, its three rows give x and y times the depth, and that."""

    x: Vector
    y: Vector
    depth: Vector
    focal: float  # pixels
    width: int
    sides: Corners  # unit normals, pointing inwards, of the planes through the image's borders


class Placement(NamedTuple):
    """Where a model's origin is, relative to the eye, and what its axes become."""

    origin: Vector
    forward: Vector
    left: Vector
    up: Vector


@njit(cache=True, fastmath=True)
def camera_of(image_from_ray: np.ndarray, height: int, width: int) -> Camera:
    m = image_from_ray
    x, y = (m[0, 0], m[0, 1], m[0, 2]), (m[1, 0], m[1, 1], m[1, 2])
    depth = m[2, 0], m[2, 1], m[2, 2]
    right, bottom = minus(scaled(depth, width), x), minus(scaled(depth, height), y)
    sides = unit(x), unit(right), unit(y), unit(bottom)
    return Camera(x, y, depth, norm(cross(x, depth)), width, sides)


@njit(cache=True, fastmath=True)
def placement_of(origin: Vector, yaw: float, scale: Vector, up: Vector) -> Placement:
    cos, sin = math.cos(yaw), math.sin(yaw)
    forward, left = scaled((cos, sin, 0.0), scale[0]), scaled((-sin, cos, 0.0), scale[1])
    return Placement(origin, forward, left, scaled(up, scale[2]))


@njit(cache=True, fastmath=True, inline="always")
def placed(corners: np.ndarray, quad: int, at: Placement) -> Corners:
    """Those of `corners[quad]`, relative to the eye."""
    return (
        _point(at, corners[quad, 0, 0], corners[quad, 0, 1], corners[quad, 0, 2]),
        _point(at, corners[quad, 1, 0], corners[quad, 1, 1], corners[quad, 1, 2]),
        _point(at, corners[quad, 2, 0], corners[quad, 2, 1], corners[quad, 2, 2]),
        _point(at, corners[quad, 3, 0], corners[quad, 3, 1], corners[quad, 3, 2]),
    )


@njit(cache=True, fastmath=True)
def _point(at: Placement, x: float, y: float, z: float) -> Vector:
    return plus(plus(plus(at.origin, at.forward, x), at.left, y), at.up, z)


@njit(cache=True, fastmath=True)
def normal_of(quad: Corners) -> Vector:
    """As long as the quad is large."""
    return cross(minus(quad[1], quad[0]), minus(quad[3], quad[0]))


@njit(cache=True, fastmath=True)
def project(camera: Camera, point: Vector) -> Vector:
    return dot(camera.x, point), dot(camera.y, point), dot(camera.depth, point)


@njit(cache=True, fastmath=True)
def project_quad(camera: Camera, quad: Corners) -> Corners:
    a, b, c, d = quad
    return project(camera, a), project(camera, b), project(camera, c), project(camera, d)


@njit(cache=True, fastmath=True)
def is_in_view(camera: Camera, start: Vector, end: Vector, radius: float) -> bool:
    """Whether anything within `radius` of the line from `start` to `end` may be."""
    for side in camera.sides:  # noqa: SIM110, since numba compiles no generators
        if max(dot(side, start), dot(side, end)) < -radius:
            return False
    return True
