"""Reads all of a source's logs, in parallel, and gives each drive its split."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from drivepolicy.base.parallel import Workers
from drivepolicy.data.drafts import Draft, Drive, Gaps, Source, add_gaps
from drivepolicy.data.index import readable_headers
from drivepolicy.data.logs.scenes import Log, drafts_of
from drivepolicy.data.logs.splits import Division, divide, stored_divisions
from drivepolicy.world.trained_on import name_identity

LogReader = Callable[[Gaps], Log | None]
_WHOLE = ("train", "val")


def source_of_logs(
    name: str, readers: Mapping[str, LogReader], dataset: Path, workers: Workers, gaps: Gaps
) -> Source:
    """`readers` go by their drives' names.

    All are read first: a mistake in the last one should not come to light after hours of photos.
    """

    def read(divisions: Mapping[str, Division]) -> dict[str, tuple[list[Draft], Gaps]]:
        jobs = [(drive, readers[drive], division) for drive, division in divisions.items()]
        return dict(workers.run(_read, jobs, "reading"))

    # A drive's division follows from its content. Where a guess cut it wrongly, it is read again.
    stored = stored_divisions(readable_headers(dataset))
    usual: Division = "end" if len(readers) == 1 and not stored else "train"
    guesses = {drive: stored.get(name_identity(drive), usual) for drive in readers}
    found = read(guesses)
    divisions = divide({x: found[x][0][0].scene for x in readers if found[x][0]}, stored)
    changed = {drive: x for drive, x in divisions.items() if x != guesses[drive]}
    found |= read({x: new for x, new in changed.items() if not {new, guesses[x]} <= {*_WHOLE}})

    drives = []
    for drive in readers:
        drafts, own_gaps = found[drive]
        add_gaps(gaps, own_gaps)
        if (split := divisions.get(drive)) in _WHOLE:
            drafts = [replace(x, scene=replace(x.scene, split=str(split))) for x in drafts]
        drives += [Drive.of(drive, drafts)] * bool(drafts)
    return Source(name, sum(len(drive.scenes) for drive in drives), drives)


def _read(job: tuple[str, LogReader, Division]) -> tuple[str, tuple[list[Draft], Gaps]]:
    (name, reader, division), gaps = job, Gaps(list)
    log = reader(gaps)
    return name, ([] if log is None else drafts_of(name, log, division, gaps), gaps)


def drive_name(path: Path) -> str:
    """That of a drive's file or folder, as text that can be stored."""
    name = path.resolve().name if path.name in ("", "..") else path.name
    return name.encode(errors="backslashreplace").decode()


def visible(folder: Path) -> list[Path]:
    """What a folder holds, without what systems and archivers leave in it."""
    return sorted(x for x in folder.iterdir() if not x.name.startswith((".", "__MACOSX")))
