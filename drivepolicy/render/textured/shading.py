"""Gives each pixel its colour, its label and its depth, once it is known what it sees."""

import math
from typing import Any

import numpy as np
from numba import njit

from drivepolicy.render.textured.instances import REACH
from drivepolicy.render.textured.land import LEVEL, find_ground, ground_label, shade_ground
from drivepolicy.render.textured.look import Ground, Light
from drivepolicy.render.textured.raster import Buffers
from drivepolicy.render.textured.sky import shade_sky
from drivepolicy.render.textured.strip import (
    ALBEDO,
    COLOUR,
    DEPTH,
    LIT,
    RAY,
    SKY_SHARE,
    WEIGHT,
    WINDOW,
    add_layer,
    at,
    store,
)
from drivepolicy.render.textured.textures import channels_of, level_of, texel
from drivepolicy.render.textured.vectors import (
    F,
    Vector,
    mix,
    norm,
    plus,
    scaled,
    single,
    unit_range,
)

_FADE = 30.0  # m before the reach, over which things fade in


@njit(cache=True, fastmath=True, error_model="numpy")
def shade(
    buffers: Buffers,
    area: np.ndarray,
    textures: Any,
    ground: Ground,
    light: Light,
    eye: np.ndarray,
    rays: np.ndarray,
    heading: float,
    strips: Any,
    outputs: Any,
) -> None:
    """Row by row: the sky, the ground over it, and the faces over that.

    `area` is as `fill.accumulate` leaves it, and `textures` are the atlas and the blotches.
    `outputs` are a canvas [3, height, width], and labels and depths that are set to the sky's.
    """
    (faces, _, owners, shadows), (strip, found), (canvas, labels, depths) = buffers, strips, outputs
    height, width = labels.shape
    place, forward = (eye[0], eye[1], eye[2]), (math.cos(heading), math.sin(heading), 0.0)
    across, down = (rays[0, 0], rays[1, 0], rays[2, 0]), (rays[0, 1], rays[1, 1], rays[2, 1])
    for row in range(height):
        first = plus(plus((rays[0, 2], rays[1, 2], rays[2, 2]), down, row + 0.5), across, 0.5)
        for x in range(width):
            store(strip, RAY, x, plus(single(first), single(across), F(np.int32(x))))
        ends = strip[at(RAY + 2, 0)], strip[at(RAY + 2, width - 1)]
        if max(ends) >= F(LEVEL):
            shade_sky(strip, found, width, light, textures[1])
        if min(ends) < F(LEVEL):
            find_ground(
                strip,
                found,
                row,
                area,
                shadows,
                textures,
                ground,
                place,
                norm(across),
                labels,
                depths,
            )
            shade_ground(strip, found, width, ground, light)
            add_layer(strip, 0, width, light, place[2], forward)
        start, end = _shade_faces(strip, row, faces, owners, textures[0], labels, depths)
        if start < end:
            add_layer(strip, start, end, light, place[2], forward)
        for channel in range(3):
            for x in range(width):
                canvas[channel, row, x] = strip[at(COLOUR + channel, x)]


@njit(cache=True, fastmath=True, error_model="numpy")
def label(buffers: Buffers, area: np.ndarray, rays: np.ndarray, labels: np.ndarray) -> None:
    """The labels that `shade` gives, without the colours that take most of its time."""
    faces, _, owners, _ = buffers
    for row in range(labels.shape[0]):
        walkway = road = white = yellow = F(0)
        climb = rays[2, 1] * (row + 0.5) + rays[2, 2]
        for x in range(labels.shape[1]):
            walkway, road = walkway + area[row, x, 0], road + area[row, x, 2]
            white, yellow = white + area[row, x, 3], yellow + area[row, x, 4]
            upper, lower = owners[2 * row, x], owners[2 * row + 1, x]
            if max(upper, lower) >= 0:
                labels[row, x] = faces[upper if upper >= 0 else lower].label
            elif climb + rays[2, 0] * (x + 0.5) < LEVEL:
                labels[row, x] = ground_label(walkway, road, white, yellow)


