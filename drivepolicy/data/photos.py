"""A source's image files, checked and undistorted."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from drivepolicy.base.limits import PHOTO_BYTES
from drivepolicy.geometry.cameras import Rig


def whole_images(
    photos: Mapping[tuple[int, int], Path], rig: Rig, camera: int, distortion: np.ndarray | None
) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
    """Those that are whole and of the camera's size, as a pinhole camera would have taken them."""
    (height, width), pinhole = rig.sizes[camera].tolist(), rig.intrinsics[camera]
    maps = None
    if distortion is not None and distortion.any() and photos:
        maps = cv2.initUndistortRectifyMap(
            pinhole, distortion, np.eye(3), pinhole, (width, height), cv2.CV_16SC2
        )
    for key, path in photos.items():
        if not 0 < path.stat().st_size <= PHOTO_BYTES or image_size(path) != (height, width):
            continue
        # Calibration is of the sensor's own rows and columns, however the camera was held.
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
        content = path.read_bytes()
        image = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
        if image is not None and not _is_cut_short(content):
            yield key, image if maps is None else cv2.remap(image, *maps, cv2.INTER_LINEAR)


def _is_cut_short(content: bytes) -> bool:
    """A JPEG whose tail is zeros, as after a full disk, may decode. But it has no end marker."""
    with Image.open(file := io.BytesIO(content)) as image:  # past any thumbnail, which has its own
        return image.format == "JPEG" and content.find(b"\xff\xd9", file.tell()) < 0


def image_size(path: Path) -> tuple[int, int] | None:
    """Height and width, from the file's first bytes. None if it is no image."""
    try:
        with Image.open(path) as image:
            return image.height, image.width
    except (OSError, Image.DecompressionBombError):
        return None
