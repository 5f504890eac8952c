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
from drivepolicy.world.scene import WorldState


class CameraFrame(NamedTuple):
    """One firing of the cameras."""

    state: WorldState
    rig: Rig  # the planner's own, from `Needs.rig`
    photos: np.ndarray | None = None  # logged or reprojected; used only if asked for
    style: Style = DAYLIGHT


def observe(camera_frames: Sequence[CameraFrame], images: ImageKind) -> Observation:
    """`camera_frames` go back in time from the present one."""
    now, past = camera_frames[0].state, []
    for camera_frame in camera_frames[1:]:
        if (pixels := _pixels(camera_frame, images)) is None:
            break
        now_from_then = matrix_from_pose(to_local(camera_frame.state.pose, now.pose))
        rig = replace(
            camera_frame.rig, ego_from_camera=now_from_then @ camera_frame.rig.ego_from_camera
        )
        past.append(PastFrame(rig, pixels))
    return Observation(
        speed=now.speed,
        speed_limit=limit_or_default(now.speed_limit),
        command=now.command,
        rig=camera_frames[0].rig,
        pixels=_pixels(camera_frames[0], images),
        past=tuple(past),
        time=now.time,
        acceleration=now.acceleration,
        yaw_rate=now.yaw_rate,
    )


def _pixels(camera_frame: CameraFrame, images: ImageKind) -> np.ndarray | None:
    if not camera_frame.rig.names:
        return np.empty((0, 3, 0, 0), np.uint8)
    if images == "rendered":
        return render_cameras(camera_frame.state, camera_frame.rig, camera_frame.style)
    if images == "blank":
        return np.full(
            (len(camera_frame.rig.names), 3, *camera_frame.rig.sizes[0]), BLANK, np.uint8
        )
    return camera_frame.photos
