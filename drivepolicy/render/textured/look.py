"""All that is drawn by chance for one drive: its surfaces, its weather and its camera."""

from functools import lru_cache
from typing import NamedTuple, get_args

import numpy as np

from drivepolicy.base.choices import Weather
from drivepolicy.base.seeds import derive_rng
from drivepolicy.render.textured.palette import Material, random_palette, rgb
from drivepolicy.render.textured.shapes import When
from drivepolicy.render.textured.textures import SIZE, Texture

Colour = tuple[float, float, float]

_KERB_LINES = (0, 0, 0, When.KERB_LINE, When.KERB_LINE | When.SECOND_KERB_LINE)
_PLAIN = 0.1  # the share of looks with smooth, even surfaces, as many simulators have


class Surface(NamedTuple):
    texture: int
    density: float  # texels to a metre
    contrast: float
    stains: float  # how much its brightness changes over several metres
    colour: Colour
    second: Colour  # of its cracks, joints or bare spots


class Ground(NamedTuple):
    verge: Surface
    pavement: Surface
    road: Surface
    kerb: Colour
    white: Colour
    yellow: Colour
    patches: float  # how much darker the road is where it was mended
    wear: float  # the share of the paint that is gone


class Light(NamedTuple):
    sun: Colour  # on a face that looks straight at it, where 1 shows a colour as it is
    ambient: Colour
    towards_sun: tuple[float, float, float]
    horizon: Colour
    zenith: Colour
    cloud: Colour
    cloud_cover: float  # from 0 to 1
    skyline: float  # how high distant hills and woods rise, as a slope
    visibility: float  # m at which haze takes half of a colour
    darkness: float  # from 0 to 1: how much lamps and windows show
    headlamps: float
    wetness: float


class Optics(NamedTuple):
    gains: Colour
    lift: float  # of the middle tones, from -1 to 1
    saturation: float
    vignette: float
    blur: float  # the share of a pixel that goes to each neighbour
    grain: float  # levels of 255
    rain: float
    bonnet: float  # the share of a forward camera's height that it hides
    bonnet_colour: Colour
    hills: float  # rad by which the land pitches and rolls the car
    sway: float  # multiplies how far the body dives as it brakes, and leans in a bend


class Look(NamedTuple):
    weather: Weather
    ground: Ground
    light: Light
    optics: Optics
    palette: np.ndarray  # [material, choice, 3]
    detail: float  # multiplies the contrast of every model's texture
    flags: int  # of `When`, that hold for every model


class _Sky(NamedTuple):
    """Of one weather. Pairs are the ends of ranges."""

    sun: tuple[float, float]
    ambient: tuple[float, float]
    elevation: tuple[float, float]  # degrees
    colours: str  # of sunlight, ambient light, the horizon, the zenith and clouds
    cloud_cover: tuple[float, float]
    visibility: tuple[float, float]
    darkness: float = 0.0


_SKIES: dict[Weather, _Sky] = {
    "sun": _Sky(
        (0.5, 0.9),
        (0.4, 0.65),
        (22, 70),
        "fff4dc e4f0ff c4d8ec 4884d8 f8f8fc",
        (0, 0.55),
        (250, 700),
    ),
    "overcast": _Sky(
        (0, 0), (0.75, 1.1), (40, 60), "ffffff f8fcff d4d8dc c0c4cc 989ca8", (0.3, 1), (180, 500)
    ),
    "dusk": _Sky(
        (0.3, 0.7),
        (0.3, 0.5),
        (7, 16),
        "ffa860 dcd8ff f0b080 405080 786078",
        (0, 0.6),
        (180, 400),
        0.6,
    ),
    "night": _Sky(
        (0, 0),
        (0.12, 0.3),
        (40, 60),
        "ffffff f0e8ff 1c1c28 060814 181820",
        (0, 0.7),
        (120, 300),
        1.0,
    ),
    "rain": _Sky(
        (0, 0),
        (0.55, 0.85),
        (40, 60),
        "ffffff ecf4ff a8b0b8 888e98 686c78",
        (0.5, 1),
        (80, 170),
        0.3,
    ),
    "fog": _Sky(
        (0, 0), (0.7, 1.0), (40, 60), "ffffff f8fcff c8cccc c4c8cc c8cccc", (0, 0.1), (45, 80), 0.3
    ),
}
_HOW_COMMON = (0.33, 0.27, 0.1, 0.1, 0.1, 0.1)
_VERGES = (  # with how common each is
    (Texture.GRASS, "587838 688040 486430 84884c", "786848", 0.62),
    (Texture.GRAVEL, "988c78 88847c b09c78 6c5c48", "586838", 0.26),
    (Texture.GRASS, "e8ecf4 dce0e8", "a8acb0", 0.12),  # snow
)


@lru_cache(64)
def look_of(seed: int, weather: Weather | None = None) -> Look:
    """Returns surfaces, light and camera faults for `render_textured`.

    Args:
        seed: It gives the same surfaces in every weather.
        weather: By default, the seed chooses one.
    """
    rng = derive_rng("look", seed)
    any_weather = get_args(Weather)[rng.choice(len(_SKIES), p=_HOW_COMMON)]
    weather, detail = (
        weather or any_weather,
        0.0 if rng.random() < _PLAIN else rng.uniform(0.7, 1.2),
    )
    ground, palette = _ground(rng, detail), random_palette(rng)
    palette[Material.KERBSTONE] = ground.kerb
    palette[Material.GUTTER] = np.multiply(ground.road.colour, rng.uniform(0.6, 1.3))
    paint = ground.yellow if rng.random() < 0.8 else ground.white
    palette[Material.KERB_LINE] = np.average([paint, ground.road.colour], 0, [1, rng.uniform(0, 2)])
    flags = When.GUTTER * (rng.random() < 0.4) | _KERB_LINES[rng.integers(len(_KERB_LINES))]
    if rng.random() < 0.15:  # autumn
        palette[Material.FOLIAGE, ::2] *= (1.9, 1.1, 0.8)
    light = _light(rng, weather)
    optics, flags = _optics(rng, light, palette), flags | When.DARK * (light.darkness > 0)
    return Look(weather, ground, light, optics, palette, max(detail, 0.5), int(flags))


