"""Casts rays at solids, four to a pixel, with a depth buffer for occlusion."""

import math
from typing import Any

import numpy as np
from numba import njit

_NEAR = 0.05  # m
_single = np.float32


@njit(cache=True, fastmath=True)
def draw_solids(
    solids: np.ndarray,
    eye: np.ndarray,
    image_from_ray: np.ndarray,
    ray_from_image: np.ndarray,
    haze: np.ndarray,
    sun: float,
    reach: float,
    canvas: np.ndarray,
) -> None:
    """Draw over `canvas` [3, height, width]. Rays are world directions, scaled to depth one."""
    height, width = canvas.shape[1:]
    # Most pixels see no solid, so a row's buffers are set up only when it is first touched.
    touched = np.zeros((height, 2), np.int64)  # first column and one past the last
    depths = np.empty((height, 4, width), np.float32)
    faces = np.empty((height, 4, width), np.int32)
    shades = np.empty((3 * len(solids), 3), np.float32)
    corners = np.empty((8, 3))
    for i in range(len(solids)):
        dx, dy = solids[i, 0] - eye[0], solids[i, 1] - eye[1]
        distance, radius = math.sqrt(dx * dx + dy * dy), solids[i, 3] + solids[i, 4] + solids[i, 6]
        if (
            distance > reach
            or image_from_ray[2, 0] * dx + image_from_ray[2, 1] * dy < -radius - eye[2]
        ):
            continue
        solid = solids[i]
        window = _window(solid, eye, image_from_ray, height, width, corners)
        if window[0] < window[1] and window[2] < window[3]:
            _shade(solid, eye, haze, sun, (distance / reach) ** 2, shades[3 * i : 3 * i + 3])
            _cast(solid, 3 * i, eye, ray_from_image, window, touched, depths, faces)
    for row in range(height):
        for x in range(touched[row, 0], touched[row, 1]):
            a, b, c, d = faces[row, 0, x], faces[row, 1, x], faces[row, 2, x], faces[row, 3, x]
            if max(a, b, c, d) >= 0:
                for channel in range(3):
                    behind, total = canvas[channel, row, x], np.float32(0.0)
                    for face in (a, b, c, d):
                        total += behind if face < 0 else shades[face, channel]
                    canvas[channel, row, x] = total * np.float32(0.25)


