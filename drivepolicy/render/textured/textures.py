"""Every texture, drawn from fixed seeds when first needed. They repeat without seams.

A texture has no colours, only four channels. `tone` brightens or darkens, `second` mixes in a
face's second colour, `lit` glows at night, and `solid` cuts a shape out of a quad.
"""

from collections.abc import Callable
from enum import IntEnum, auto
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from drivepolicy.base.seeds import derive_rng
from drivepolicy.render.textured.vectors import F

SIZE, LEVELS = 256, 9  # texels a side, and mipmap levels
_LEVEL_STARTS = np.cumsum([0, *((SIZE >> level) ** 2 for level in range(LEVELS))])
_LEVEL_OF = np.log2(np.arange(SIZE + 1).clip(min=1)).astype(np.uint8)  # by texels to a pixel
_TEXELS = int(_LEVEL_STARTS[-1])
_BLOTCHES = 4 * SIZE
_V, _U = (np.indices((SIZE, SIZE), np.float32) + 0.5) / SIZE  # v points up


class Texture(IntEnum):
    PLAIN = 0
    ASPHALT = auto()
    CONCRETE = auto()
    COBBLES = auto()
    SLABS = auto()
    GRASS = auto()
    GRAVEL = auto()
    BRICKS = auto()
    LEAVES = auto()
    STRIPES = auto()
    PICKETS = auto()
    RAILINGS = auto()
    HOUSE = auto()
    TERRACE = auto()
    SHOPS = auto()
    OFFICES = auto()
    SHEEN = auto()  # from here on, each is stretched over its quad once
    CLOTH = auto()
    DISC = auto()
    WHEEL = auto()
    SPOKES = auto()
    OCTAGON = auto()
    TRIANGLE = auto()
    BLOB = auto()
    OAK = auto()
    POPLAR = auto()
    PINE = auto()
    BARE_TREE = auto()


class _Channels(NamedTuple):
    tone: np.ndarray | float = 0.0  # about -1 to 1
    second: np.ndarray | float = 0.0  # 0 to 1, as are the others
    lit: np.ndarray | float = 0.0
    solid: np.ndarray | float = 1.0


def _noise(rng: np.random.Generator, coarsest: float, slope: float = 1.0) -> np.ndarray:
    """With a deviation of 1, and features from a texel up to the share `coarsest` of the side."""
    waves = np.hypot(*np.meshgrid(np.fft.rfftfreq(SIZE), np.fft.fftfreq(SIZE))) * SIZE
    spectrum = np.fft.rfft2(rng.standard_normal((SIZE, SIZE))) * (waves > 0)
    field = np.fft.irfft2(spectrum / np.maximum(waves, 1 / coarsest) ** slope)
    return np.asarray(field / field.std(), np.float32)


def _cells(rng: np.random.Generator, columns: int, rows: int, bond: float = 0.0) -> np.ndarray:
    """[3, row, column]: the place across and up within each cell, and a number for that cell."""
    row, up = np.divmod(_V * rows, 1)
    column, across = np.divmod(_U * columns + bond * row, 1)
    numbers = rng.random((rows, columns))[row.astype(int), column.astype(int) % columns]
    return np.stack([across, up, numbers])


def _tiles(rng: np.random.Generator, columns: int, rows: int, bond: float) -> _Channels:
    across, up, number = _cells(rng, columns, rows, bond)
    joints = (across < 1.2 * columns / SIZE) | (up < 1.2 * rows / SIZE)
    return _Channels(0.8 * (number - 0.5) + 0.22 * _noise(rng, 0.3, 0.8), joints * 1.0)


def _asphalt(rng: np.random.Generator) -> _Channels:
    cracks = (np.abs(_noise(rng, 0.4, 1.9)) < 0.025) & (_noise(rng, 0.5, 2.0) > -0.2)
    return _Channels(0.25 * _noise(rng, 0.02, 0.3) + 0.16 * _noise(rng, 0.25, 1.2), cracks * 1.0)


def _rough(coarsest: float, slope: float) -> Callable[[np.random.Generator], _Channels]:
    return lambda rng: _Channels(
        0.42 * _noise(rng, coarsest, slope), (_noise(rng, 0.2, 1.1) - 0.6).clip(0, 1)
    )


def _facade(
    rng: np.random.Generator, width: float, height: float, wall: np.ndarray, shops: bool = False
) -> _Channels:
    """Four bays by four storeys. `width` and `height` are a window's share of one."""
    across, up, number = _cells(rng, 4, 4)
    x, y = np.abs(across - 0.5) / width * 2, np.abs(up - 0.55) / height * 2
    door = (_V < 0.25) & (number < 0.3)
    y = np.where(door, np.abs(up - 0.35) / 0.4, y)
    if shops:
        x, y = np.where(_V < 0.25, [np.abs(across - 0.5) / 0.43, np.abs(up - 0.4) / 0.33], [x, y])
    frame, glass = np.maximum(x, y) < 1.15, (np.maximum(x, y) < 1) & (x > 0.05)
    inside = 1.6 * (number - 0.5) + 0.3 * _noise(rng, 0.1, 1.5)
    tone = np.where(glass, inside, np.where(frame, 0.95, wall - 0.5 * (up < 0.04)))
    fascia = shops * ((_V > 0.195) & (_V < 0.245)) * (0.3 + 0.7 * number)
    return _Channels(tone, np.maximum(glass, fascia), glass * (number > 0.62) * number)


