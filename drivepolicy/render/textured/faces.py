"""A face is a quad as one camera sees it, with all that shading its pixels takes."""

import math
from typing import Any

import numpy as np
from numba import njit

from drivepolicy.render.textured.look import Light
from drivepolicy.render.textured.palette import CHOICES, Material
from drivepolicy.render.textured.projection import (
    NEAR,
    Camera,
    Corners,
    normal_of,
    project,
    project_quad,
)
from drivepolicy.render.textured.textures import SIZE
from drivepolicy.render.textured.vectors import (
    Vector,
    cross,
    dot,
    minus,
    mix,
    norm,
    plus,
    scaled,
    unit,
)

# A face's inverse depth `w`, and its texture coordinates `s` and `t` times that, are linear in
# the pixel: w = wx * x + wy * y + w0. Its `footprint` is the texels in a pixel at a depth of 1 m.
# A lamp has a `glow` radius in pixels, around the pixel `x`, `y`.
_REALS = (
    "wx wy w0 sx sy s0 tx ty t0 footprint contrast glow x y "
    "red green blue red2 green2 blue2 light_red light_green light_blue"
)
FACE = np.dtype([*((name, "f4") for name in _REALS.split()), ("texture", "i4"), ("label", "i4")])

_SMALLEST = 0.04  # pixels of area
_LAMPS = Material.HEADLAMP.value


@njit(cache=True, fastmath=True, error_model="numpy")
def set_plane(face: Any, camera: Camera, corners: Corners, quad: Any) -> bool:
    """Returns whether enough of the quad may be in the image to be worth drawing."""
    (a, b, c, d), width = project_quad(camera, corners), camera.width
    if max(a[2], b[2], c[2], d[2]) < NEAR or max(a[0], b[0], c[0], d[0]) < 0:
        return False
    if min(a[0] - width * a[2], b[0] - width * b[2], c[0] - width * c[2], d[0] - width * d[2]) > 0:
        return False
    across, up = minus(b, a), minus(d, a)
    plane = cross(across, up)
    volume, depth = dot(plane, a), max((a[2] + c[2]) / 2, 1.0)
    if abs(volume) < _SMALLEST * depth**3:
        return False
    wide, high = norm(minus(corners[1], corners[0])), norm(minus(corners[3], corners[0]))
    columns = rows = float(SIZE)
    if quad.metres:  # in whole quarters, so that a wall ends where a window's bay does
        columns = SIZE / 4 * max(math.floor(4 * wide / quad.metres + 0.5), 1)
        rows = SIZE / 4 * max(math.floor(4 * high / quad.metres + 0.5), 1)
    face.wx, face.wy, face.w0 = scaled(plane, 1 / volume)
    face.sx, face.sy, face.s0 = scaled(cross(up, a), columns / volume)
    face.tx, face.ty, face.t0 = scaled(cross(a, across), rows / volume)
    # Seen at a slant a pixel covers more of it one way. This is between the two ways.
    slant = min(math.sqrt(wide * high * camera.focal**2 * depth / abs(volume)), 3.0)
    face.footprint = max(columns / wide, rows / high) * max(slant, 1.2) / camera.focal
    face.texture, face.label = quad.texture, quad.label
    return True


@njit(cache=True, fastmath=True, inline="always")
def set_colours(face: Any, quad: Any, palette: np.ndarray, colours: int, detail: float) -> None:
    """`colours` is the instance's number that chooses from the palette."""
    first = _colour(palette, quad.material, colours)
    second = scaled(first, 0.55) if quad.second < 0 else _colour(palette, quad.second, colours)
    face.red, face.green, face.blue = first
    face.red2, face.green2, face.blue2 = second
    face.contrast = quad.contrast * detail


@njit(cache=True, inline="always")
def _colour(palette: np.ndarray, material: int, colours: int) -> Vector:
    choice = ((colours + 7919 * material) * 2654435761 >> 12) % CHOICES  # Knuth's hash
    return palette[material, choice, 0], palette[material, choice, 1], palette[material, choice, 2]


@njit(cache=True, fastmath=True, error_model="numpy")
def set_light(face: Any, camera: Camera, corners: Corners, quad: Any, light: Light) -> None:
    normal, lit, face.glow = normal_of(corners), (1.0, 1.0, 1.0), 0.0
    if quad.material < _LAMPS:
        outwards = unit(normal)
        facing = dot(outwards, light.towards_sun)
        # Even under clouds, one side of the sky is brighter. That keeps a shape's faces apart.
        ambient = scaled(light.ambient, 0.86 + 0.14 * outwards[2] + 0.13 * facing)
        lit = plus(ambient, light.sun, max(facing, 0.0))
    else:
        middle = mix(corners[0], corners[2], 0.5)
        x, y, depth = project(camera, middle)
        if depth > 1.0:
            area = -dot(normal, middle) / norm(middle)  # m², as it is seen
            face.x, face.y = x / depth, y / depth
            face.glow = math.sqrt(max(area, 0.0) / math.pi) * camera.focal / depth
    face.light_red, face.light_green, face.light_blue = lit
