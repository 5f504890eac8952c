"""A plan, and what the planner saw, over a frame of the user's own video."""

import cv2
import numpy as np

from drivepolicy.data.dashcam.camera import Dashcam
from drivepolicy.evaluation.prediction import Frame
from drivepolicy.geometry.poses import to_local, to_world, transform_points
from drivepolicy.viz import drawing

_STEP = 0.1  # s of the plan in each piece of its ribbon
_OPACITY = 0.35
_INSET = 0.3  # share of the picture's width, and at most of its height
_MARGIN = 1.3  # times the view's half-width: further out, a lens's polynomial folds back
_NEAREST = 0.05  # m from the camera


def draw_overlay(frame: Frame, camera: Dashcam) -> np.ndarray:
    """A ribbon as wide as the vehicle, with a bar at each second. It draws on `frame.picture`."""
    picture, moment, latest = frame.picture, frame.moment, frame.latest
    if moment is None or latest is None:
        drawing.label(picture, f"{frame.time:.1f} s  no pose")
        return picture
    times = np.arange(0.0, latest.plan.times[-1] + _STEP / 2, _STEP)
    poses = to_local(to_world(latest.plan.at(times), latest.pose), moment.pose)
    across = np.array([[0.0, 0.5], [0.0, -0.5]]) * camera.rig.vehicle.width
    bars = _on_picture(to_world(across, poses[:, None]), camera)  # [time, side, 2]
    shown = ~np.isnan(bars).any(axis=(1, 2))
    painted = picture.copy()
    for i in np.flatnonzero(shown[:-1] & shown[1:]):
        drawing.fill_shape(painted, np.vstack([bars[i], bars[i + 1, ::-1]]), drawing.PLAN)
    cv2.addWeighted(painted, _OPACITY, picture, 1 - _OPACITY, 0.0, picture)
    seconds = shown & np.isclose(times, times.round())
    drawing.draw_lines(picture, bars[seconds], drawing.PLAN, max(len(picture) // 270, 1))
    if len(latest.seen):
        _add_inset(picture, drawing.pictures_of(latest.seen)[0])
    planned = np.hypot(*np.diff(poses[:, :2], axis=0).T).sum() / max(times[-1], _STEP)
    drawing.label(picture, f"{frame.time:.1f} s  {moment.command.name.lower()}")
    drawing.label(picture, f"{moment.speed:.1f} m/s, planned {planned:.1f}", 1)
    return picture


def _on_picture(ground: np.ndarray, camera: Dashcam) -> np.ndarray:
    """Pixels [..., 2] of points [..., 2] on the ground, and NaN for those far out of view."""
    points = np.column_stack([ground.reshape(-1, 2), np.zeros(ground.size // 2)])
    seen = transform_points(np.linalg.inv(camera.ego_from_camera), points)
    rays = seen[:, :2] / seen[:, 2:].clip(min=_NEAREST)
    pixels = camera.optics.pixels(rays)
    reach = np.abs(camera.optics.rays(np.zeros((1, 2)))).max() * _MARGIN
    pixels[(seen[:, 2] < _NEAREST) | (np.abs(rays).max(axis=1) > reach)] = np.nan
    return pixels.reshape(ground.shape)


def _add_inset(picture: np.ndarray, seen: np.ndarray) -> None:
    zoom = _INSET * min(np.divide(picture.shape[:2], seen.shape[:2]))
    height, width = (max(round(zoom * side), 1) for side in seen.shape[:2])
    picture[:height, -width:] = cv2.resize(seen, (width, height), interpolation=cv2.INTER_NEAREST)