def _colour(values: np.ndarray) -> Colour:
    red, green, blue = values.tolist()
    return red, green, blue


def _near(rng: np.random.Generator, colour: np.ndarray, gain: float, tint: float) -> np.ndarray:
    return np.asarray(colour * rng.uniform(1 - gain, 1 + gain) * rng.uniform(1 - tint, 1 + tint, 3))


def _ground(rng: np.random.Generator, detail: float) -> Ground:
    def surface(texture: int, contrast: float, colour: np.ndarray, second: np.ndarray) -> Surface:
        second = colour + min(detail, 1.0) * rng.uniform(0.3, 1.0) * (second - colour)
        amounts = detail * contrast * rng.uniform(0.4, 1.3), detail * rng.uniform(0.05, 0.4)
        density = SIZE / rng.uniform(4.5, 8.0)
        return Surface(int(texture), density, *amounts, _colour(colour), _colour(second))

    texture, codes, bare, _ = _VERGES[rng.choice(len(_VERGES), p=[x[-1] for x in _VERGES])]
    verge = surface(texture, 0.4, _near(rng, rng.choice(rgb(codes)), 0.15, 0.05), rgb(bare)[0])
    tarmac = _near(rng, np.full(3, rng.triangular(32, 85, 185)), 0.0, 0.04)
    paving = _near(rng, rng.choice(rgb("a8a49c 989898 b4a890 987868 787878 606064")), 0.2, 0.03)
    if rng.random() < 0.4:  # then only the kerb tells it from the road
        paving = _near(rng, 1.15 * tarmac, 0.2, 0.04)
    roads = rng.choice([Texture.ASPHALT, Texture.CONCRETE, Texture.COBBLES], p=[0.82, 0.11, 0.07])
    pavements = rng.choice([Texture.SLABS, Texture.ASPHALT, Texture.COBBLES], p=[0.5, 0.35, 0.15])
    return Ground(
        verge=verge,
        pavement=surface(int(pavements), 0.25, paving, 0.5 * paving),
        road=surface(int(roads), 0.25, tarmac, 0.5 * tarmac),
        kerb=_colour(_near(rng, rgb("a8a6a0")[0], 0.25, 0.02)),
        white=_colour(_near(rng, rgb("e8e8e4")[0], 0.07, 0.02)),
        yellow=_colour(_near(rng, rgb("e0bc40")[0], 0.1, 0.05)),
        patches=detail * rng.uniform(-0.15, 0.35) * (rng.random() < 0.7),
        wear=min(detail, 1.0) * rng.uniform(0.0, 0.95) ** 2,
    )


def _light(rng: np.random.Generator, weather: Weather) -> Light:
    sky = _SKIES[weather]
    sun, ambient, *air = rgb(sky.colours)
    brightness = rng.uniform(0.85, 1.25)  # a camera often burns the sky out
    horizon, zenith, cloud = (_colour(_near(rng, brightness * x, 0.05, 0.03)) for x in air)
    bearing, elevation = rng.uniform(-np.pi, np.pi), np.radians(rng.uniform(*sky.elevation))
    towards = np.cos(elevation) * np.array([np.cos(bearing), np.sin(bearing), np.tan(elevation)])
    return Light(
        sun=_colour(sun / 255 * rng.uniform(*sky.sun)),
        ambient=_colour(_near(rng, ambient / 255 * rng.uniform(*sky.ambient), 0.0, 0.03)),
        towards_sun=_colour(towards),
        horizon=horizon,
        zenith=zenith,
        cloud=cloud,
        cloud_cover=rng.uniform(*sky.cloud_cover),
        skyline=rng.uniform(0.01, 0.07) * (rng.random() < 0.8),
        visibility=rng.uniform(*sky.visibility),
        darkness=sky.darkness,
        headlamps=rng.uniform(0.35, 0.7) * sky.darkness**3,
        wetness=rng.uniform(0.5, 1.0) * (weather == "rain"),
    )


def _optics(rng: np.random.Generator, light: Light, palette: np.ndarray) -> Optics:
    def sometimes(share: float, low: float, high: float) -> float:
        return rng.uniform(low, high) * (rng.random() < share)

    exposure = (light.ambient[1] + 0.5 * light.sun[1]) ** -0.3  # it makes up for part of the light
    return Optics(
        gains=_colour(_near(rng, np.full(3, exposure), 0.22, 0.04)),
        lift=rng.uniform(-0.25, 0.35) + 0.3 * light.darkness,
        saturation=sometimes(0.88, 0.6, 1.2),
        vignette=sometimes(0.5, 0.0, 0.35),
        blur=sometimes(0.5, 0.03, 0.22),
        grain=sometimes(0.6, 1.0, 4.0) + 3.0 * light.darkness**2,
        rain=light.wetness,
        bonnet=sometimes(0.25, 0.04, 0.14),
        bonnet_colour=_colour(palette[Material.BODYWORK, 0]),
        hills=sometimes(0.7, 0.0, np.radians(1.2)),
        sway=rng.uniform(0.5, 1.5),
    )
