"""Finds the face that each sample sees, and where the ground lies in shadow.

A pixel has two samples, on its diagonal, so buffers have two rows for each row of pixels. Quads
are rasterised in homogeneous coordinates, which needs no clipping.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from drivepolicy.render.textured.instances import COLOURS, FLAGS, MODEL
from drivepolicy.render.textured.look import Light
from drivepolicy.render.textured.models import Meshes, Model
from drivepolicy.render.textured.palette import CHOICES, Material
from drivepolicy.render.textured.textures import SIZE, Texture, channels_of, level_of, texel
from drivepolicy.render.textured.vectors import (
    F,
    Vector,
    cross,
    dot,
    minus,
    mix,
    norm,
    plus,
    scaled,
)

# A face's inverse depth `w`, and its texture coordinates `s` and `t` times that, are linear in
# the pixel: w = wx * x + wy * y + w0. Its `footprint` is the texels in a pixel at a depth of 1 m.
# A lamp has a `glow` radius in pixels, around the pixel `x`, `y`.
_REALS = (
    "wx wy w0 sx sy s0 tx ty t0 footprint contrast glow x y "
    "red green blue red2 green2 blue2 light_red light_green light_blue"
)
FACE = np.dtype([*((name, "f4") for name in _REALS.split()), ("texture", "i4"), ("label", "i4")])
MOST_FACES = 4096  # in one image. Instances come nearest first, so it is the furthest that go
UNDERSIDE = 1.6  # in `shadows`, 1 takes away the sun, and more the sky's light too

_NEAR = 0.05  # m
_SMALLEST = 0.04  # pixels of area
_LAMPS = Material.HEADLAMP.value
_TREES = Model.OAK.value, Model.BARE_TREE.value
_LAST_VEHICLE, _BLOB = Model.BUS.value, Texture.BLOB.value


@njit(cache=True, fastmath=True, error_model="numpy")
def rasterise(
    instances: np.ndarray,
    meshes: Meshes,
    texels: np.ndarray,
    palette: np.ndarray,
    detail: float,
    light: Light,
    eye: np.ndarray,
    image_from_ray: np.ndarray,
    buffers: Any,
) -> int:
    """Fills the four `buffers`, and returns the number of faces. They are the faces, and then as
    [2 * height, width] each sample's inverse depth, its face or -1, and how dark its ground is.
    """
    (starts, sizes, corners, quads), (faces, nearness, owners, shadows) = meshes, buffers
    m, size, count = _as_rows(image_from_ray), (nearness.shape[0] // 2, nearness.shape[1]), 0
    focal, sun, has_sun = norm(cross(m[0], m[2])), light.towards_sun, light.sun[0] > 0
    fall = -sun[0] / sun[2], -sun[1] / sun[2]  # of a shadow, for each metre of height
    scratch = faces[MOST_FACES]
    for i in range(len(instances)):
        model, flags = int(instances[i, MODEL]), int(instances[i, FLAGS])
        origin, yaw = (instances[i, 0] - eye[0], instances[i, 1] - eye[1], -eye[2]), instances[i, 2]
        scale, is_tree = (instances[i, 3], instances[i, 4], instances[i, 5]), _is_tree(model)
        length, width = sizes[model, 0] * scale[0], sizes[model, 1] * scale[1]
        tall, radius = sizes[model, 2] * scale[2], math.hypot(length, width) * 0.6 + 0.5

        tip = origin[0] + fall[0] * tall, origin[1] + fall[1] * tall, origin[2]
        if has_sun and model != Model.KERB.value and _is_in_view(m, size, origin, tip, radius):
            axes = _axes(math.atan2(sun[1], sun[0]) if is_tree else yaw, scale)
            axes = axes[0], axes[1], (fall[0] * scale[2], fall[1] * scale[2], 0.0)
            for q in range(starts[model], starts[model + 1]):
                if quads[q].casts_shadow:
                    quad = _placed(corners, q, origin, axes)
                    if _normal(quad)[2] > 1e-4 and _set_plane(
                        scratch, m, quad, focal, quads[q].metres, size
                    ):
                        scratch.texture = quads[q].texture
                        _fill(
                            scratch, m, quad, quads[q].is_cut_out, 1.0, texels, shadows, owners, -1
                        )

        if not _is_in_view(m, size, origin, (origin[0], origin[1], origin[2] + tall), radius):
            continue
        if model <= _LAST_VEHICLE:
            quad = _underside(origin, yaw, length + 0.7, width + 0.6)
            if _set_plane(scratch, m, quad, focal, 0.0, size):
                scratch.texture = _BLOB
                _fill(scratch, m, quad, True, UNDERSIDE, texels, shadows, owners, -1)
        axes = _axes(math.atan2(-origin[1], -origin[0]) if is_tree else yaw, scale)
        for q in range(starts[model], starts[model + 1]):
            if not quads[q].when & flags:
                continue
            quad = _placed(corners, q, origin, axes)
            normal, face = _normal(quad), faces[count]
            if dot(normal, quad[0]) >= 0 or count == MOST_FACES - 1:
                continue
            if _set_plane(face, m, quad, focal, quads[q].metres, size):
                _set_looks(
                    face, quads[q], normal, palette, int(instances[i, COLOURS]), detail, light
                )
                _set_glow(face, quads[q].material >= _LAMPS, m, quad, normal, focal)
                _fill(face, m, quad, quads[q].is_cut_out, 0.0, texels, nearness, owners, count)
                count += 1
    return count


@njit(cache=True, inline="always")
def _is_tree(model: int) -> bool:
    return _TREES[0] <= model <= _TREES[1]


@njit(cache=True, fastmath=True)
def _is_in_view(m: Any, size: tuple[int, int], start: Vector, end: Vector, radius: float) -> bool:
    """Whether anything within `radius` of the line from `start` to `end` may be."""
    for plane in (
        m[0],
        minus(scaled(m[2], size[1]), m[0]),
        m[1],
        minus(scaled(m[2], size[0]), m[1]),
    ):
        if max(dot(plane, start), dot(plane, end)) < -radius * norm(plane):
            return False
    return True


@njit(cache=True, fastmath=True)
def _axes(yaw: float, scale: Vector) -> tuple[Vector, Vector, Vector]:
    cos, sin = math.cos(yaw), math.sin(yaw)
    along, across = (cos * scale[0], sin * scale[0], 0.0), (-sin * scale[1], cos * scale[1], 0.0)
    return along, across, (0.0, 0.0, scale[2])


@njit(cache=True, fastmath=True, inline="always")
def _placed(corners: np.ndarray, q: int, origin: Vector, axes: Any) -> Any:
    """A quad's four corners, relative to the eye."""
    return (
        _point(origin, axes, corners[q, 0, 0], corners[q, 0, 1], corners[q, 0, 2]),
        _point(origin, axes, corners[q, 1, 0], corners[q, 1, 1], corners[q, 1, 2]),
        _point(origin, axes, corners[q, 2, 0], corners[q, 2, 1], corners[q, 2, 2]),
        _point(origin, axes, corners[q, 3, 0], corners[q, 3, 1], corners[q, 3, 2]),
    )