@njit(cache=True, fastmath=True)
def nearest_solids(
    solids: np.ndarray,
    eye: np.ndarray,
    image_from_ray: np.ndarray,
    ray_from_image: np.ndarray,
    height: int,
    width: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Depth and index [height, width] of the solid that one ray of each pixel meets; -1 if none."""
    touched, corners = np.zeros((height, 2), np.int64), np.empty((8, 3))
    depths = np.full((height, 4, width), 1e9, np.float32)
    faces = np.full((height, 4, width), -1, np.int32)
    for i in range(len(solids)):
        window = _window(solids[i], eye, image_from_ray, height, width, corners)
        if window[0] < window[1] and window[2] < window[3]:
            _cast(solids[i], 3 * i, eye, ray_from_image, window, touched, depths, faces)
    return depths[:, 1], faces[:, 1] // 3


@njit(cache=True, fastmath=True)
def _window(
    solid: np.ndarray, eye: np.ndarray, m: np.ndarray, height: int, width: int, corners: np.ndarray
) -> tuple[int, int, int, int]:
    """Top, bottom, left and right of the pixels that the part in front of the camera can cover."""
    cos, sin = math.cos(solid[2]), math.sin(solid[2])
    for k in range(8):
        along, across = ((k & 1) - 0.5) * solid[3], ((k >> 1 & 1) - 0.5) * solid[4]
        x = solid[0] + along * cos - across * sin - eye[0]
        y = solid[1] + along * sin + across * cos - eye[1]
        z = solid[5 + (k >> 2)] - eye[2]
        for axis in range(3):
            corners[k, axis] = m[axis, 0] * x + m[axis, 1] * y + m[axis, 2] * z
    top, bottom, left, right = float(height), -1.0, float(width), -1.0
    for k in range(8):
        depth = corners[k, 2]
        if depth < _NEAR:
            continue
        for other in (k, k ^ 1, k ^ 2, k ^ 4):
            if other == k:
                u, v = corners[k, 0] / depth, corners[k, 1] / depth
            elif corners[other, 2] < _NEAR:
                share = (depth - _NEAR) / (depth - corners[other, 2])
                u = (corners[k, 0] + share * (corners[other, 0] - corners[k, 0])) / _NEAR
                v = (corners[k, 1] + share * (corners[other, 1] - corners[k, 1])) / _NEAR
            else:
                continue
            top, bottom, left, right = min(top, v), max(bottom, v), min(left, u), max(right, u)
    return (
        int(max(top, 0.0)),
        int(min(bottom + 1, height)),
        int(max(left, 0.0)),
        int(min(right + 1, width)),
    )


@njit(cache=True, fastmath=True)
def _shade(
    solid: np.ndarray, eye: np.ndarray, haze: np.ndarray, sun: float, fog: float, shades: np.ndarray
) -> None:
    """Colours of the end, the side and the top or bottom that face the eye."""
    bearing = math.atan2(eye[1] - solid[1], eye[0] - solid[0]) - solid[2]
    end = math.copysign(1.0, math.cos(bearing)) * math.cos(sun - solid[2])
    side = math.copysign(1.0, math.sin(bearing)) * math.sin(sun - solid[2])
    for face, light in enumerate((0.8 + 0.1 * end, 0.6 + 0.1 * side, 1.0)):
        for channel in range(3):
            colour = solid[7 + channel] * max(light, solid[10])
            shades[face, channel] = colour + fog * (haze[channel] - colour)


@njit(cache=True, fastmath=True, error_model="numpy")
def _cast(
    solid: np.ndarray,
    first_face: int,
    eye: np.ndarray,
    m: np.ndarray,
    window: tuple[int, int, int, int],
    touched: np.ndarray,
    depths: np.ndarray,
    faces: np.ndarray,
) -> None:
    cos, sin = math.cos(solid[2]), math.sin(solid[2])
    dx, dy = solid[0] - eye[0], solid[1] - eye[1]
    # In the solid's own axes and in single precision, the inner loop takes eight rays at a time.
    along, across = _single(dx * cos + dy * sin), _single(dy * cos - dx * sin)
    up, tall = _single((solid[5] + solid[6]) / 2 - eye[2]), _single(solid[6] - solid[5])
    length, width, end = _single(solid[3]), _single(solid[4]), np.int32(first_face)
    top, bottom, left, right = window
    x_step, y_step = _single(m[0, 0] * cos + m[1, 0] * sin), _single(m[1, 0] * cos - m[0, 0] * sin)
    z_step = _single(m[2, 0])
    for row in range(top, bottom):
        if touched[row, 1] == 0:
            touched[row, 0], depths[row], faces[row] = left, 1e9, -1
        touched[row, 0], touched[row, 1] = min(touched[row, 0], left), max(touched[row, 1], right)
        for ray in range(4):
            # A rotated grid gives upright and level edges four steps of coverage each.
            u, v = left + (ray + 0.5) / 4, row + ((0x2031 >> 4 * ray & 3) + 0.5) / 4
            east, north = m[0, 0] * u + m[0, 1] * v + m[0, 2], m[1, 0] * u + m[1, 1] * v + m[1, 2]
            x, y = _single(east * cos + north * sin), _single(north * cos - east * sin)
            z = _single(m[2, 0] * u + m[2, 1] * v + m[2, 2])
            nearest, seen = depths[row, ray, left:right], faces[row, ray, left:right]
            for i in range(len(nearest)):
                steps = _single(np.int32(i))
                in_end, out_end = _slab(along, length, x + steps * x_step)
                in_side, out_side = _slab(across, width, y + steps * y_step)
                in_top, out_top = _slab(up, tall, z + steps * z_step)
                depth = max(in_end, in_side, in_top)
                hit = (depth > 0) & (depth < min(out_end, out_side, out_top, nearest[i]))
                face = np.int32(end + (depth != in_end) * (1 + (depth != in_side)))
                nearest[i], seen[i] = depth if hit else nearest[i], face if hit else seen[i]


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _slab(middle: Any, thickness: Any, rate: Any) -> tuple[Any, Any]:
    """The depths at which a ray enters and leaves the space between two parallel faces."""
    inverse = _single(1.0) / math.copysign(abs(rate) + _single(1e-12), rate)
    half = _single(0.5) * thickness * abs(inverse)
    return middle * inverse - half, middle * inverse + half
