"""A second way to render, which stands in for photos: dusk on pale roads, with blur and grain."""

import cv2
import numpy as np

from drivepolicy.geometry.cameras import Rig
from drivepolicy.render.style import Style
from drivepolicy.render.views import render_cameras
from drivepolicy.world.scene import WorldState

DUSK = Style(
    ground=np.array(
        [[70, 50, 40], [95, 80, 90], [60, 60, 70], [175, 165, 150], [40] * 3, [30, 60, 150]],
        np.float32,
    ),
    haze=np.array([235, 150, 90], np.float32),
    zenith=np.array([50, 40, 90], np.float32),
    sun=-2.0,
    exposure=np.array([1.0, 0.85, 0.7], np.float32),
)
_GRAIN = 12  # levels of brightness, either way


def photograph(state: WorldState, camera: Rig, rng: np.random.Generator) -> np.ndarray:
    """BGR [height, width, 3], as OpenCV saves it."""
    image = render_cameras(state, camera, DUSK)[0].transpose(1, 2, 0)[..., ::-1]
    grain = rng.integers(-_GRAIN, _GRAIN + 1, (*image.shape[:2], 1), np.int16)
    return (cv2.blur(np.ascontiguousarray(image), (2, 2)) + grain).clip(0, 255).astype(np.uint8)
