"""Brings a dataset up to date with any converter's drafts, in parallel and without loss.

Workers write changed scenes into a hidden folder. Once all of a drive's scenes are there, they take
the place of the stored ones, unless those hold something that they lack: users delete their
originals to free the disk, and the dataset then has the only copy.
"""

import hashlib
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.parallel import Workers
from drivepolicy.data.dataset import claim_folder, release_folder
from drivepolicy.data.drafts import Draft, DraftMaker, Gaps, Source, add_gaps, drive_of
from drivepolicy.data.index import readable_headers
from drivepolicy.data.store import SceneHeader, read_header, read_scene
from drivepolicy.data.writing import file_name, stamp_of, write_draft
from drivepolicy.world.scene import Scene

_STAGING = ".staged"
_SAME_MOMENT = 0.32  # s: keyframes that were laid out anew are at most half a step from the old


@dataclass(frozen=True)
class Summary:
    headers: Sequence[SceneHeader]  # of the source's drives, as they are now stored
    unchanged: int  # of those, from an earlier run


class _Job(NamedTuple):
    drive: str
    siblings: int  # scenes of this drive, itself included
    make_draft: DraftMaker


class _Outcome(NamedTuple):
    drive: str
    siblings: int
    gaps: Gaps
    header: SceneHeader | None = None  # of the staged file, or the stored one if that is current
    content: bytes = b""


def convert(
    source: Source, dataset: Path, photo_width: int, workers: Workers, gaps: Gaps
) -> Summary:
    claim_folder(dataset, source.name)
    dataset, before = dataset.absolute(), defaultdict(list)
    for header in readable_headers(dataset):
        before[drive_of(header.name)].append(header)
    jobs = (_Job(x.name, len(x.scenes), make) for x in source.drives for make in x.scenes)
    outcomes = workers.run(partial(_stage, dataset, photo_width), jobs, "converting", source.count)

    headers: list[SceneHeader] = []
    contents, unchanged = set(), 0
    for drive, made in _whole_drives(outcomes, gaps):
        old, new = before.pop(drive, []), [x.header for x in made if x.header is not None]
        if lost := _what_would_be_lost(old, new):
            gap = f"{lost} gone from the source: the drive stays as it was; to replace it, "
            gaps[f"{gap}convert into a new folder"].append(drive)
            new = old
        else:
            contents |= {outcome.content for outcome in made}
        unchanged += sum(header.path.parent == dataset for header in new)
        headers += _put_in_place(dataset, old, new)
    for header in (header for old in before.values() for header in old):
        # A drive that was renamed would else be in two splits at once.
        if _content(read_scene(header.path), header) in contents:
            header.path.unlink()
        else:
            gaps["scenes that the source no longer gives: kept"].append(header.path.name)
    shutil.rmtree(dataset / _STAGING, ignore_errors=True)
    if not readable_headers(dataset, headers):
        release_folder(dataset)
    if not headers:
        causes = "; ".join(f"{gap} ({names[0]})" for gap, names in gaps.items())
        raise InputError(f"nothing could be converted: {causes}")
    return Summary(headers, unchanged)


def _stage(dataset: Path, photo_width: int, job: _Job) -> _Outcome:
    gaps = Gaps(list)
    if (draft := job.make_draft(gaps)) is None:
        return _Outcome(job.drive, job.siblings, gaps)
    name, stamp = file_name(draft.scene.name), stamp_of(draft, photo_width)
    staged = dataset / _STAGING / name  # an interrupted run may have left it
    if (header := _with_stamp(dataset / name, stamp) or _with_stamp(staged, stamp)) is None:
        write_draft(staged, draft, photo_width, stamp)
        header = read_header(staged)
    _note_missing_photos(draft, header, gaps)
    return _Outcome(job.drive, job.siblings, gaps, header, _content(draft.scene, header))


def _with_stamp(path: Path, stamp: str) -> SceneHeader | None:
    try:
        header = read_header(path)
    except InputError:  # not there yet, or damaged
        return None
    return header if header.stamp == stamp else None


def _note_missing_photos(draft: Draft, header: SceneHeader, gaps: Gaps) -> None:
    if lacking := header.has_photo.size - len(draft.photos):
        gap = "photos missing: those keyframes are left out of work on photos"
        gaps[gap].append(f"{header.name} lacks {lacking} of {header.has_photo.size}")
    for (keyframe, camera), photo in draft.photos.items():
        if not header.has_photo[keyframe, camera]:
            within = f" at {header.name}:{keyframe}" * (photo.key is not None)
            gaps["damaged or resized photos: left out"].append(f"{photo.files[0]}{within}")


def _content(scene: Scene, header: SceneHeader) -> bytes:
    return hashlib.sha256(scene.ego.world_from_ego.tobytes() + header.has_photo.tobytes()).digest()


def _whole_drives(outcomes: Iterable[_Outcome], gaps: Gaps) -> Iterator[tuple[str, list[_Outcome]]]:
    """Each drive, as soon as the last of its scenes is done."""
    waiting = defaultdict(list)
    for outcome in outcomes:
        add_gaps(gaps, outcome.gaps)
        waiting[outcome.drive].append(outcome)
        if len(waiting[outcome.drive]) == outcome.siblings:
            yield outcome.drive, waiting.pop(outcome.drive)


def _what_would_be_lost(old: Sequence[SceneHeader], new: Sequence[SceneHeader]) -> str | None:
    timed = all(header.start_time is not None for header in (*old, *new))
    had, has = _moments(old), _moments(new)
    for part, times in had.items():
        now = has.get(part, np.empty(0))
        near = np.searchsorted(now, times + _SAME_MOMENT) - np.searchsorted(
            now, times - _SAME_MOMENT
        )
        if not (near.all() if timed else len(now) >= len(times)):
            return part
    return None


def _moments(headers: Sequence[SceneHeader]) -> dict[str, np.ndarray]:
    """For each part of a drive, the times of the keyframes that have it."""
    found: dict[str, list[float]] = defaultdict(list)
    for header in headers:
        times = (header.start_time or 0.0) + header.time_left[0] - header.time_left
        found["poses"] += times.tolist()
        found["the map"] += times.tolist() * header.has_map
        found["boxes"] += times.tolist() * header.has_boxes
        for camera, has_photo in zip(header.cameras, header.has_photo.T, strict=True):
            found[f"photos of {camera}"] += times[has_photo].tolist()
    return {part: np.sort(times) for part, times in found.items()}


def _put_in_place(
    dataset: Path, old: Sequence[SceneHeader], new: Sequence[SceneHeader]
) -> list[SceneHeader]:
    placed = [replace(x, path=x.path.replace(dataset / x.path.name)) for x in new]
    # If the drive was in more pieces before, they would now count twice.
    for spare in {header.path for header in old} - {header.path for header in placed}:
        spare.unlink()
    return placed
