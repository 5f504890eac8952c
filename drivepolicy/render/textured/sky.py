"""Shades the sky: its gradient, clouds, and distant hills."""

import math

import numpy as np
from numba import njit

from drivepolicy.render.textured.look import Light
from drivepolicy.render.textured.strip import COLOUR, RAY, SPARE, at, load, store
from drivepolicy.render.textured.textures import blotch, channels_of
from drivepolicy.render.textured.vectors import F, mix, plus, single, times, unit_range

_CLOUD_DENSITY, _SKYLINE_DENSITY = 88.0, 280.0  # texels to a unit of slope, and to a radian
_SKYLINE, _SKYLINE_DISTANCE = (62.0, 80.0, 66.0), 330.0  # its colour; m
_HIGHEST = 1.6  # times a look's `skyline`
_EAST, _NORTH, _SLOPE, _REACH = range(SPARE, SPARE + 4)
_CLOUD, _RIDGE = 0, 1  # channels of `found`


@njit(cache=True, fastmath=True, error_model="numpy")
def shade_sky(
    strip: np.ndarray, found: np.ndarray, width: int, light: Light, blotches: np.ndarray
) -> None:
    """Sets the strip's colour. `found` is a strip for texels."""
    for x in range(width):
        east, north, up = load(strip, RAY, x)
        inverse = F(1) / math.sqrt(east * east + north * north + F(1e-9))
        store(strip, _EAST, x, (east * inverse, north * inverse, up * inverse))
        strip[at(_REACH, x)] = F(_CLOUD_DENSITY) / (abs(up) * inverse + F(0.12))
    for x in range(width):
        (east, north, slope), reach = load(strip, _EAST, x), strip[at(_REACH, x)]
        found[at(_CLOUD, x)] = blotch(blotches, east * reach, north * reach)
        if slope < _HIGHEST * light.skyline:
            found[at(_RIDGE, x)] = blotch(
                blotches, east * _SKYLINE_DENSITY, north * _SKYLINE_DENSITY
            )

    haze = _SKYLINE_DISTANCE**2 / (_SKYLINE_DISTANCE**2 + light.visibility**2)
    hills = single(mix(times(_SKYLINE, plus(light.ambient, light.sun, 0.6)), light.horizon, haze))
    horizon, zenith, cloud = single(light.horizon), single(light.zenith), single(light.cloud)
    cover, skyline = F(1.3 * light.cloud_cover - 0.7), F(light.skyline)
    for x in range(width):
        slope = strip[at(_SLOPE, x)]
        density, ridge = channels_of(found[at(_CLOUD, x)])[0], channels_of(found[at(_RIDGE, x)])[0]
        cloudy = unit_range(F(2.2) * (density + cover)) * unit_range(F(9) * slope)
        colour = mix(mix(horizon, zenith, unit_range(F(2.6) * slope)), cloud, cloudy)
        hilly = unit_range(F(400) * (skyline * (F(_HIGHEST - 1) + ridge) - slope))
        store(strip, COLOUR, x, mix(colour, hills, hilly))