@njit(cache=True, fastmath=True)
def _underside(origin: Vector, yaw: float, length: float, width: float) -> Any:
    axes = _axes(yaw, (length / 2, width / 2, 1.0))
    first, second = _point(origin, axes, -1.0, -1.0, 0.0), _point(origin, axes, 1.0, -1.0, 0.0)
    return first, second, _point(origin, axes, 1.0, 1.0, 0.0), _point(origin, axes, -1.0, 1.0, 0.0)


@njit(cache=True, fastmath=True)
def _point(origin: Vector, axes: Any, x: float, y: float, z: float) -> Vector:
    return plus(plus(plus(origin, axes[0], x), axes[1], y), axes[2], z)


@njit(cache=True, fastmath=True)
def _normal(quad: Any) -> Vector:
    """As long as the quad is large."""
    return cross(minus(quad[1], quad[0]), minus(quad[3], quad[0]))


@njit(cache=True, fastmath=True, error_model="numpy")
def _set_plane(
    face: Any, m: Any, quad: Any, focal: float, metres: float, size: tuple[int, int]
) -> bool:
    """Returns whether enough of the quad may be in the image to be worth drawing."""
    a, b, c, d = _apply(m, quad[0]), _apply(m, quad[1]), _apply(m, quad[2]), _apply(m, quad[3])
    width = size[1]
    if max(a[2], b[2], c[2], d[2]) < _NEAR or max(a[0], b[0], c[0], d[0]) < 0:
        return False
    if min(a[0] - width * a[2], b[0] - width * b[2], c[0] - width * c[2], d[0] - width * d[2]) > 0:
        return False
    across, up = minus(b, a), minus(d, a)
    plane = cross(across, up)
    volume, depth = dot(plane, a), max((a[2] + c[2]) / 2, 1.0)
    if abs(volume) < _SMALLEST * depth**3:
        return False
    wide, high = norm(minus(quad[1], quad[0])), norm(minus(quad[3], quad[0]))
    columns = rows = float(SIZE)
    if metres:  # in whole quarters, so that a wall ends where a window's bay does
        columns = SIZE / 4 * max(math.floor(4 * wide / metres + 0.5), 1)
        rows = SIZE / 4 * max(math.floor(4 * high / metres + 0.5), 1)
    face.wx, face.wy, face.w0 = scaled(plane, 1 / volume)
    face.sx, face.sy, face.s0 = scaled(cross(up, a), columns / volume)
    face.tx, face.ty, face.t0 = scaled(cross(a, across), rows / volume)
    # Seen at a slant a pixel covers more of it one way. This is between the two ways.
    slant = min(math.sqrt(wide * high * focal**2 * depth / abs(volume)), 3.0)
    face.footprint = max(columns / wide, rows / high) * max(slant, 1.2) / focal
    return True


