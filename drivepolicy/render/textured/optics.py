"""What a real camera on a real car does to a picture."""

import math
from functools import cache, lru_cache

import cv2
import numpy as np
from numba import njit
from scipy.spatial.transform import Rotation

from drivepolicy.base.seeds import derive_rng
from drivepolicy.render.textured.look import Light, Optics
from drivepolicy.render.textured.palette import Label
from drivepolicy.render.textured.vectors import mix, times
from drivepolicy.world.scene import WorldState

_DIVE, _LEAN = np.radians(0.25), np.radians(0.4)  # for each m/s² of braking, and sideways
_HILL_LENGTHS = 23.0, 37.0  # m for each radian of their waves
_NOISE = 2**16  # samples of grain
_BONNET = Label.BONNET.value


def body_tilt(state: WorldState, optics: Optics) -> np.ndarray:
    """[4, 4]: how the body pitches and rolls over its ground, which no calibration knows."""
    (x, y), (short, long) = state.pose[:2].tolist(), _HILL_LENGTHS
    pitch = optics.hills * math.sin(x / short + y / long) - _DIVE * state.acceleration
    roll = optics.hills * math.sin(y / short - x / long) + _LEAN * state.speed * state.yaw_rate
    tilt = np.eye(4)
    tilt[:3, :3] = Rotation.from_rotvec((roll, pitch, 0.0)).as_matrix()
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
def expose(
    optics: Optics, noise: np.ndarray, seed: int, canvas: np.ndarray, image: np.ndarray
) -> None:
    """From `canvas` to the uint8 `image`, both [3, height, width]."""
    height, width = canvas.shape[1:]
    single = np.float32
    saturation, amount, vignette = (
        single(optics.saturation),
        single(optics.grain),
        single(optics.vignette / 2),
    )
    grey = np.empty(width, np.float32)
    for row in range(height):
        start, down = ((seed + row) * 2654435761 >> 8) % _NOISE, single((2 * row / height - 1) ** 2)
        own, step = noise[start : start + width], single(2 / width)
        red, green, blue = canvas[0, row], canvas[1, row], canvas[2, row]
        for x in range(width):
            grey[x] = single(0.3) * red[x] + single(0.59) * green[x] + single(0.11) * blue[x]
        for channel in range(3):
            line, target = canvas[channel, row], image[channel, row]
            gain = single(optics.gains[channel if saturation else 1])
            for x in range(width):
                across = single(np.int32(x)) * step - single(1.0)
                value = grey[x] + saturation * (line[x] - grey[x])
                value = value * gain * (single(1.0) - vignette * (across * across + down))
                target[x] = np.int32(min(max(value + amount * own[x], single(0.0)), single(255.0)))


def develop(images: np.ndarray, optics: Optics) -> np.ndarray:
    """Blur and the tone curve, for uint8 [camera, 3, height, width]."""
    planes = cv2.LUT(images.reshape(-1, images.shape[-1]), _tone_curve(optics.gamma))
    if optics.blur:
        for plane in planes.reshape(-1, *images.shape[2:]):
            cv2.GaussianBlur(plane, (3, 3), optics.blur, dst=plane)
    return planes.reshape(images.shape)


@lru_cache(64)
def _tone_curve(gamma: float) -> np.ndarray:
    return np.asarray(np.rint(255 * np.linspace(0.0, 1.0, 256) ** gamma), np.uint8)
