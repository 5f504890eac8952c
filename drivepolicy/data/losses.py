"""Whether a drive's new scenes hold all that its stored ones do.

Users delete their originals to free the disk, and the dataset then has the only copy.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from drivepolicy.data.store import SceneHeader, read_photo_checksums

_SAME_MOMENT = 0.32  # s: keyframes that were laid out anew are at most half a step from the old


def what_would_be_lost(old: Sequence[SceneHeader], new: Sequence[SceneHeader]) -> str | None:
    if _is_another_drive(old, new):
        return "the drive that had this name"
    timed = all(header.start_time is not None for header in (*old, *new))
    had, has = _moments(old), _moments(new)
    for part, times in had.items():
        now = has.get(part, np.empty(0))
        first, last = np.searchsorted(now, [times - _SAME_MOMENT, times + _SAME_MOMENT])
        if not ((last > first).all() if timed else len(now) >= len(times)):
            return part
    return None


def is_copy(scenes: Sequence[SceneHeader], stored: Sequence[SceneHeader]) -> bool:
    """Whether `scenes` hold nothing that `stored` do not."""
    return _photos(scenes) <= _photos(stored) and what_would_be_lost(scenes, stored) is None


def have_other_photos(old: Sequence[SceneHeader], new: Sequence[SceneHeader]) -> bool:
    before, after = _photos(old), _photos(new)
    return bool(before and after) and not before & after


def _is_another_drive(old: Sequence[SceneHeader], new: Sequence[SceneHeader]) -> bool:
    """Poses that were corrected still have their photos. A folder that was used again has not."""
    before, after = ({key for scene in side for key in scene.identities} for side in (old, new))
    return not before & after and have_other_photos(old, new)


def _photos(scenes: Sequence[SceneHeader]) -> set[int]:
    return {checksum for scene in scenes for checksum in read_photo_checksums(scene.path)}


def _moments(headers: Sequence[SceneHeader]) -> dict[str, np.ndarray]:
    """For each part of a drive, the times of the keyframes that have it."""
    found: dict[str, list[float]] = defaultdict(list)
    for header in headers:
        times = header.span[1] - header.time_left
        found["poses"] += times.tolist()
        found["the map"] += times.tolist() * header.has_map
        found["boxes"] += times.tolist() * header.has_boxes
        for camera, has_photo in zip(header.cameras, header.has_photo.T, strict=True):
            found[f"photos of {camera}"] += times[has_photo].tolist()
    return {part: np.sort(times) for part, times in found.items()}
