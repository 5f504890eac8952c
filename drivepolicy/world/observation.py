"""What a car knows now."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from drivepolicy.base.errors import MissingPhotosError
from drivepolicy.geometry.cameras import Rig
from drivepolicy.world.route import Command

DEFAULT_SPEED_LIMIT = 50 / 3.6

GREY = 128  # every value of a blank image


def limit_or_default(speed_limit: float) -> float:
    """The limit to drive by, given a map's, which is NaN where it has none."""
    return DEFAULT_SPEED_LIMIT if math.isnan(speed_limit) else speed_limit


@dataclass(frozen=True, eq=False)
class PastFrame:
    """An earlier frame of the same cameras.

    Attributes:
        rig: Where the cameras were then, in the ego frame of now.
        images: RGB uint8 [camera, 3, height, width].
    """

    rig: Rig
    images: np.ndarray


@dataclass(frozen=True, eq=False)
class Observation:
    """What a vehicle knows now. It holds no map, no boxes and nothing of the future.

    Attributes:
        speed: In m/s.
        speed_limit: In m/s. It is the map's, or else 50 km/h.
        command: The turn that a navigation system would announce.
        rig: The calibration of exactly these images.
        pixels: The same as `images`, but None where a sample has no photos.
        past: Earlier frames, newest first. As a drive begins there are fewer than were asked for.
        time: Seconds since the drive began.
        acceleration: In m/s², over the last 0.3 s.
        yaw_rate: In rad/s, over the last 0.3 s.
        extras: A float32 array for each of the `extras` in the planner's `Needs`, by name.
        of_classes: Whether the images show the true classes, as with `images="classes"`.
    """

    speed: float
    speed_limit: float
    command: Command
    rig: Rig
    pixels: np.ndarray | None
    past: tuple[PastFrame, ...] = ()
    time: float = 0.0
    acceleration: float = 0.0
    yaw_rate: float = 0.0
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    of_classes: bool = False

    def with_own_rigs(self) -> "Observation":
        """Rigs are shared between observations, and a planner may change what it is handed."""
        past = tuple(PastFrame(frame.rig.copy(), frame.images) for frame in self.past)
        return replace(self, rig=self.rig.copy(), past=past)

    @property
    def images(self) -> np.ndarray:
        """RGB uint8 [camera, 3, height, width], in the order of `rig.names`."""
        # Raising here is how evaluation learns that a planner looks at its images, so that blind
        # planners are scored on every sample and the others only where there are photos.
        if self.pixels is None:
            raise MissingPhotosError("this sample has no photos")
        return self.pixels
