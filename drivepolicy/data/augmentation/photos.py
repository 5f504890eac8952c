"""Augmentations for photos. All frames of a sample change alike, as those of one camera would."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from drivepolicy.geometry.poses import matrix_from_parts
from drivepolicy.render.sources import CameraFrame

_TURN = 2.0  # degrees about each axis, at most
_BRIGHTNESS, _CONTRAST, _SATURATION, _TINT = 0.3, 0.3, 0.4, 0.08  # shares, either way
_GREY, _BLURRED, _NOISY = 0.15, 0.3, 0.3  # shares of the jittered samples
_BLUR, _NOISE = (0.3, 1.2), (2.0, 10.0)  # standard deviations: pixels, and levels of 255
_LUMA = np.array([0.299, 0.587, 0.114])


def turn_cameras(frames: Sequence[CameraFrame], rng: np.random.Generator) -> list[CameraFrame]:
    """The photos and calibration of cameras that were mounted a little otherwise.

    This is exact at any depth, but for the edges, where the last pixels are drawn out.
    """
    angles = rng.uniform(-_TURN, _TURN, (len(frames[0].rig.names), 3))
    old_from_new = Rotation.from_rotvec(angles, degrees=True).as_matrix()
    return [_turned(frame, old_from_new) for frame in frames]


def _turned(frame: CameraFrame, old_from_new: np.ndarray) -> CameraFrame:
    if frame.photos is None:
        return frame
    rig, flags = frame.rig, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    homographies = rig.intrinsics @ old_from_new @ np.linalg.inv(rig.intrinsics)
    photos = [
        cv2.warpPerspective(photo, matrix, photo.shape[1::-1], None, flags, cv2.BORDER_REPLICATE)
        for photo, matrix in zip(frame.photos.transpose(0, 2, 3, 1), homographies, strict=True)
    ]
    mounts = rig.ego_from_camera @ matrix_from_parts(old_from_new, np.zeros(3))
    turned = np.stack(photos).transpose(0, 3, 1, 2)
    return frame._replace(rig=replace(rig, ego_from_camera=mounts), photos=turned)


def jitter_photos(frames: Sequence[CameraFrame], rng: np.random.Generator) -> list[CameraFrame]:
    """Other colours, and at times grey, blur or noise."""
    colours = _colour_matrix(rng)
    blur = rng.uniform(*_BLUR) * (rng.random() < _BLURRED)
    noise = rng.uniform(*_NOISE) * (rng.random() < _NOISY)

    def jittered(photo: np.ndarray) -> np.ndarray:
        photo = cv2.transform(photo, colours)
        photo = cv2.GaussianBlur(photo, (0, 0), blur) if blur else photo
        if noise:
            grain = noise * rng.standard_normal(photo.shape[:2], np.float32)
            photo = cv2.add(photo, cv2.merge([grain] * 3), dtype=cv2.CV_8U)
        return photo.transpose(2, 0, 1)

    return [
        frame._replace(photos=np.stack([jittered(x) for x in frame.photos.transpose(0, 2, 3, 1)]))
        if frame.photos is not None
        else frame
        for frame in frames
    ]


def _colour_matrix(rng: np.random.Generator) -> np.ndarray:
    """[3, 4]: an affine map of RGB."""
    brightness, contrast, saturation = 1 + rng.uniform(-1, 1, 3) * (
        _BRIGHTNESS,
        _CONTRAST,
        _SATURATION,
    )
    saturation *= rng.random() >= _GREY
    tint = np.diag(1 + rng.uniform(-_TINT, _TINT, 3))
    mixing = (saturation * np.eye(3) + (1 - saturation) * _LUMA) @ tint
    return brightness * np.column_stack([contrast * mixing, np.full(3, 128 * (1 - contrast))])