def _tree(rng: np.random.Generator, clumps: int, taper: float, fullness: float) -> _Channels:
    """The crown is the upper two thirds, so that it hides no road user."""
    cover, light = np.full((2, SIZE, SIZE), -1.0, np.float32)
    for angle, reach, size in rng.random((clumps, 3)):
        up = 0.67 + 0.22 * np.sqrt(reach) * np.sin(2 * np.pi * angle)
        narrowing = 1 - taper * (up - 0.45) / 0.48
        across = 0.5 + 0.33 * np.sqrt(reach) * np.cos(2 * np.pi * angle) * narrowing
        radius = (0.07 + 0.05 * size) * (0.5 + 0.5 * narrowing)
        own = 1 - np.hypot((_U - across) / 1.25, _V - up) / radius
        light = np.where(own > cover.clip(max=0.15), (_V - up) / radius * 0.55, light)
        cover = np.maximum(cover, own)
    leaves = _noise(rng, 0.03, 0.9)
    crown = (cover.clip(max=0.5) + 0.26 * leaves > 1 - fullness) & (cover > -0.3)
    wood = np.zeros((SIZE, SIZE), np.uint8)
    cv2.line(wood, (128, 0), (126, 130), (1,), 11)
    for x, y, fork in rng.integers((45, 130, 80), (210, 235, 130), (14, 3)).tolist():
        cv2.line(wood, (127, fork), (x, y), (1,), 2)
    tone = light * crown + 0.38 * leaves + 1.2 * (_V - 0.68) * crown
    return _Channels(tone, (wood > 0) * ~crown * 1.0, 0.0, np.maximum(crown, wood))


def _round(sides: int, turn: float = 0.0) -> np.ndarray:
    """The distance from the middle, as 1 on the edge of a polygon that fits the texture."""
    angles = turn + 2 * np.pi * np.arange(sides)[:, None, None] / sides
    return np.asarray(((2 * _U - 1) * np.cos(angles) + (2 * _V - 1) * np.sin(angles)).max(axis=0))


def _drawings() -> dict[Texture, Callable[[np.random.Generator], _Channels]]:
    radius, octagon = np.hypot(2 * _U - 1, 2 * _V - 1), _round(8)
    spokes = np.cos(5 * np.arctan2(_V - 0.5, _U - 0.5))
    page = np.zeros((SIZE, SIZE), np.uint8)
    lettering = (
        cv2.putText(page, "STOP", (28, 156), cv2.FONT_HERSHEY_SIMPLEX, 2.6, (1,), 12)[::-1] > 0
    )
    triangle = np.minimum(_V / 2 - np.abs(_U - 0.5), 1 - _V)
    bars = (_U * 16) % 1
    return {
        Texture.PLAIN: lambda rng: _Channels(),
        Texture.ASPHALT: _asphalt,
        Texture.CONCRETE: lambda rng: _tiles(rng, 2, 2, 0.0),
        Texture.COBBLES: lambda rng: _tiles(rng, 24, 32, 0.5),
        Texture.SLABS: lambda rng: _tiles(rng, 8, 10, 0.5),
        Texture.GRASS: _rough(0.12, 0.75),
        Texture.GRAVEL: _rough(0.02, 0.5),
        Texture.BRICKS: lambda rng: _tiles(rng, 12, 32, 0.5),
        Texture.LEAVES: _rough(0.06, 1.1),
        Texture.STRIPES: lambda rng: _Channels(0.0, ((4 * _U + 4 * _V) % 1 < 0.5) * 1.0),
        Texture.PICKETS: lambda rng: _Channels(
            bars - 0.4, solid=(bars < 0.45) | (_V * 4 % 1 > 0.9)
        ),
        Texture.RAILINGS: lambda rng: _Channels(solid=(bars < 0.2) | (_V * 4 % 1 > 0.93)),
        Texture.HOUSE: lambda rng: _facade(rng, 0.4, 0.42, 0.2 * _noise(rng, 0.4, 1.1)),
        Texture.TERRACE: lambda rng: _facade(rng, 0.34, 0.55, 0.3 * _noise(rng, 0.03, 0.5)),
        Texture.SHOPS: lambda rng: _facade(rng, 0.42, 0.55, 0.25 * _noise(rng, 0.3, 0.8), True),
        Texture.OFFICES: lambda rng: _facade(rng, 0.86, 0.55, 0.12 * _noise(rng, 0.4, 1.2)),
        Texture.SHEEN: lambda rng: _Channels(1.3 * (_V - 0.55) + 0.2 * _noise(rng, 0.5, 2.2)),
        Texture.CLOTH: lambda rng: _Channels(0.4 * _noise(rng, 0.5, 1.9)),
        Texture.DISC: lambda rng: _Channels(0.5 - radius**2, solid=radius < 1),
        Texture.WHEEL: lambda rng: _Channels(0.7 * spokes, radius < 0.62, solid=radius < 1),
        Texture.SPOKES: lambda rng: _Channels(solid=np.abs(radius - 0.9) < 0.1),
        Texture.OCTAGON: lambda rng: _Channels(0.0, lettering | (octagon > 0.9), solid=octagon < 1),
        Texture.TRIANGLE: lambda rng: _Channels(0.0, triangle > 0.13, solid=triangle > 0),
        Texture.BLOB: lambda rng: _Channels(
            solid=((1 - _round(8) / 2 - _round(4) / 2) * 4).clip(0, 1)
        ),
        Texture.OAK: lambda rng: _tree(rng, 45, 0.1, 0.9),
        Texture.POPLAR: lambda rng: _tree(rng, 22, 0.35, 0.8),
        Texture.PINE: lambda rng: _tree(rng, 60, 0.95, 0.95),
        Texture.BARE_TREE: lambda rng: _tree(rng, 40, 0.2, 0.35),
    }