@njit(cache=True, fastmath=True, error_model="numpy")
def _set_looks(
    face: Any,
    quad: Any,
    normal: Vector,
    palette: np.ndarray,
    colours: int,
    detail: float,
    light: Light,
) -> None:
    face.texture, face.label, face.contrast = quad.texture, quad.label, quad.contrast * detail
    face.red, face.green, face.blue = first = _colour(palette, quad.material, colours)
    darker = scaled(first, 0.55)
    face.red2, face.green2, face.blue2 = (
        darker if quad.second < 0 else _colour(palette, quad.second, colours)
    )
    unit = scaled(normal, 1 / norm(normal))
    facing = dot(unit, light.towards_sun)
    # Even under clouds, one side of the sky is brighter. That keeps a shape's faces apart.
    lit = plus(
        scaled(light.ambient, 0.86 + 0.14 * unit[2] + 0.13 * facing), light.sun, max(facing, 0.0)
    )
    lit = (1.0, 1.0, 1.0) if quad.material >= _LAMPS else lit
    face.light_red, face.light_green, face.light_blue = lit


@njit(cache=True, inline="always")
def _colour(palette: np.ndarray, material: int, colours: int) -> Vector:
    choice = ((colours + 7919 * material) * 2654435761 >> 12) % CHOICES
    return palette[material, choice, 0], palette[material, choice, 1], palette[material, choice, 2]


