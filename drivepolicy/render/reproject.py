"""Logged photos as they would look from another pose, through the renderer's depth.

The renderer knows the ground and the boxes. All else is taken to stand far away, and what a box hid
in the photo is shown as that box. Both errors grow with the distance from where it was taken.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import cv2
import numpy as np

from drivepolicy.geometry.cameras import Rig, Size, fit_image
from drivepolicy.geometry.poses import rotate, to_local, to_world
from drivepolicy.render.raycast import nearest_solids
from drivepolicy.render.solids import REACH
from drivepolicy.render.views import camera_rays
from drivepolicy.world.scene import Moment, Scene

VALID_DISTANCE = 4.0  # m: at 55 km/h, a car on the log is never further from a keyframe
VALID_AGE = 2.0  # s: traffic has moved on
VALID_TURN = 20.0  # degrees: a third of each photo is then out of view
_HELD_KEYFRAMES = 8


class Album:
    """A scene's photos. `load` gives those of a keyframe [height, width, 3] for named cameras."""

    def __init__(
        self, scene: Scene, load: Callable[[int, Sequence[str]], Sequence[np.ndarray]]
    ) -> None:
        self._scene, self._load = scene, load
        self._photos = lru_cache(_HELD_KEYFRAMES)(self._fitted)

    def covers(self, moment: Moment, cameras: Sequence[str]) -> bool:
        return self._nearest(moment, cameras)[1] <= 1.0

    def view(self, moment: Moment, rig: Rig) -> np.ndarray:
        """RGB uint8 [camera, 3, height, width], from the nearest keyframe."""
        keyframe = self._nearest(moment, rig.names)[0]
        then = self._scene.moment(keyframe)
        sources, photos = self._photos(keyframe, rig.names, tuple(rig.sizes[0].tolist()))
        views, clouds = [], _seen_then(moment, rig, then)
        # Each camera keeps to its own photo. Its neighbours' are exposed otherwise.
        for photo, matrix, (points, rays) in zip(
            photos, sources.projections(), clouds, strict=True
        ):
            colours, seen = _read(photo, points @ matrix[:, :3].T + matrix[:, 3])
            in_that_direction = _read(photo, rays @ matrix[:, :3].T)[0]
            views.append(np.where(seen[..., None], colours, in_that_direction))
        return np.stack(views).transpose(0, 3, 1, 2)

    def _nearest(self, moment: Moment, cameras: Sequence[str]) -> tuple[int, float]:
        """The keyframe, and how far it is as a share of what is valid."""
        scene, keyframes = self._scene, self._scene.keyframes
        x, y, yaw = to_local(scene.ego.poses[keyframes.frames], moment.pose).T
        ages, turns = scene.keyframe_times - moment.time, np.degrees(yaw)
        shares = np.abs(
            [np.hypot(x, y) / VALID_DISTANCE, ages / VALID_AGE, turns / VALID_TURN]
        ).max(0)
        shares[~keyframes.has_photo[:, scene.rig.indices(cameras)].all(axis=1)] = np.inf
        return int(shares.argmin()), float(shares.min())

    def _fitted(
        self, keyframe: int, cameras: tuple[str, ...], size: Size
    ) -> tuple[Rig, list[np.ndarray]]:
        """As the planner would get them: no sharper, and without the car's body at their foot."""
        rig = self._scene.photo_rig(keyframe).select(cameras).fitted(size)
        return rig, [fit_image(photo, size) for photo in self._load(keyframe, cameras)]


def _seen_then(now: Moment, rig: Rig, then: Moment) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each camera, its pixels' points and directions [row, column, 3] in the car `then`."""
    boxes, (height, width) = now.boxes, rig.sizes[0].tolist()
    solids = np.column_stack([boxes.rectangles, np.zeros(len(boxes.heights)), boxes.heights])
    before = boxes.rectangles[:, :3].copy()
    here, there = np.nonzero(boxes.tracks[:, None] == then.boxes.tracks)
    before[here] = then.boxes.rectangles[there, :3]
    columns, rows = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    pixels = np.stack([columns, rows, np.ones_like(rows)], axis=-1)
    for eye, *maps in zip(*camera_rays(now.pose, rig.intrinsics, rig.ego_from_camera), strict=True):
        rays = pixels @ maps[1].T
        ground = eye[2] / np.maximum(-rays[..., 2], eye[2] / REACH)
        depths, solid = nearest_solids(solids, eye, maps[0], maps[1], height, width)
        points = eye + rays * np.where(on_box := solid >= 0, depths, ground)[..., None]
        on_it = to_local(points[on_box, :2], boxes.rectangles[solid[on_box], :3])
        points[on_box, :2] = to_world(on_it, before[solid[on_box]])
        points[..., :2] = to_local(points[..., :2], then.pose)
        rays[..., :2] = rotate(rays, -then.pose[2])
        yield points, rays


def _read(photo: np.ndarray, projected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Colours at (column, row, 1) times depth, and whether each lies within the photo."""
    u, v, depth = np.moveaxis(projected, -1, 0)
    u, v = ((x / depth.clip(min=1e-3)).clip(-1e4, 1e4).astype(np.float32) for x in (u, v))
    seen = (depth > 0) & (u >= -0.5) & (u <= photo.shape[1] - 0.5)
    seen &= (v >= -0.5) & (v <= photo.shape[0] - 0.5)
    return cv2.remap(photo, u, v, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE), seen
