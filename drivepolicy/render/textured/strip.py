"""One row of pixels while it is being shaded.

Its channels lie a fixed distance apart in one flat array, and all arithmetic on them is in single
precision. Both let the compiler work on eight pixels at once, which is why constants are `F(...)`.
"""

import numpy as np
from numba import njit

from drivepolicy.base.limits import IMAGE_SIDE
from drivepolicy.render.textured.look import Light
from drivepolicy.render.textured.vectors import F, Vector, dot, mix, plus, single, times, unit_range

STRIDE = IMAGE_SIDE + 16  # no power of two, or all channels would share the same lines of the cache
# Channels of three: each pixel's ray, its colour so far, and the next layer's colour and light.
RAY, COLOUR, ALBEDO, LIT = 0, 3, 6, 9
# The rest of that layer: its depth, its lit window, its share of the sky's colour and of the pixel.
DEPTH, WINDOW, SKY_SHARE, WEIGHT = 12, 13, 14, 15
SPARE = 16  # and on, for any stage's own use
CHANNELS = SPARE + 8

_WINDOW_LIGHT, _BEAM = (235.0, 195.0, 120.0), (1.0, 0.96, 0.85)


@njit(cache=True, inline="always")
def at(channel: int, x: int) -> np.uint64:
    return np.uint64(channel * STRIDE + x)


@njit(cache=True, inline="always")
def load(strip: np.ndarray, channel: int, x: int) -> Vector:
    return strip[at(channel, x)], strip[at(channel + 1, x)], strip[at(channel + 2, x)]


@njit(cache=True, inline="always")
def store(strip: np.ndarray, channel: int, x: int, value: Vector) -> None:
    strip[at(channel, x)], strip[at(channel + 1, x)], strip[at(channel + 2, x)] = value


@njit(cache=True, fastmath=True, error_model="numpy")
def add_layer(
    strip: np.ndarray, start: int, end: int, light: Light, eye_height: float, forward: Vector
) -> None:
    """Lights the layer, with the ego's headlamps too, and lays it over the colour through haze."""
    east, north, _ = single(forward)
    for x in range(start, end if light.headlamps > 0.1 else 0):
        ray, depth = load(strip, RAY, x), strip[at(DEPTH, x)]
        ahead, aside = (
            depth * (ray[0] * east + ray[1] * north),
            depth * (ray[1] * east - ray[0] * north),
        )
        off_axis, up = aside / (F(0.36) * abs(ahead) + F(1)), F(eye_height) + depth * ray[2]
        beam = unit_range(F(1.15) - off_axis * off_axis) * unit_range(F(0.33) * ahead - F(0.7))
        beam *= unit_range(F(1.8) - F(0.7) * up) / (F(1) + F(24.0**-2) * ahead * ahead)
        store(strip, LIT, x, plus(load(strip, LIT, x), single(_BEAM), F(light.headlamps) * beam))
    glow, horizon, visibility = F(light.darkness**2), single(light.horizon), F(light.visibility**2)
    for x in range(start, end):
        ray, depth = load(strip, RAY, x), strip[at(DEPTH, x)]
        colour = times(load(strip, ALBEDO, x), load(strip, LIT, x))
        colour = plus(colour, single(_WINDOW_LIGHT), strip[at(WINDOW, x)] * glow)
        distance = depth * depth * dot(ray, ray)  # squared, as is `visibility`
        colour = mix(
            colour, horizon, max(distance / (distance + visibility), strip[at(SKY_SHARE, x)])
        )
        store(strip, COLOUR, x, mix(load(strip, COLOUR, x), colour, strip[at(WEIGHT, x)]))
