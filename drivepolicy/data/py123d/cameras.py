"""The cameras of one of py123d's logs, and their photos."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from py123d.api.scene.arrow.arrow_scene_api import ArrowSceneAPI
from py123d.common.runtime import get_dataset_paths
from py123d.datatypes import ModalityType
from py123d.datatypes.sensors.base_camera import CameraModel

from drivepolicy.base.errors import InputError
from drivepolicy.data.drafts import Draft
from drivepolicy.data.photos import Lens, Photo, photo_file
from drivepolicy.geometry.cameras import Rig, Size, surround_rig


@dataclass(frozen=True)
class _Fisheye(Lens):
    """A lens that OpenCV lacks. py123d says where each ray lands."""

    camera: Any = field(default=None, repr=False)

    def undistorter(self, pinhole: np.ndarray, size: Size) -> Callable[[np.ndarray], np.ndarray]:
        rows, columns = np.indices(size).reshape(2, -1)
        rays = np.column_stack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(pinhole).T
        sources = self.camera.project_to_image(rays)[0].reshape(*size, 2).astype(np.float32)
        return lambda image: cv2.remap(image, sources[..., 0], sources[..., 1], cv2.INTER_LINEAR)


def rig_of(log: ArrowSceneAPI, ego_from_imu: np.ndarray) -> Rig:
    """A log without cameras gets those of generated drives."""
    if not (cameras := _cameras(log)):
        return surround_rig()
    return Rig(
        tuple(camera.camera_name for camera in cameras),
        np.array([(camera.height, camera.width) for camera in cameras]),
        np.array([_pinhole(camera) for camera in cameras]),
        np.array([ego_from_imu @ x.camera_to_imu_se3.transformation_matrix for x in cameras]),
    )


def with_photos(draft: Draft, log: ArrowSceneAPI, folder: Path, iterations: Sequence[int]) -> Draft:
    """Each keyframe gets the photos that py123d has matched with its iteration."""
    scene, cameras, photos = draft.scene, _cameras(log), {}
    ego_from_world = np.linalg.inv(scene.ego.world_from_ego[scene.keyframes.frames])
    mounts = scene.keyframes.ego_from_photo.copy()
    for i, camera in enumerate(cameras):
        for keyframe, iteration in enumerate(iterations):
            column = partial(
                log.get_modality_column_at_iteration,
                iteration,
                modality_type=ModalityType.CAMERA,
                modality_id=camera.camera_id,
            )
            if photo := _photo(log, folder, camera, iteration, column("data")):
                pose: Any = column("camera_to_global_se3", deserialize=True)
                mounts[keyframe, i] = ego_from_world[keyframe] @ pose.transformation_matrix
                photos[keyframe, i] = photo
    scene = replace(scene, keyframes=replace(scene.keyframes, ego_from_photo=mounts))
    return Draft(scene, photos, tuple(map(_lens, cameras)))


def _cameras(log: ArrowSceneAPI) -> list[Any]:
    return sorted(log.get_camera_metadatas().values(), key=lambda camera: int(camera.camera_id))


def _pinhole(camera: Any) -> np.ndarray:
    """For a fisheye, the pinhole that is as sharp in the middle of the image."""
    if camera.camera_model == CameraModel.PINHOLE:
        fx, fy, cx, cy = (getattr(camera.intrinsics, name) for name in ("fx", "fy", "cx", "cy"))
    else:
        nudge = 1e-4
        middle, beside = camera.project_to_image(np.array([[0, 0, 1], [nudge, nudge, 1]]))[0]
        (fx, fy), (cx, cy) = (beside - middle) / nudge, middle
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)


def _lens(camera: Any) -> Lens:
    if camera.camera_model != CameraModel.PINHOLE:
        return _Fisheye(camera=camera)
    if camera.is_undistorted or camera.distortion is None:
        return Lens()
    return Lens("plumb_bob", tuple(camera.distortion.array.tolist()))


def _photo(
    log: ArrowSceneAPI, folder: Path, camera: Any, iteration: int, data: Any
) -> Photo | None:
    """`data` is the photo itself, its number in a video, or its path in the original download."""
    if data is None:
        return None
    if not isinstance(data, str):
        table = folder / f"{camera.modality_key}.arrow"
        return Photo(_StoredPhotos(log, camera.camera_id), (table,), iteration)
    if (download := get_dataset_paths().get_sensor_root(log.dataset)) is None:
        raise InputError(
            f"{folder} only names its photos, which lie in the download of {log.dataset}; set the "
            "variable with which py123d converted it, such as NUSCENES_DATA_ROOT or "
            "NUPLAN_SENSOR_ROOT"
        )
    return photo_file(path) if (path := download / data).is_file() else None


@dataclass(frozen=True)
class _StoredPhotos:
    log: ArrowSceneAPI
    camera_id: Any

    def __call__(
        self, _: Sequence[Path], iterations: Sequence[int]
    ) -> Iterator[tuple[int, np.ndarray]]:
        for iteration in sorted(iterations):
            try:
                camera: Any = self.log.get_camera_at_iteration(iteration, self.camera_id)
                yield iteration, cv2.cvtColor(camera.rgb_image, cv2.COLOR_RGB2BGR)
            except (ValueError, AssertionError, cv2.error):  # damaged: the summary will say so
                continue
