"""Finds the face that each sample sees, and where the ground lies in shadow.

A pixel has two samples, on its diagonal, so buffers have two rows for each row of pixels. Quads
are rasterised in homogeneous coordinates, which needs no clipping.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from drivepolicy.render.textured.faces import FACE, set_colours, set_light, set_plane
from drivepolicy.render.textured.instances import COLOURS, FLAGS, MODEL
from drivepolicy.render.textured.look import Light
from drivepolicy.render.textured.models import Meshes, Model
from drivepolicy.render.textured.projection import (
    NEAR,
    Camera,
    Corners,
    Placement,
    is_in_view,
    normal_of,
    placed,
    placement_of,
    project_quad,
)
from drivepolicy.render.textured.textures import channels_of, level_of, texel
from drivepolicy.render.textured.vectors import F, Vector, cross, dot, norm, plus

_MOST_FACES = 4096  # in one image. Instances come nearest first, so it is the furthest that go
_SUNLESS, _UNDER_A_VEHICLE = 1.0, 1.6  # as shadows. Over 1, the sky's light goes too
_THINNEST_SHADOW = 0.4  # pixels
_UP = (0.0, 0.0, 1.0)


class Buffers(NamedTuple):
    """All but the faces are [2 * height, width]."""

    faces: np.ndarray  # [face] of `FACE`. The last is for whichever shadow is being drawn
    nearness: np.ndarray  # inverse depths
    owners: np.ndarray  # indices into `faces`, or -1
    shadows: np.ndarray  # how dark the ground is


@njit(cache=True)
def buffers_for(height: int, width: int) -> Buffers:
    shape = 2 * height, width
    nearness, shadows = np.empty(shape, np.float32), np.empty(shape, np.float32)
    return Buffers(np.empty(_MOST_FACES + 1, FACE), nearness, np.empty(shape, np.int32), shadows)


@njit(cache=True, fastmath=True, error_model="numpy")
def rasterise(
    instances: np.ndarray,
    meshes: Meshes,
    texels: np.ndarray,
    palette: np.ndarray,
    detail: float,
    light: Light,
    eye: np.ndarray,
    camera: Camera,
    buffers: Buffers,
) -> int:
    """Fills the buffers anew, and returns the number of faces."""
    (starts, sizes, corners, quads), (faces, nearness, owners, shadows) = meshes, buffers
    nearness.fill(0.0)
    owners.fill(-1)
    shadows.fill(0.0)
    count, sun = 0, light.towards_sun
    fall = -sun[0] / sun[2], -sun[1] / sun[2], 0.0  # of a shadow, for each metre of height
    for i in range(len(instances)):
        model, flags = int(instances[i, MODEL]), int(instances[i, FLAGS])
        origin, yaw = (instances[i, 0] - eye[0], instances[i, 1] - eye[1], -eye[2]), instances[i, 2]
        scale = instances[i, 3], instances[i, 4], instances[i, 5]
        length, width = sizes[model, 0] * scale[0], sizes[model, 1] * scale[1]
        tall, radius = sizes[model, 2] * scale[2], math.sqrt(length**2 + width**2) * 0.6 + 0.5
        # A tree is a picture that turns towards the sun for its shadow, and then to the eye.
        is_tree = Model.OAK.value <= model <= Model.BARE_TREE.value

        # Far away, a metre of ground takes up so little of a row of pixels that shadows are lost.
        rows, tip = camera.focal * eye[2] / dot(origin, origin), plus(origin, fall, tall)
        shows = light.sun[0] > 0 and rows * (2 * radius + tall * norm(fall)) > _THINNEST_SHADOW
        if shows and is_in_view(camera, origin, tip, radius):
            flat = placement_of(origin, math.atan2(sun[1], sun[0]) if is_tree else yaw, scale, fall)
            _cast_shadow(model, flat, _SUNLESS, meshes, texels, camera, buffers)
        if not is_in_view(camera, origin, plus(origin, _UP, tall), radius):
            continue
        if model <= Model.BUS.value and rows * length > _THINNEST_SHADOW:
            under = placement_of(origin, yaw, (length + 0.7, width + 0.6, 1.0), _UP)
            _cast_shadow(Model.BLOB.value, under, _UNDER_A_VEHICLE, meshes, texels, camera, buffers)

        at = placement_of(
            origin, math.atan2(-origin[1], -origin[0]) if is_tree else yaw, scale, _UP
        )
        for q in range(starts[model], starts[model + 1]):
            if not quads[q].when & flags or count == _MOST_FACES:
                continue
            face, own = faces[count], placed(corners, q, at)
            if dot(normal_of(own), own[0]) < 0 and set_plane(face, camera, own, quads[q]):
                set_colours(face, quads[q], palette, int(instances[i, COLOURS]), detail)
                set_light(face, camera, own, quads[q], light)
                cut_out = quads[q].is_cut_out
                _fill(
                    face, project_quad(camera, own), cut_out, texels, 0.0, nearness, owners, count
                )
                count += 1
    return count


@njit(cache=True, fastmath=True, error_model="numpy")
def _cast_shadow(
    model: int,
    flattened: Placement,
    darkness: float,
    meshes: Meshes,
    texels: np.ndarray,
    camera: Camera,
    buffers: Buffers,
) -> None:
    (starts, _, corners, quads), (faces, _, owners, shadows) = meshes, buffers
    face = faces[_MOST_FACES]
    for q in range(starts[model], starts[model + 1]):
        if quads[q].casts_shadow:
            own, cut_out = placed(corners, q, flattened), quads[q].is_cut_out
            if normal_of(own)[2] > 1e-4 and set_plane(face, camera, own, quads[q]):
                _fill(
                    face, project_quad(camera, own), cut_out, texels, darkness, shadows, owners, -1
                )


@njit(cache=True, fastmath=True, error_model="numpy")
def _fill(
    face: Any,
    projected: Corners,
    is_cut_out: bool,
    texels: np.ndarray,
    darkness: float,
    buffer: np.ndarray,
    owners: np.ndarray,
    index: int,
) -> None:
    """Keeps the higher value in each sample: the face's inverse depth, or a shadow's `darkness`."""
    (a, b, c, d), (rows, width) = projected, buffer.shape
    top, bottom = 0, rows
    if min(a[2], b[2], c[2], d[2]) > NEAR:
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
            s = F(face.sx * shift + face.sy * y + face.s0)
            t = F(face.tx * shift + face.ty * y + face.t0)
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
