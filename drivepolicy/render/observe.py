"""The one function that turns the world into an observation, for training and both loops."""

import numpy as np

from drivepolicy.geometry.cameras import Rig
from drivepolicy.render.views import render_cameras
from drivepolicy.world.observation import ImageKind, Observation, limit_or_default
from drivepolicy.world.scene import Moment


def observe(
    moment: Moment, rig: Rig, images: ImageKind, photos: np.ndarray | None = None
) -> Observation:
    """`rig` is the planner's own, from `Needs.rig`. `photos` are used only if asked for."""
    pixels: np.ndarray | None
    if not rig.names:
        pixels = np.empty((0, 3, 0, 0), np.uint8)
    elif images == "rendered":
        pixels = render_cameras(moment, rig)
    elif images == "blank":
        pixels = np.full((len(rig.names), 3, *rig.sizes[0]), 128, np.uint8)
    else:
        pixels = photos
    return Observation(
        speed=moment.speed,
        speed_limit=limit_or_default(moment.speed_limit),
        command=moment.command,
        rig=rig,
        pixels=pixels,
    )
