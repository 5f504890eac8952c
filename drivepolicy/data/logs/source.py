"""Reads all of a source's logs, in parallel, and gives each drive its split."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from drivepolicy.base.parallel import Workers
from drivepolicy.data.drafts import Draft, Drive, Gaps, Source, add_gaps, drive_of
from drivepolicy.data.index import readable_headers
from drivepolicy.data.logs.scenes import VAL_EVERY, Log, drafts_of

LogReader = Callable[[Gaps], Log | None]


def source_of_logs(
    name: str, readers: Mapping[str, LogReader], dataset: Path, workers: Workers, gaps: Gaps
) -> Source:
    """`readers` go by their drives' names. Drives that `dataset` already has keep their split.

    All are read first: a mistake in the last one should not come to light after hours of photos.
    """
    stored = {header.name: header.split for header in readable_headers(dataset)}
    stored_drives = set(map(drive_of, stored))

    def read(names: list[str]) -> dict[str, tuple[list[Draft], Gaps]]:
        work = partial(_read, len({*names, *stored_drives}) == 1)
        return dict(workers.run(work, [(x, readers[x]) for x in names], "reading"))

    found = read(list(readers))
    usable = [drive for drive in readers if found[drive][0]]
    alone = len({*usable, *stored_drives}) == 1
    if alone and len(readers) > 1:
        found |= read(usable)  # as the single drive that it has turned out to be
    for drive in readers:
        add_gaps(gaps, found[drive][1])
    drafts = {drive: found[drive][0] for drive in usable}
    if not alone:
        splits = _splits(usable, stored)
        drafts = {drive: _all_in(splits[drive], own) for drive, own in drafts.items()}
    drives = [Drive.of(drive, own) for drive, own in drafts.items()]
    return Source(name, sum(map(len, drafts.values())), drives)


def _read(divided: bool, job: tuple[str, LogReader]) -> tuple[str, tuple[list[Draft], Gaps]]:
    (name, reader), gaps = job, Gaps(list)
    log = reader(gaps)
    return name, ([] if log is None else drafts_of(name, log, divided, gaps), gaps)


def _splits(names: list[str], stored: Mapping[str, str]) -> dict[str, str]:
    splits = {name: split for name, split in stored.items() if name == drive_of(name)}
    counts = Counter(splits.values())
    for name in names:
        if name not in splits:
            splits[name] = "val" if counts["val"] * VAL_EVERY <= len(splits) else "train"
            counts[splits[name]] += 1
    return splits


def _all_in(split: str, drafts: list[Draft]) -> list[Draft]:
    return [replace(draft, scene=replace(draft.scene, split=split)) for draft in drafts]


def drive_name(path: Path) -> str:
    """That of a drive's file or folder, as text that can be stored."""
    name = path.resolve().name if path.name in ("", "..") else path.name
    return name.encode(errors="backslashreplace").decode()


def visible(folder: Path) -> list[Path]:
    """What a folder holds, without what systems and archivers leave in it."""
    return sorted(x for x in folder.iterdir() if not x.name.startswith((".", "__MACOSX")))
