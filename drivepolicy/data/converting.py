"""What all converters share: photos, writing in parallel, going on, and the summary."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, takewhile
from pathlib import Path

import cv2
import joblib
import numpy as np
from PIL import Image

from drivepolicy.base.errors import InputError, NewerFormatError
from drivepolicy.base.limits import PHOTO_BYTES
from drivepolicy.base.progress import progress
from drivepolicy.data.dataset import claim_folder, scene_files
from drivepolicy.data.store import SceneHeader, fingerprint, read_header, read_scene, write_scene
from drivepolicy.geometry.cameras import Rig, fit_image
from drivepolicy.world.scene import Scene

_JPEG_QUALITY = 92
_PLAIN_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")

# What is missing and what that rules out -> the scenes, files or rows concerned.
Gaps = defaultdict[str, list[str]]


@dataclass(frozen=True)
class Draft:
    """A scene whose rig and photos are still those of the source."""

    scene: Scene
    photos: Mapping[tuple[int, int], Path] = field(default_factory=dict)  # by keyframe and camera
    distortions: Mapping[int, np.ndarray] = field(default_factory=dict)  # by camera, as in OpenCV


@dataclass
class Summary:
    splits: Counter[str] = field(default_factory=Counter)  # of the scenes
    unchanged: int = 0  # of those, from an earlier run
    keyframes: int = 0
    photographed: int = 0
    gaps: Gaps = field(default_factory=lambda: defaultdict(list))


@dataclass(frozen=True)
class Source:
    name: str  # a dataset takes scenes from one source only
    count: int  # of its drives
    drives: Iterable[tuple[str, Sequence[Draft]]]  # each one's name, and its scenes


def convert(
    source: Source, dataset: Path, photo_width: int, workers: int | None, gaps: Gaps
) -> Summary:
    """Threads will do: the time goes into OpenCV, and nuScenes' tables are too large to copy."""
    summary = Summary(gaps=gaps)
    drives = (drive for drive in progress(source.drives, "converting", source.count) if drive[1])
    if (first := next(drives, None)) is None:
        causes = "; ".join(f"{gap} ({names[0]})" for gap, names in gaps.items())
        raise InputError(f"nothing could be converted: {causes}")
    claim_folder(dataset, source.name)
    jobs, made = _files(dataset, chain([first], drives)), {}
    threads = joblib.Parallel(workers or -1, backend="threading", return_as="generator")
    for draft, header, fresh in threads(
        joblib.delayed(_write)(path, draft, photo_width) for path, draft in jobs
    ):
        made[header.path], has_photo = _essence(draft.scene, header), header.has_photo
        summary.splits[header.split] += 1
        summary.unchanged += not fresh
        summary.keyframes += len(has_photo)
        summary.photographed += int(has_photo.all(axis=1).sum())
        if _has_lost_photos(draft, header):
            gaps["photos gone from the source: the scene stays as it was"].append(header.name)
            continue
        if lacking := has_photo.size - len(draft.photos):
            gap = "photos missing: those keyframes are left out of work on photos"
            gaps[gap].append(f"{header.name} lacks {lacking} of {has_photo.size}")
        if damaged := [str(path) for key, path in draft.photos.items() if not has_photo[key]]:
            gaps["damaged or resized photos: left out"] += damaged
    for path in sorted({*scene_files(dataset)} - made.keys()):
        # It was renamed, and would else be in two splits at once.
        if _essence(read_scene(path), read_header(path)) in made.values():
            path.unlink()
        else:
            gaps["scenes that the source no longer gives: kept"].append(path.name)
    return summary


def _essence(scene: Scene, header: SceneHeader) -> bytes:
    return hashlib.sha256(scene.ego.world_from_ego.tobytes() + header.has_photo.tobytes()).digest()


