"""Writes any converter's drafts as a dataset: in parallel, and only those that have changed."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, takewhile
from pathlib import Path

import cv2
import joblib
import numpy as np

from drivepolicy.base.errors import InputError, NewerFormatError
from drivepolicy.base.progress import progress
from drivepolicy.data.dataset import claim_folder, scene_files
from drivepolicy.data.drafts import Draft, Gaps, Source
from drivepolicy.data.photos import whole_images
from drivepolicy.data.store import SceneHeader, fingerprint, read_header, read_scene, write_scene
from drivepolicy.geometry.cameras import fit_image
from drivepolicy.world.scene import Scene

_JPEG_QUALITY = 92
_PLAIN_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")


@dataclass
class Summary:
    splits: Counter[str] = field(default_factory=Counter)  # of the scenes
    unchanged: int = 0  # of those, from an earlier run
    keyframes: int = 0
    photographed: int = 0


def convert(
    source: Source, dataset: Path, photo_width: int, workers: int | None, gaps: Gaps
) -> Summary:
    """Threads will do: the time goes into OpenCV, and nuScenes' tables are too large to copy."""
    summary = Summary()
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
        for key, image in whole_images(wanted, rig, camera, draft.distortions.get(camera)):
            image = fit_image(image, tuple(stored.sizes[camera]))
            jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
            photos[key], has_photo[key] = jpeg.tobytes(), True
    keyframes = replace(scene.keyframes, has_photo=has_photo)
    write_scene(path, replace(scene, rig=stored, keyframes=keyframes), photos, stamp)
    return draft, read_header(path), True
