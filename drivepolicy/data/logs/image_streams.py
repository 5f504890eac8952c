"""One camera's images over time, and the ways in which files hold them."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drivepolicy.base.video import index_video, read_frames
from drivepolicy.data.drafts import Gaps
from drivepolicy.data.photos import Photo, image_size, photo_file
from drivepolicy.geometry.cameras import Size

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")
_PROBED = 7  # photos that tell a camera's size


@dataclass(frozen=True)
class ImageStream:
    times: np.ndarray  # [image]: seconds, rising
    photo: Callable[[int], Photo]  # by index into `times`
    size: Size | None  # None if no image can be read


def stream_of_files(times: np.ndarray, paths: Sequence[Path]) -> ImageStream:
    sizes = Counter(filter(None, map(image_size, paths[:: len(paths) // _PROBED + 1])))
    usual = max(sizes, key=sizes.__getitem__, default=None)
    names = [str(path) for path in paths]  # a third of the memory of paths
    return ImageStream(times, lambda i: photo_file(Path(names[i])), usual)


def stream_of_video(path: Path, start: float) -> ImageStream:
    stamps, times, size = index_video(path)
    files = (path.absolute(),)
    return ImageStream(start + times, lambda i: Photo(read_frames, files, int(stamps[i])), size)


def stream_of_timed_files(folder: Path, gaps: Gaps) -> ImageStream:
    """Each image is named by its time in seconds."""
    timed: dict[Path, float] = {}
    for path in image_files(folder):
        try:
            time = float(path.stem.replace(",", "."))
        except ValueError:
            time = math.nan
        if math.isfinite(time):
            timed[path] = time
        else:
            gaps["images that are not named by a time: left out"].append(str(path))
    paths, times = list(timed), np.array(list(timed.values()))
    counted = _with_unpadded_fractions([path.stem for path in paths])
    if counted is not None and _unevenness(counted) < _unevenness(times) / 2:
        gaps["image names lack the zeros after the point: read with them"].append(str(folder))
        times = counted
    times, rows = np.unique(times, return_index=True)
    return stream_of_files(times, [paths[row] for row in rows])


def image_files(folder: Path) -> list[Path]:
    return [
        path
        for path in (sorted(folder.iterdir()) if folder.is_dir() else ())
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
        if path.is_file()
    ]


def _with_unpadded_fractions(stems: Sequence[str]) -> np.ndarray | None:
    """The times, if the names could be f"{seconds}.{nanoseconds}", or milli- or microseconds."""
    parts = [stem.split(".") for stem in stems]
    if len(parts) < 3 or not all(len(x) == 2 and "".join(x).isdecimal() and all(x) for x in parts):
        return None
    if any(fraction != str(int(fraction)) for _, fraction in parts):
        return None  # a leading zero shows that they are padded
    digits = 3 * math.ceil(max(len(fraction) for _, fraction in parts) / 3)
    return np.array([int(whole) + int(fraction) / 10**digits for whole, fraction in parts])


def _unevenness(times: np.ndarray) -> float:
    """A camera fires at a steady rate, so the right reading of its times is the more even one."""
    steps, mean = np.diff(np.sort(times)), np.ptp(times) / (len(times) - 1)
    return float(np.abs(steps - np.median(steps)).clip(max=mean).mean())
