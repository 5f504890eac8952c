"""The colours and the light of a rendered world."""

from typing import NamedTuple

import numpy as np


class Style(NamedTuple):
    ground: np.ndarray  # [layer, 3]: bare ground, then each `Layer`
    haze: np.ndarray  # [3]
    zenith: np.ndarray  # [3]
    sun: float  # rad, in the world: faces towards it are brightest
    exposure: np.ndarray  # [3]: multiplies the whole image


DAYLIGHT = Style(
    ground=np.array(
        [[104, 128, 88], [166, 160, 150], [205, 205, 200], [78, 80, 86], [240] * 3, [232, 196, 60]],
        np.float32,
    ),
    haze=np.array([196, 208, 218], np.float32),
    zenith=np.array([110, 160, 220], np.float32),
    sun=0.9,
    exposure=np.ones(3, np.float32),
)


def random_style(rng: np.random.Generator) -> Style:
    """Near enough to daylight that yellow paint stays yellow, and a red light red."""

    def varied(colours: np.ndarray, brightness: float, hue: float) -> np.ndarray:
        gains = rng.uniform(1 - brightness, 1 + brightness, (*colours.shape[:-1], 1))
        return (colours * gains * rng.uniform(1 - hue, 1 + hue, colours.shape)).astype(np.float32)

    return Style(
        ground=varied(DAYLIGHT.ground, 0.15, 0.08),
        haze=varied(DAYLIGHT.haze, 0.15, 0.05),
        zenith=varied(DAYLIGHT.zenith, 0.2, 0.15),
        sun=rng.uniform(-np.pi, np.pi),
        exposure=varied(DAYLIGHT.exposure, 0.2, 0.05),
    )
