"""The one function that turns the world into an observation, for training and both loops."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drivepolicy.geometry.cameras import Rig
from drivepolicy.geometry.poses import matrix_from_pose, to_local
from drivepolicy.render.style import DAYLIGHT, Style
from drivepolicy.render.views import render_cameras
from drivepolicy.world.observation import BLANK, ImageKind, Observation, PastFrame, limit_or_default
from drivepolicy.world.scene import Moment


class Shot(NamedTuple):
    """One firing of the cameras."""

    moment: Moment
    rig: Rig  # the planner's own, from `Needs.rig`
    photos: np.ndarray | None = None  # logged or reprojected; used only if asked for
    style: Style = DAYLIGHT


def observe(shots: Sequence[Shot], images: ImageKind) -> Observation:
    """`shots` go back in time from the present one."""
    now, past = shots[0].moment, []
    for shot in shots[1:]:
        if (pixels := _pixels(shot, images)) is None:
            break
        now_from_then = matrix_from_pose(to_local(shot.moment.pose, now.pose))
        rig = replace(shot.rig, ego_from_camera=now_from_then @ shot.rig.ego_from_camera)
        past.append(PastFrame(rig, pixels))
    return Observation(
        speed=now.speed,
        speed_limit=limit_or_default(now.speed_limit),
        command=now.command,
        rig=shots[0].rig,
        pixels=_pixels(shots[0], images),
        past=tuple(past),
        time=now.time,
        acceleration=now.acceleration,
        yaw_rate=now.yaw_rate,
    )


def _pixels(shot: Shot, images: ImageKind) -> np.ndarray | None:
    if not shot.rig.names:
        return np.empty((0, 3, 0, 0), np.uint8)
    if images == "rendered":
        return render_cameras(shot.moment, shot.rig, shot.style)
    if images == "blank":
        return np.full((len(shot.rig.names), 3, *shot.rig.sizes[0]), BLANK, np.uint8)
    return shot.photos