def _has_lost_photos(draft: Draft, header: SceneHeader) -> bool:
    """Users delete their originals to free the disk, and the dataset then has the only copy."""
    same = header.has_photo.shape == draft.scene.keyframes.has_photo.shape
    stored = {*map(tuple, np.argwhere(header.has_photo).tolist())}
    return bool(stored - draft.photos.keys()) and (same or not draft.photos)


def _files(
    dataset: Path, drives: Iterable[tuple[str, Sequence[Draft]]]
) -> Iterator[tuple[Path, Draft]]:
    for name, drafts in drives:
        stem = _file_stem(name)

        def piece(number: int, stem: str = stem) -> Path:
            return dataset / (f"{stem}.{number}.h5" if number > 1 else f"{stem}.h5")

        yield from ((piece(number), draft) for number, draft in enumerate(drafts, 1))
        # If the drive was in more pieces before, they would now count twice.
        for spare in takewhile(Path.exists, map(piece, count(len(drafts) + 1))):
            if any(draft.photos for draft in drafts) or not read_header(spare).has_photo.any():
                spare.unlink()


def _file_stem(name: str) -> str:
    """Safe on any file system, and never the same for two names."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:10]
    return f"{re.sub(r'[^a-z0-9-]+', '_', name.lower())[:60]}+{digest}"


def _write(path: Path, draft: Draft, photo_width: int) -> tuple[Draft, SceneHeader, bool]:
    """Also returns the file's header, and whether it had to be written."""
    files = [
        (key, (s := photo.stat()).st_size, s.st_mtime_ns) for key, photo in draft.photos.items()
    ]
    lenses = [(camera, lens.tolist()) for camera, lens in draft.distortions.items()]
    inputs = fingerprint(draft.scene), lenses, files, photo_width
    stamp = hashlib.sha256(repr(inputs).encode()).hexdigest()
    try:
        if (header := read_header(path)).stamp == stamp or _has_lost_photos(draft, header):
            return draft, header, False
    except NewerFormatError:
        raise
    except InputError:
        pass  # not there yet, or damaged
    scene, rig = draft.scene, draft.scene.rig
    scales = np.minimum(photo_width / rig.sizes[:, 1:], 1.0)
    stored = rig.fitted(np.rint(rig.sizes * scales).astype(int).clip(min=1))
    photos, has_photo = {}, np.zeros_like(scene.keyframes.has_photo)
    for camera in range(len(rig.names)):
        wanted = {key: photo for key, photo in draft.photos.items() if key[1] == camera}
        for key, image in _images(wanted, rig, camera, draft.distortions.get(camera)):
            image = fit_image(image, tuple(stored.sizes[camera]))
            jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
            photos[key], has_photo[key] = jpeg.tobytes(), True
    keyframes = replace(scene.keyframes, has_photo=has_photo)
    write_scene(path, replace(scene, rig=stored, keyframes=keyframes), photos, stamp)
    return draft, read_header(path), True


def _images(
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
        if (image := cv2.imdecode(np.fromfile(path, np.uint8), flags)) is not None:
            yield key, image if maps is None else cv2.remap(image, *maps, cv2.INTER_LINEAR)


def image_size(path: Path) -> tuple[int, int] | None:
    """Height and width, from the file's first bytes. None if it is no image."""
    try:
        with Image.open(path) as image:
            return image.height, image.width
    except (OSError, Image.DecompressionBombError):
        return None


def numbered(name: str, number: int) -> str:
    """The name of a drive's piece, counted from one. No other drive's folder can have it."""
    return name if number == 1 else f"{name}/{number}"


def note_what_is_missing(scene: Scene, why_no_map: str, gaps: Gaps) -> None:
    if scene.road_map is None:
        gap = f"{why_no_map}: no road to render or to leave, and the command leaks"
        gaps[gap].append(scene.name)
    elif scene.route.leaks:
        gaps["no lanes match the drive: the command leaks its future"].append(scene.name)
    if scene.boxes is None:
        gaps["no boxes: no traffic to render, and no collision figures"].append(scene.name)
