"""Opens a bag, and decodes its images."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.image import ImageError, image_to_cvimage
from rosbags.image.image import convert_color, to_cvtype
from rosbags.typesys import Stores, get_typestore

from drivepolicy.base.errors import InputError
from drivepolicy.data.photos import decode

ImageKey = tuple[str, int, int]  # topic, and nanoseconds as recorded and as stamped

METADATA = "metadata.yaml"

_last = threading.local()


def open_bag(files: Sequence[Path]) -> AnyReader:
    """The last bag stays open, since opening reads its whole index, and each scene needs that."""
    identity = [(path, path.stat().st_mtime_ns, path.stat().st_size) for path in files]
    if getattr(_last, "identity", None) != identity:
        _close_last()
        paths = [path_of(files)] if files[0].name == METADATA else files
        with damage_explained(files):
            # Older ROS 2 bags lack the definitions of their types.
            _last.reader = AnyReader(paths, default_typestore=get_typestore(Stores.LATEST))
            _last.reader.open()
        _last.identity = identity
    reader: AnyReader = _last.reader
    return reader


@contextmanager
def damage_explained(files: Sequence[Path]) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each storage format and decompressor has errors of its own
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path_of(files)} is damaged, or no bag ({cause}); if its recording was cut off, "
            "run `rosbag reindex`, `ros2 bag reindex` or `mcap recover`"
        ) from error


def path_of(files: Sequence[Path]) -> Path:
    """What users call the bag: its folder in ROS 2, else its first file."""
    return files[0].parent if files[0].name == METADATA else files[0]


def _close_last() -> None:
    if getattr(_last, "identity", None) is not None:
        _last.identity = None
        _last.reader.close()


def stamp_of(message: Any) -> int:
    """Nanoseconds at which it was measured, which is earlier than when it was recorded."""
    return int(message.header.stamp.sec * 10**9 + message.header.stamp.nanosec)


def read_images(
    files: Sequence[Path], keys: Sequence[ImageKey]
) -> Iterator[tuple[ImageKey, np.ndarray]]:
    topics, recorded = {key[0] for key in keys}, {key[1] for key in keys}
    wanted, bag = set(keys), open_bag(files)
    with damage_explained(files):
        connections = [each for each in bag.connections if each.topic in topics]
        for connection, time, raw in bag.messages(connections, min(recorded), max(recorded) + 1):
            if time in recorded:
                message = bag.deserialize(raw, connection.msgtype)
                key = connection.topic, time, stamp_of(message)
                if key in wanted and (image := pixels_of(message)) is not None:
                    yield key, image


def encoding_of(image: Any) -> str:
    return str(image.format if hasattr(image, "format") else image.encoding)


def is_depth(image: Any) -> bool:
    return encoding_of(image).startswith(("16UC1", "32FC1")) or "Depth" in encoding_of(image)


def pixels_of(image: Any) -> np.ndarray | None:
    """BGR uint8, from an Image or a CompressedImage. None if it cannot be decoded."""
    try:
        return _decompressed(image) if hasattr(image, "format") else _unpacked(image)
    except (ImageError, ValueError, TypeError):
        return None


def _decompressed(image: Any) -> np.ndarray | None:
    pixels, original = decode(image.data.tobytes()), image.format.partition(";")[0]
    if pixels is None or not original.startswith("bayer_"):
        return pixels
    # The mosaic was compressed as a grey image.
    return np.asarray(convert_color(pixels[..., 0].copy(), f"{original[:10]}8", "bgr8"))


def _unpacked(image: Any) -> np.ndarray:
    image.encoding = {"8UC1": "mono8", "8UC3": "bgr8"}.get(image.encoding, image.encoding)
    bits, _, _, channels = to_cvtype(image.encoding)
    # Rows may be padded to `step` bytes, which the library does not allow for.
    rows = image.data.reshape(image.height, image.step)[:, : image.width * channels * bits // 8]
    image.data = np.ascontiguousarray(rows)
    return np.asarray(image_to_cvimage(image, "bgr8"))