@njit(cache=True, fastmath=True, error_model="numpy")
def _shade_faces(
    strip: np.ndarray,
    row: int,
    faces: np.ndarray,
    owners: np.ndarray,
    texels: np.ndarray,
    labels: np.ndarray,
    depths: np.ndarray,
) -> tuple[int, int]:
    """Makes them the strip's next layer. Returns the columns between which there are any."""
    start, end, y = labels.shape[1], 0, F(row + 0.5)
    for x in range(labels.shape[1]):
        upper, lower = owners[2 * row, x], owners[2 * row + 1, x]
        strip[at(WEIGHT, x)] = F(0.5) * F((upper >= 0) + (lower >= 0))
        if upper < 0 and lower < 0:
            continue
        # Most pixels show one face, and are shaded once, in their middle.
        nudge = F(0.0 if upper == lower else -0.25 if upper >= 0 else 0.25)
        middle, first = F(x) + F(0.5), np.uint64(upper if upper >= 0 else lower)
        albedo, lit, window, depth = _on_face(faces[first], middle + nudge, y + nudge, texels)
        if upper != lower and min(upper, lower) >= 0:
            other = _on_face(faces[np.uint64(lower)], middle - nudge, y - nudge, texels)
            albedo, lit = mix(albedo, other[0], F(0.5)), mix(lit, other[1], F(0.5))
        store(strip, ALBEDO, x, albedo)
        store(strip, LIT, x, lit)
        strip[at(DEPTH, x)], strip[at(WINDOW, x)] = depth, window
        strip[at(SKY_SHARE, x)] = unit_range((depth - F(REACH - _FADE)) * F(1 / _FADE))
        labels[row, x], depths[row, x] = faces[first].label, depth
        start, end = min(start, x), x + 1
    return start, end


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _on_face(
    face: Any, x: float, y: float, texels: np.ndarray
) -> tuple[Vector, Vector, float, float]:
    """Its colour there, its light, how much of a lit window that is, and its depth."""
    depth = F(1) / max(face.wx * x + face.wy * y + face.w0, F(1e-3))
    u, v = (
        (face.sx * x + face.sy * y + face.s0) * depth,
        (face.tx * x + face.ty * y + face.t0) * depth,
    )
    value = texel(texels, face.texture, u, v, level_of(face.footprint * depth))
    tone, second, window, _ = channels_of(value)
    colour = mix((face.red, face.green, face.blue), (face.red2, face.green2, face.blue2), second)
    lit = face.light_red, face.light_green, face.light_blue
    return scaled(colour, F(1) + face.contrast * tone), lit, window, depth


@njit(cache=True, fastmath=True, error_model="numpy")
def add_glows(faces: np.ndarray, nearness: np.ndarray, light: Light, canvas: np.ndarray) -> None:
    """A lamp is far brighter than white, so it shows even where it is less than a pixel."""
    height, width = canvas.shape[1:]
    for face in faces:
        if not (face.glow and 0 <= face.x < width and 0 <= face.y < height):
            continue
        near = face.wx * face.x + face.wy * face.y + face.w0
        if nearness[int(2 * face.y), int(face.x)] > 1.04 * near:
            continue
        radius = min(0.9 + face.glow * (1.2 + 2.2 * light.darkness), 14.0)
        strength = min(face.glow * (3.0 + 2.0 * light.darkness), 0.9)
        strength /= 1 + (0.5 / (near * light.visibility)) ** 2
        colour = face.red, face.green, face.blue
        for row in range(max(int(face.y - radius), 0), min(int(face.y + radius) + 1, height)):
            for column in range(max(int(face.x - radius), 0), min(int(face.x + radius) + 1, width)):
                away = ((column + 0.5 - face.x) ** 2 + (row + 0.5 - face.y) ** 2) / radius**2
                share = strength * max(1 - away, 0.0) ** (2 if radius < 2 else 4)
                for channel in range(3):
                    canvas[channel, row, column] += share * (
                        colour[channel] - canvas[channel, row, column]
                    )
