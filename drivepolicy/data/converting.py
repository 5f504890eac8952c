"""Brings a dataset up to date with any converter's drafts: in parallel, and losing nothing.

Workers write changed scenes into a hidden folder. Once all of a drive's scenes are there, they take
the place of the stored ones, unless those hold something that they lack.
"""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from drivepolicy.base.errors import InputError
from drivepolicy.base.parallel import Workers
from drivepolicy.data import maps
from drivepolicy.data.dataset import writing_dataset
from drivepolicy.data.drafts import Draft, DraftMaker, Gaps, MapDraft, Source, add_gaps, drive_of
from drivepolicy.data.index import readable_headers
from drivepolicy.data.losses import have_other_photos, is_copy, what_would_be_lost
from drivepolicy.data.store import SceneHeader, read_header, read_scene
from drivepolicy.data.writing import file_name, stamp_of, write_draft

_STAGING = ".staged"


@dataclass(frozen=True)
class Summary:
    headers: Sequence[SceneHeader]  # of the source's drives, as they are now stored
    unchanged: int  # of those, from an earlier run
    maps: Sequence[str] = ()  # the names of those without logs


class _Job(NamedTuple):
    drive: str
    siblings: int  # scenes of this drive, itself included
    make_draft: DraftMaker


class _Outcome(NamedTuple):
    drive: str
    siblings: int
    gaps: Gaps
    header: SceneHeader | None = None  # of the staged file, or the stored one if that is current


def convert(
    source: Source, dataset: Path, photo_width: int, workers: Workers, gaps: Gaps
) -> Summary:
    with writing_dataset(dataset, source.name):
        update = _Update(dataset := dataset.absolute(), gaps)
        jobs = (_Job(x.name, len(x.scenes), make) for x in source.drives for make in x.scenes)
        stage = partial(_stage, dataset, photo_width)
        outcomes = workers.run(stage, jobs, "converting", source.count)
        for drive, scenes in _whole_drives(outcomes, gaps):
            update.offer(drive, scenes)
        summary = replace(update.finish(), maps=_convert_maps(source, dataset, workers, gaps))
    if not summary.headers and not summary.maps:
        causes = "; ".join(f"{gap} ({names[0]})" for gap, names in gaps.items())
        raise InputError(f"nothing could be converted: {causes}")
    return summary


def _convert_maps(source: Source, dataset: Path, workers: Workers, gaps: Gaps) -> list[str]:
    names = []
    for name, own_gaps in workers.run(partial(_store_map, dataset), source.maps, "maps"):
        add_gaps(gaps, own_gaps)
        names += [name] * bool(name)
    return sorted(names)


def _store_map(dataset: Path, make_draft: Callable[[Gaps], MapDraft | None]) -> tuple[str, Gaps]:
    if (draft := make_draft(gaps := Gaps(list))) is None:
        return "", gaps
    path = dataset / maps.FOLDER / file_name(draft.name.replace("/", " "))
    if not maps.write_map(path, draft.name, draft.split, draft.road_map):
        gap = "another map of this name is stored, and stays; for the new one, choose a new dataset"
        gaps[gap].append(draft.name)
    return draft.name, gaps


def _stage(dataset: Path, photo_width: int, job: _Job) -> _Outcome:
    gaps = Gaps(list)
    if (draft := job.make_draft(gaps)) is None:
        return _Outcome(job.drive, job.siblings, gaps)
    name, stamp = file_name(draft.scene.name), stamp_of(draft, photo_width)
    stored, staged = _header_of(dataset / name), dataset / _STAGING / name
    candidates = (stored, _header_of(staged))  # an interrupted run may have left the second
    if (header := next((x for x in candidates if x and x.stamp == stamp), None)) is None:
        if write_draft(staged, draft, photo_width, stamp, stored):
            gaps["photos gone from the source: the stored ones stay"].append(draft.scene.name)
        header = read_header(staged)
    _note_missing_photos(draft, header, gaps)
    return _Outcome(job.drive, job.siblings, gaps, header)


def _header_of(path: Path) -> SceneHeader | None:
    try:
        read_scene(path)  # for its checksum
        return read_header(path)
    except InputError:  # not there yet, or damaged
        return None


