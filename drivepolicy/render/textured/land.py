"""Shades the ground: verges, pavements, the road and its paint."""

from typing import Any

import numpy as np
from numba import njit

from drivepolicy.render.textured.look import Ground, Light, Surface
from drivepolicy.render.textured.palette import Label
from drivepolicy.render.textured.strip import (
    ALBEDO,
    DEPTH,
    LIT,
    RAY,
    SKY_SHARE,
    SPARE,
    WEIGHT,
    WINDOW,
    at,
    load,
    store,
)
from drivepolicy.render.textured.textures import blotch, channels_of, level_of, texel
from drivepolicy.render.textured.vectors import F, Vector, mix, plus, scaled, single, unit_range

LEVEL = -1e-4  # a ray that falls less than this meets no ground

_STAIN_DENSITY = 16.0  # texels to a metre
_STAINS_SHOW = 150.0  # m
_WALKWAY, _KERB, _ROAD, _WHITE, _YELLOW, _SHADOW = range(SPARE, SPARE + 6)
_STAINS, _VERGE, _PAVING, _TARMAC = range(4)  # channels of `found`
_LABELS = Label.GROUND.value, Label.PAVEMENT.value, Label.ROAD.value, Label.MARKING.value


@njit(cache=True, fastmath=True, error_model="numpy")
def find_ground(
    strip: np.ndarray,
    found: np.ndarray,
    row: int,
    area: np.ndarray,
    shadows: np.ndarray,
    textures: Any,
    ground: Ground,
    eye: Vector,
    pixel: float,
    labels: np.ndarray,
    depths: np.ndarray,
) -> None:
    """Reads what covers each pixel, and its texels into `found`.

    `area` is as `fill.accumulate` leaves it, and a `pixel` is that wide at a depth of 1 m.
    """
    (texels, blotches), width = textures, labels.shape[1]
    for x in range(width):
        up = strip[at(RAY + 2, x)]
        strip[at(DEPTH, x)], strip[at(WEIGHT, x)] = F(-eye[2]) / min(up, F(LEVEL)), up < F(LEVEL)
        strip[at(_SHADOW, x)] = F(0.5) * (shadows[2 * row, x] + shadows[2 * row + 1, x])
    # On the ground a pixel is longer than it is wide. This is between the two.
    middle = strip[at(DEPTH, width // 2)]
    footprint = middle * pixel * min(1.0 + 0.22 * middle / eye[2], 6.0)
    verge, pavement, tarmac = ground.verge, ground.pavement, ground.road
    levels = (
        level_of(footprint * verge.density),
        level_of(footprint * pavement.density),
        level_of(footprint * tarmac.density),
    )
    walkway = kerb = road = white = yellow = F(0)
    for x in range(width):
        walkway, kerb, road = (
            walkway + area[row, x, 0],
            kerb + area[row, x, 1],
            road + area[row, x, 2],
        )
        white, yellow = white + area[row, x, 3], yellow + area[row, x, 4]
        store(strip, _WALKWAY, x, (walkway, kerb, road))
        strip[at(_WHITE, x)], strip[at(_YELLOW, x)] = white, yellow
        if not strip[at(WEIGHT, x)]:
            continue
        depth = strip[at(DEPTH, x)]
        east, north, _ = plus(eye, load(strip, RAY, x), depth)
        found[at(_STAINS, x)] = blotch(blotches, east * _STAIN_DENSITY, north * _STAIN_DENSITY)
        if abs(road) > 0.01:
            found[at(_TARMAC, x)] = _texel_of(texels, tarmac, east, north, levels[2])
        if abs(walkway) > 0.01:
            found[at(_PAVING, x)] = _texel_of(texels, pavement, east, north, levels[1])
        if abs(road) + abs(walkway) < 0.99:
            found[at(_VERGE, x)] = _texel_of(texels, verge, east, north, levels[0])
        labels[row, x], depths[row, x] = ground_label(walkway, road, white, yellow), depth


@njit(cache=True, fastmath=True, inline="always")
def ground_label(walkway: float, road: float, white: float, yellow: float) -> int:
    """From the share of a pixel that each layer covers, with either sign."""
    if abs(road) > 0.5:
        return _LABELS[3] if abs(white) + abs(yellow) > 0.35 else _LABELS[2]
    return _LABELS[1] if 2 * abs(walkway) + abs(road) > 1 else _LABELS[0]


@njit(cache=True, fastmath=True, inline="always")
def _texel_of(texels: np.ndarray, surface: Surface, east: float, north: float, level: int) -> int:
    return texel(texels, surface.texture, east * surface.density, north * surface.density, level)


@njit(cache=True, fastmath=True, error_model="numpy")
def shade_ground(
    strip: np.ndarray, found: np.ndarray, width: int, ground: Ground, light: Light
) -> None:
    """Makes the strip's next layer out of what `find_ground` left."""
    damp, one = F(1 - 0.35 * light.wetness), F(1)
    for x in range(width):
        walkway, kerb, road = (
            _covered(strip, _WALKWAY, x),
            _covered(strip, _KERB, x),
            _covered(strip, _ROAD, x),
        )
        stain, patch, age, _ = channels_of(found[at(_STAINS, x)])
        stain *= unit_range(one - F(1 / _STAINS_SHOW) * strip[at(DEPTH, x)])
        beside = one / (F(1.001) - road)  # takes shares of the pixel to shares of what is no road
        paving = _colour_of(ground.pavement, found[at(_PAVING, x)], stain, one)
        paving = mix(paving, single(ground.kerb), unit_range((kerb - road) * beside))
        colour = _colour_of(ground.verge, found[at(_VERGE, x)], stain, one)
        colour = mix(colour, paving, unit_range(walkway * beside))
        tarmac = _colour_of(
            ground.road, found[at(_TARMAC, x)], stain, unit_range(F(6) * age - F(2.2))
        )
        colour = mix(colour, scaled(tarmac, one - F(ground.patches) * patch), road)
        roughness = channels_of(found[at(_TARMAC, x)])[0]
        unworn = road * (one - F(ground.wear) * unit_range(F(4) * age - F(1.2) + F(2) * roughness))
        colour = mix(colour, single(ground.white), _covered(strip, _WHITE, x) * unworn)
        colour = mix(colour, single(ground.yellow), _covered(strip, _YELLOW, x) * unworn)
        store(strip, ALBEDO, x, scaled(colour, damp))
        # A wet road is darker, and mirrors the sky where one looks along it.
        puddle = F(light.wetness) * (road + F(0.6) * walkway) * unit_range(F(0.7) - stain)
        strip[at(SKY_SHARE, x)] = puddle * unit_range(F(0.6) + F(1.6) * strip[at(RAY + 2, x)])
    ambient, sun = (
        single(light.ambient),
        single(scaled(light.sun, 0.35 + 0.65 * light.towards_sun[2])),
    )
    for x in range(width):
        shadow, strip[at(WINDOW, x)] = strip[at(_SHADOW, x)], F(0)
        store(
            strip,
            LIT,
            x,
            plus(scaled(ambient, unit_range(F(2) - shadow)), sun, unit_range(one - shadow)),
        )


@njit(cache=True, fastmath=True, inline="always")
def _covered(strip: np.ndarray, channel: int, x: int) -> float:
    return unit_range(abs(strip[at(channel, x)]))


@njit(cache=True, fastmath=True, inline="always")
def _colour_of(surface: Surface, value: int, stain: float, cracks: float) -> Vector:
    tone, second, _, _ = channels_of(value)
    colour = mix(single(surface.colour), single(surface.second), second * cracks)
    return scaled(colour, F(1) + F(surface.contrast) * tone + F(surface.stains) * stain)