@cache
def atlas() -> np.ndarray:
    """All levels of all textures, end to end, with a texel's four channels in one int32."""
    levels = []
    for texture, draw in sorted(_drawings().items()):
        image = _as_bytes(draw(derive_rng("texture", texture.name)))
        levels += [
            cv2.resize(image, (SIZE >> level,) * 2, interpolation=cv2.INTER_AREA).ravel()
            for level in range(LEVELS)
        ]
    return np.concatenate(levels).view("<i4")


@cache
def blotches() -> np.ndarray:
    """One large, smooth texture. Its tone is clouds and stains, `second` the patches of a road,
    and `lit` the age of its surface.
    """
    rng = derive_rng("blotches")
    smooth = _as_bytes(
        _Channels(0.36 * _noise(rng, 0.3, 1.45), 0, 0.5 + 0.2 * _noise(rng, 0.15, 1.3))
    )
    thrice = cv2.resize(np.tile(smooth, (3, 3, 1)), (3 * _BLOTCHES,) * 2)  # to keep it seamless
    image = thrice[_BLOTCHES:-_BLOTCHES, _BLOTCHES:-_BLOTCHES].copy()
    for x, y, length, width in rng.integers((0, 0, 20, 10), (864, 864, 160, 48), (70, 4)):
        patches = image[..., 1].T if rng.random() < 0.5 else image[..., 1]
        patches[y : y + width, x : x + length] = rng.integers(256)
    return image.ravel().view("<i4")


def _as_bytes(channels: _Channels) -> np.ndarray:
    planes = np.broadcast_arrays(0.5 + np.divide(channels.tone, 2), *channels[1:], _U)[:4]
    return np.asarray(np.rint(255 * np.stack(planes, -1).clip(0, 1)), np.uint8)


@njit(cache=True, fastmath=True, inline="always")
def level_of(footprint: float) -> int:
    """The level at which a texel is as large as a pixel that covers `footprint` of the finest."""
    return int(_LEVEL_OF[min(np.uint32(np.int32(min(footprint, F(SIZE)))), np.uint32(SIZE))])


@njit(cache=True, fastmath=True, inline="always")
def texel(texels: np.ndarray, texture: int, u: float, v: float, level: int) -> int:
    """`u` and `v` count texels of the finest level."""
    column, row = (np.int64(u) & SIZE - 1) >> level, (np.int64(v) & SIZE - 1) >> level
    index = texture * _TEXELS + _LEVEL_STARTS[np.uint64(level)] + row * (SIZE >> level) + column
    return texels[np.uint64(index)]


@njit(cache=True, fastmath=True, inline="always")
def blotch(texels: np.ndarray, u: float, v: float) -> int:
    column, row = np.int64(u) & _BLOTCHES - 1, np.int64(v) & _BLOTCHES - 1
    return texels[np.uint64(row * _BLOTCHES + column)]


@njit(cache=True, fastmath=True, inline="always")
def channels_of(value: int) -> tuple[float, float, float, float]:
    """Tone, second, lit and solid."""
    return F(2) * _byte(value, 0) - F(1), _byte(value, 8), _byte(value, 16), _byte(value, 24)


@njit(cache=True, fastmath=True, inline="always")
def _byte(value: int, shift: int) -> float:
    return F(np.int32(value >> shift & 255)) * F(1 / 255)
