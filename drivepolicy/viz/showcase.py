"""Rendered views for people to look at, where no planner's own images are meant."""

import numpy as np

from drivepolicy.geometry.cameras import Rig
from drivepolicy.render.textured.views import look_for, render_textured
from drivepolicy.world.scene import WorldState


def showcase(state: WorldState, rig: Rig) -> np.ndarray:
    """The textured look in sunshine, through a faultless camera on which drawn lines stay true."""
    look = look_for(state, weather="sun")
    clean = look.optics._replace(
        saturation=1.0, blur=0.0, grain=0.0, bonnet=0.0, hills=0.0, sway=0.0
    )
    return render_textured(state, rig, look._replace(optics=clean)).images