@njit(cache=True, fastmath=True, error_model="numpy")
def _set_glow(face: Any, is_lamp: bool, m: Any, quad: Any, normal: Vector, focal: float) -> None:
    face.glow = 0.0
    if is_lamp:
        middle = mix(quad[0], quad[2], 0.5)
        x, y, depth = _apply(m, middle)
        if depth > 1.0:
            area = -dot(normal, middle) / norm(middle)  # m², as it is seen
            face.x, face.y = x / depth, y / depth
            face.glow = math.sqrt(max(area, 0.0) / math.pi) * focal / depth


@njit(cache=True, fastmath=True, error_model="numpy")
def _fill(
    face: Any,
    m: Any,
    quad: Any,
    is_cut_out: bool,
    darkness: float,
    texels: np.ndarray,
    buffer: np.ndarray,
    owners: np.ndarray,
    index: int,
) -> None:
    """Keeps the higher value in each sample: the face's inverse depth, or a shadow's `darkness`."""
    a, b, c, d = _apply(m, quad[0]), _apply(m, quad[1]), _apply(m, quad[2]), _apply(m, quad[3])
    rows, width = buffer.shape
    top, bottom = 0, rows
    if min(a[2], b[2], c[2], d[2]) > _NEAR:
        ys = a[1] / a[2], b[1] / b[2], c[1] / c[2], d[1] / d[2]
        top, bottom = int(max(2 * min(ys) + 0.5, 0.0)), int(min(2 * max(ys) + 0.5, rows))
    edges = _edge(a, b), _edge(b, c), _edge(c, d), _edge(d, a)
    for row in range(top, bottom):
        y, shift = (row + 0.5) / 2, 0.25 + 0.5 * (row & 1)
        left, right = 0.0, float(width)
        for slope, start, is_left in edges:
            x = slope * y + start + 1 - shift
            left, right = (max(left, x), right) if is_left else (left, min(right, x))
        if left >= right:
            continue
        columns = range(np.uint64(left), np.uint64(right))
        w, step = F(face.wx * shift + face.wy * y + face.w0), F(face.wx)
        if is_cut_out:
            s, t = (
                F(face.sx * shift + face.sy * y + face.s0),
                F(face.tx * shift + face.ty * y + face.t0),
            )
            level = level_of(face.footprint / max(w + step * (left + right) / 2, 1e-4))
            for k in columns:
                column = F(np.int32(k))
                near = w + step * column
                if (darkness or near) > buffer[row, k]:
                    depth = F(1) / max(near, F(1e-4))
                    u, v = (s + face.sx * column) * depth, (t + face.tx * column) * depth
                    solid = channels_of(texel(texels, face.texture, u, v, level))[3]
                    if darkness:
                        buffer[row, k] = max(buffer[row, k], darkness * solid)
                    elif solid > 0.3 + 0.3 * (row & 1):  # so that a fine fence is half seen
                        buffer[row, k], owners[row, k] = near, index
        elif darkness:
            for k in columns:
                buffer[row, k] = max(buffer[row, k], F(darkness))
        else:
            for k in columns:
                near = w + step * F(np.int32(k))
                owners[row, k] = np.int32(index) if near > buffer[row, k] else owners[row, k]
                buffer[row, k] = max(buffer[row, k], near)


@njit(cache=True, fastmath=True, error_model="numpy")
def _edge(start: Vector, end: Vector) -> tuple[float, float, bool]:
    """As x = slope * y + intercept, and whether it bounds a visible quad on the left."""
    across, down, constant = cross(end, start)
    across = across if abs(across) > 1e-9 else 1e-9
    return -down / across, -constant / across, across > 0


@njit(cache=True, inline="always")
def _as_rows(m: np.ndarray) -> tuple[Vector, Vector, Vector]:
    return (m[0, 0], m[0, 1], m[0, 2]), (m[1, 0], m[1, 1], m[1, 2]), (m[2, 0], m[2, 1], m[2, 2])


@njit(cache=True, fastmath=True)
def _apply(m: Any, point: Vector) -> Vector:
    return dot(m[0], point), dot(m[1], point), dot(m[2], point)
