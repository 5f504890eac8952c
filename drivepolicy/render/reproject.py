"""Logged photos as they would look from another pose.

Depth comes from the boxes, and from a ground that rises and falls as the logged drive does. All
else is taken to stand far away, and what a box hid in the photo is shown as that box. Both errors
grow with the distance from where the photo was taken.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import cv2
import numpy as np

from drivepolicy.geometry.cameras import Rig, Size, fit_image
from drivepolicy.geometry.poses import to_local, to_world, transform_points
from drivepolicy.render.raycast import nearest_solids
from drivepolicy.render.terrain import ground_depths, heights_along, on_slopes, pose_on_road
from drivepolicy.render.views import camera_rays
from drivepolicy.world.scene import Scene, WorldState

VALID_DISTANCE = 4.0  # m: at 55 km/h, a car on the log is never further from a keyframe
VALID_AGE = 2.0  # s: the boxes have moved on
VALID_TURN = 20.0  # degrees: a third of each photo is then out of view
_HELD_KEYFRAMES = 8


class PhotoStore:
    """A scene's photos. `load` gives those of a keyframe [height, width, 3] for named cameras."""

    def __init__(
        self, scene: Scene, load: Callable[[int, Sequence[str]], Sequence[np.ndarray]]
    ) -> None:
        self._scene, self._load = scene, load
        self._photos = lru_cache(_HELD_KEYFRAMES)(self._fitted)

    def covers(self, state: WorldState, cameras: Sequence[str]) -> bool:
        return self._nearest(state, cameras)[1] <= 1.0

    def view(self, state: WorldState, rig: Rig) -> np.ndarray:
        """RGB uint8 [camera, 3, height, width], from the nearest keyframe."""
        keyframe = self._nearest(state, rig.names)[0]
        sources = self._photos(keyframe, rig.names, tuple(rig.sizes[0].tolist()))
        views, clouds = [], _seen_then(self._scene, keyframe, state, rig)
        # Each camera keeps to its own photo. Its neighbours' are exposed otherwise.
        for (matrix, photo), (points, rays) in zip(sources, clouds, strict=True):
            colours, seen = _read(photo, points @ matrix[:, :3].T + matrix[:, 3])
            in_that_direction = _read(photo, rays @ matrix[:, :3].T)[0]
            views.append(np.where(seen[..., None], colours, in_that_direction))
        return np.stack(views).transpose(0, 3, 1, 2)

    def road_heights(self, state: WorldState, rig: Rig, line: np.ndarray) -> np.ndarray:
        """Under a plan [point, 2 or more], as the view at `state` has the road."""
        log, keyframe = self._scene.ego, self._nearest(state, rig.names)[0]
        frame = pose_on_road(log, state.pose, int(self._scene.keyframes.frames[keyframe]))[1]
        return heights_along(log, frame, line)

    def _nearest(self, state: WorldState, cameras: Sequence[str]) -> tuple[int, float]:
        """The keyframe, and how far it is as a share of what is valid."""
        scene, keyframes = self._scene, self._scene.keyframes
        x, y, yaw = to_local(scene.ego.poses[keyframes.frames], state.pose).T
        ages = np.abs(scene.keyframe_times - state.time) / VALID_AGE
        shares = np.maximum(
            np.hypot(x, y) / (VALID_DISTANCE * scene.scale), np.abs(np.degrees(yaw)) / VALID_TURN
        )
        # Without boxes nothing in the simulator moves, so time only decides among the near ones.
        shares = shares if scene.boxes is None else np.maximum(shares, ages)
        shares[~keyframes.has_photo[:, scene.rig.indices(cameras)].all(axis=1)] = np.inf
        nearest = int((shares + 0.01 * ages).argmin())
        return nearest, float(shares[nearest])

    def _fitted(
        self, keyframe: int, cameras: tuple[str, ...], size: Size
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Projections and photos: no sharper than the planner's, and without the car's body at
        their foot, but with all of their width, which a turned car sees more of.
        """
        rig, fitted = self._scene.photo_rig(keyframe), []
        for name, photo in zip(cameras, self._load(keyframe, cameras), strict=True):
            wide = size[0], max(size[1], size[0] * photo.shape[1] // photo.shape[0])
            fitted.append(
                (rig.select([name]).fitted(wide).projections()[0], fit_image(photo, wide))
            )
        return fitted


def _seen_then(
    scene: Scene, keyframe: int, now: WorldState, rig: Rig
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each camera, its pixels' points and directions [row, column, 3] in the keyframe's ego."""
    log, then, logged = scene.ego, scene.state(keyframe), int(scene.keyframes.frames[keyframe])
    world_from_ego, frame = pose_on_road(log, now.pose, logged)
    then_from_now = np.linalg.inv(on_slopes(log)[logged]) @ world_from_ego

    boxes, (height, width) = now.boxes, rig.sizes[0].tolist()
    before = boxes.rectangles[:, :3].copy()
    here, there = np.nonzero(boxes.tracks[:, None] == then.boxes.tracks)
    before[here] = then.boxes.rectangles[there, :3]
    places, before = (to_local(poses, now.pose) for poses in (boxes.rectangles[:, :3], before))
    solids = np.column_stack([places, boxes.rectangles[:, 3:], 0 * boxes.heights, boxes.heights])

    columns, rows = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    pixels = np.stack([columns, rows, np.ones_like(rows)], axis=-1)
    cameras = camera_rays(np.zeros(3), rig.intrinsics, rig.ego_from_camera)
    for eye, image_from_ray, ray_from_image in zip(*cameras, strict=True):
        rays = pixels @ ray_from_image.T
        ground = ground_depths(log, frame, world_from_ego, eye, rays)
        depths, solid = nearest_solids(solids, eye, image_from_ray, ray_from_image, height, width)
        points = eye + rays * np.where(on_box := solid >= 0, depths, ground)[..., None]
        on_it = to_local(points[on_box, :2], places[solid[on_box]])
        points[on_box, :2] = to_world(on_it, before[solid[on_box]])
        yield transform_points(then_from_now, points), rays @ then_from_now[:3, :3].T


def _read(photo: np.ndarray, projected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Colours at (column, row, 1) times depth, and whether each lies within the photo."""
    u, v, depth = np.moveaxis(projected, -1, 0)
    u, v = ((x / depth.clip(min=1e-3)).clip(-1e4, 1e4).astype(np.float32) for x in (u, v))
    seen = (depth > 0) & (u >= -0.5) & (u <= photo.shape[1] - 0.5)
    seen &= (v >= -0.5) & (v <= photo.shape[0] - 0.5)
    return cv2.remap(photo, u, v, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE), seen
