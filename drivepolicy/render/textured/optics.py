"""What a real camera on a real car does to a picture."""

import math
from functools import cache

import cv2
import numpy as np
from numba import njit

from drivepolicy.base.seeds import derive_rng
from drivepolicy.render.textured.look import Light, Optics
from drivepolicy.render.textured.palette import Label
from drivepolicy.render.textured.vectors import F, mix, times
from drivepolicy.world.scene import WorldState

_DIVE, _LEAN = np.radians(0.25), np.radians(0.4)  # for each m/s² of braking, and sideways
_HILL_LENGTHS = 23.0, 37.0  # m for each radian of their waves
_NOISE = 2**16  # samples of grain
_BONNET = Label.BONNET.value


def body_tilt(state: WorldState, optics: Optics) -> np.ndarray:
    """[4, 4]: how the body pitches and rolls over its ground, which no calibration knows."""
    (x, y), (short, long) = state.pose[:2].tolist(), _HILL_LENGTHS
    sideways = state.speed * state.yaw_rate
    pitch = optics.hills * math.sin(x / short + y / long) - optics.sway * _DIVE * state.acceleration
    roll = optics.hills * math.sin(y / short - x / long) + optics.sway * _LEAN * sideways
    tilt = np.eye(4)
    tilt[:3, :3] = cv2.Rodrigues(np.array([roll, pitch, 0.0]))[0]
    return tilt


@cache
def grain() -> np.ndarray:
    """It is long enough for any row of an image to begin anywhere in its first half."""
    return derive_rng("grain").standard_normal(2 * _NOISE, np.float32)


@njit(cache=True, fastmath=True)
def add_bonnet(
    optics: Optics, light: Light, canvas: np.ndarray, labels: np.ndarray, depths: np.ndarray
) -> None:
    height, width = labels.shape
    paint = times(optics.bonnet_colour, mix(light.ambient, light.sun, 0.3))
    for column in range(width):
        rise = optics.bonnet * height * (1 - 0.8 * (2 * column / width - 1) ** 2)
        for row in range(int(height - rise + 0.5), height):
            colour = mix(paint, light.horizon, 0.1 + 0.3 * (height - row) / max(rise, 1.0))
            canvas[0, row, column], canvas[1, row, column], canvas[2, row, column] = colour
            labels[row, column], depths[row, column] = _BONNET, 1.0


@njit(cache=True, fastmath=True)
def add_rain(
    optics: Optics, light: Light, noise: np.ndarray, seed: int, canvas: np.ndarray
) -> None:
    height, width = canvas.shape[1:]
    for drop in range(int(optics.rain * height * width / 130)):
        chance = (seed + drop) * 2654435761 >> 8
        x, top = chance % width, chance // width % height
        share = min(0.12 * abs(noise[chance % _NOISE]), 0.3) * min(width / 300, 1.0)
        for row in range(top, min(top + height // 14, height)):
            column = min(x + (row - top) // 6, width - 1)
            for channel in range(3):
                lighter = 1.25 * light.horizon[channel] - canvas[channel, row, column]
                canvas[channel, row, column] += share * lighter


@njit(cache=True, fastmath=True)
def blur(share: float, canvas: np.ndarray, spare: np.ndarray) -> None:
    """Each pixel takes `share` of each neighbour, first up and down and then sideways."""
    height, width = canvas.shape[1:]
    own, other = F(1 - 2 * share), F(share)
    for channel in range(3):
        for row in range(height):
            above, below = max(row - 1, 0), min(row + 1, height - 1)
            for x in range(width):
                neighbours = canvas[channel, above, x] + canvas[channel, below, x]
                spare[row, x] = own * canvas[channel, row, x] + other * neighbours
        for row in range(height):
            for x in range(width - 2):
                canvas[channel, row, x + 1] = own * spare[row, x + 1] + other * (
                    spare[row, x] + spare[row, x + 2]
                )


@njit(cache=True, fastmath=True)
def expose(
    optics: Optics, noise: np.ndarray, seed: int, canvas: np.ndarray, image: np.ndarray
) -> None:
    """From `canvas` to the uint8 `image`, both [3, height, width]."""
    height, width = canvas.shape[1:]
    saturation, lift, vignette = F(optics.saturation), F(optics.lift / 255), F(optics.vignette / 2)
    grey, shading, grains = np.empty((3, width), np.float32)
    for row in range(height):
        start, down = ((seed + row) * 2654435761 >> 8) % _NOISE, F((2 * row / height - 1) ** 2)
        for x in range(width):
            across = F(np.int32(x)) * F(2 / width) - F(1)
            shading[x] = F(1) - vignette * (across * across + down)
            grains[x] = F(optics.grain) * noise[np.uint64(start + x)]
        for x in range(width):
            grey[x] = (
                F(0.3) * canvas[0, row, x]
                + F(0.59) * canvas[1, row, x]
                + F(0.11) * canvas[2, row, x]
            )
        for channel in range(3):
            gain = F(optics.gains[channel if saturation else 1])
            for x in range(width):
                value = grey[x] + saturation * (canvas[channel, row, x] - grey[x])
                value = min(value * gain * shading[x], F(255))
                value += lift * value * (F(255) - value) + grains[x]
                image[channel, row, x] = np.int32(min(max(value, F(0)), F(255)))
