"""What a car knows now."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from drivepolicy.base.errors import MissingPhotosError
from drivepolicy.geometry.cameras import Rig
from drivepolicy.world.route import Command

DEFAULT_SPEED_LIMIT = 50 / 3.6

BLANK = 128  # every value of a blank image

ImageKind = Literal["photos", "rendered", "reprojected", "blank"]


def limit_or_default(speed_limit: float) -> float:
    """The limit to drive by, given a map's, which is NaN where it has none."""
    return DEFAULT_SPEED_LIMIT if math.isnan(speed_limit) else speed_limit


@dataclass(frozen=True, eq=False)
class PastFrame:
    rig: Rig  # where the cameras were then, in the ego frame of now
    images: np.ndarray


@dataclass(frozen=True, eq=False)
class Observation:
    """No map, no boxes and no future."""

    speed: float  # m/s
    speed_limit: float  # m/s: the map's, else 50 km/h
    command: Command
    rig: Rig  # the calibration of exactly these images
    pixels: np.ndarray | None  # None where the sample has no photos
    past: tuple[PastFrame, ...] = ()  # newest first; fewer than asked for as a drive begins
    time: float = 0.0  # s since the drive began
    acceleration: float = 0.0  # m/s², over the last 0.3 s
    yaw_rate: float = 0.0  # rad/s, likewise

    def with_own_rigs(self) -> "Observation":
        """Rigs are shared between observations, and a planner may change what it is handed."""
        past = tuple(PastFrame(frame.rig.copy(), frame.images) for frame in self.past)
        return replace(self, rig=self.rig.copy(), past=past)

    @property
    def images(self) -> np.ndarray:
        """RGB uint8 [camera, 3, height, width], in the order of `rig.names`.

        Raising here is how evaluation learns that a planner looks at its images, so that blind
        planners are scored on every sample and the others only where there are photos.
        """
        if self.pixels is None:
            raise MissingPhotosError("this sample has no photos")
        return self.pixels