def _note_missing_photos(draft: Draft, header: SceneHeader, gaps: Gaps) -> None:
    damaged = [key for key in draft.photos if not header.has_photo[key]]
    for keyframe, camera in damaged:
        photo = draft.photos[keyframe, camera]
        within = f" at {header.name}:{keyframe}" * (photo.key is not None)
        gaps["damaged or resized photos: left out"].append(f"{photo.files[0]}{within}")
    if lacking := (~header.has_photo).sum() - len(damaged):
        gap = "photos missing: those keyframes are left out of work on photos"
        gaps[gap].append(f"{header.name} lacks {lacking} of {header.has_photo.size}")


def _whole_drives(
    outcomes: Iterable[_Outcome], gaps: Gaps
) -> Iterator[tuple[str, list[SceneHeader]]]:
    """Each drive's scenes, as soon as the last of them is done."""
    waiting = defaultdict(list)
    for outcome in outcomes:
        add_gaps(gaps, outcome.gaps)
        waiting[outcome.drive].append(outcome.header)
        if len(waiting[outcome.drive]) == outcome.siblings:
            headers = filter(None, waiting.pop(outcome.drive))
            yield outcome.drive, sorted(headers, key=lambda header: header.span)


class _Update:
    """Decides what becomes of each drive that a run offers."""

    def __init__(self, dataset: Path, gaps: Gaps) -> None:
        self.dataset, self.gaps = dataset, gaps
        self.unmet: dict[str, list[SceneHeader]] = defaultdict(list)  # stored, and not yet offered
        self.owners: dict[str, str] = {}  # by `SceneHeader.identities`, the drive that has them
        for header in readable_headers(dataset):
            self.unmet[drive_of(header.name)].append(header)
            self.owners |= dict.fromkeys(header.identities, drive_of(header.name))
        self.placed: dict[str, list[SceneHeader]] = {}
        self.twins: dict[str, list[SceneHeader]] = {}  # known under another name
        self.unchanged = 0

    def offer(self, drive: str, scenes: list[SceneHeader]) -> None:
        if drive not in self.unmet and self._owner_of(scenes) is not None:
            self.twins[drive] = scenes  # whether it was renamed or copied shows only at the end
        else:
            self._place(drive, self.unmet.pop(drive, []), scenes)

    def finish(self) -> Summary:
        for drive, scenes in sorted(self.twins.items()):
            owner = str(self._owner_of(scenes))
            if owner in self.unmet and not have_other_photos(self.unmet[owner], scenes):  # renamed
                self._place(drive, self.unmet.pop(owner), scenes)
            elif is_copy(scenes, self.placed.get(owner, [])):
                self.gaps["copies of another drive: left out"].append(f"{drive}, as {owner}")
            else:  # the same way, but other photos
                self._place(drive, [], scenes)
        for header in (header for scenes in self.unmet.values() for header in scenes):
            self.gaps["scenes that the source no longer gives: kept"].append(header.path.name)
        shutil.rmtree(self.dataset / _STAGING, ignore_errors=True)
        headers = [header for scenes in self.placed.values() for header in scenes]
        readable_headers(self.dataset, headers)  # which brings the index up to date
        return Summary(headers, self.unchanged)

    def _owner_of(self, scenes: list[SceneHeader]) -> str | None:
        keys = (key for scene in scenes for key in scene.identities)
        return next((self.owners[key] for key in keys if key in self.owners), None)

    def _place(self, drive: str, old: list[SceneHeader], new: list[SceneHeader]) -> None:
        if lost := what_would_be_lost(old, new):
            gap = f"{lost} gone from the source: the stored drive stays as it was; to convert the "
            self.gaps[f"{gap}new one, choose a new dataset"].append(drive)
            new = old
        self.unchanged += sum(header.path.parent == self.dataset for header in new)
        for name in {x.path.name for x in new} - {x.path.name for x in old}:
            if (unreadable := self.dataset / name).exists():  # some of it may yet be rescued
                aside = unreadable.rename(unreadable.with_suffix(".damaged"))
                self.gaps["unreadable scene files: set aside"].append(aside.name)
        placed = [replace(x, path=x.path.replace(self.dataset / x.path.name)) for x in new]
        # Under another name or in more pieces, the drive would now count twice.
        for spare in {header.path for header in old} - {header.path for header in placed}:
            spare.unlink()
        self.placed[drive] = placed
        self.owners |= {key: drive for header in (*old, *placed) for key in header.identities}
