"""A source's images: where they are, and how they become those of a pinhole camera."""

import io
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from drivepolicy.base.limits import IMAGE_SIDE, PHOTO_BYTES
from drivepolicy.geometry.cameras import Size

# From files and keys within them, to each key that can be read, with its BGR image.
Reader = Callable[[Sequence[Path], Sequence[Any]], Iterator[tuple[Any, np.ndarray]]]
LensModel = Literal["plumb_bob", "rational_polynomial", "equidistant"]

_ON_ITS_SIDE = (5, 6, 7, 8)  # EXIF orientations that swap height and width


class Photo(NamedTuple):
    """One image, not yet read: a file, a frame of a video or a message in a bag."""

    read: Reader
    files: tuple[Path, ...]
    key: Hashable = None


@dataclass(frozen=True)
class Lens:
    model: LensModel = "plumb_bob"
    coefficients: tuple[float, ...] = ()

    @property
    def distorts(self) -> bool:
        return self.model == "equidistant" or any(self.coefficients)

    def undistorter(self, pinhole: np.ndarray, size: Size) -> Callable[[np.ndarray], np.ndarray]:
        """What it returns gives the image of a pinhole camera with the same intrinsics."""
        if not self.distorts:
            return np.asarray
        fisheye = self.model == "equidistant"
        make_maps = cv2.fisheye.initUndistortRectifyMap if fisheye else cv2.initUndistortRectifyMap
        coefficients = np.array(self.coefficients)
        maps = make_maps(pinhole, coefficients, np.eye(3), pinhole, size[::-1], cv2.CV_16SC2)
        return lambda image: cv2.remap(image, maps[0], maps[1], cv2.INTER_LINEAR)


def read_photos[K](photos: Mapping[K, Photo]) -> Iterator[tuple[K, np.ndarray]]:
    """Those that are whole, in any order. A video or a bag is passed through once."""
    containers: dict[Photo, dict[Hashable, list[K]]] = defaultdict(lambda: defaultdict(list))
    for name, photo in photos.items():
        containers[photo._replace(key=None)][photo.key].append(name)
    for (read, files, _), names in containers.items():
        for key, image in read(files, list(names)):
            yield from ((name, image) for name in names[key])


def photo_file(path: Path) -> Photo:
    return Photo(_read_file, (path.absolute(),))


def _read_file(files: Sequence[Path], _: Sequence[None]) -> Iterator[tuple[None, np.ndarray]]:
    [path] = files
    if path.stat().st_size <= PHOTO_BYTES and (image := decode(path.read_bytes())) is not None:
        yield None, image


def decode(content: bytes) -> np.ndarray | None:
    """BGR, turned as its EXIF tag says. None if it is damaged or past the limit."""
    size = image_size(file := io.BytesIO(content))
    if size is None or max(size) > IMAGE_SIDE:
        return None
    # A JPEG whose tail is zeros, as after a full disk, may decode. But it has no end marker past
    # its header, which may hold a thumbnail with its own.
    if content.startswith(b"\xff\xd8") and content.find(b"\xff\xd9", file.tell()) < 0:
        return None
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)


def image_size(file: Path | io.BytesIO) -> Size | None:
    """Height and width as `decode` gives them, from the header. None if it is no image."""
    try:
        with Image.open(file) as image:
            tags = Image.Exif()
            tags.load(image.info.get("exif", b""))
            on_its_side = tags.get(ExifTags.Base.Orientation) in _ON_ITS_SIDE
            return image.size if on_its_side else image.size[::-1]
    except (OSError, SyntaxError, Image.DecompressionBombError):
        return None
