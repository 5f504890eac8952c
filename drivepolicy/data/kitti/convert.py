"""Finds the raw drives and odometry sequences in any part of a KITTI download."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import ParseError

from drivepolicy.base.errors import InputError
from drivepolicy.base.parallel import Workers
from drivepolicy.data.drafts import Gaps, Source
from drivepolicy.data.kitti.odometry import read_sequence
from drivepolicy.data.kitti.raw import read_raw_drive
from drivepolicy.data.logs.scenes import Log
from drivepolicy.data.logs.source import LogReader, drive_name, source_of_logs


def open_kitti(root: Path, dataset: Path, workers: Workers, gaps: Gaps) -> Source:
    readers: dict[str, LogReader] = {}
    for path, below, files in os.walk(os.path.normpath(root.absolute()), followlinks=True):
        folder = Path(path)
        below[:] = sorted(name for name in below if not name.startswith((".", "__MACOSX")))
        if folder.name.endswith("_extract"):
            gaps["unsynchronised drives: left out; download them as _sync"].append(folder.name)
        elif "oxts" in below or folder.name.endswith("_sync"):
            readers.setdefault(drive_name(folder), partial(_read, read_raw_drive, folder))
        elif "times.txt" in files or folder.parent.name == "sequences":
            name = f"odometry-{drive_name(folder)}"
            readers.setdefault(name, partial(_read, read_sequence, folder))
        else:
            continue
        below.clear()
    if not readers:
        raise InputError(
            f"{root} has no KITTI drives; name a folder with DATE_drive_N_sync/oxts or "
            "sequences/N/times.txt somewhere below it"
        )
    return source_of_logs("kitti", dict(sorted(readers.items())), dataset, workers, gaps)


def _read(reader: Callable[[Path, Gaps], Log | None], folder: Path, gaps: Gaps) -> Log | None:
    """A download comes in parts, so one drive that lacks a file does not stop the others."""
    try:
        return reader(folder, gaps)
    except FileNotFoundError as error:
        gaps["drives that lack a file: left out"].append(f"{error.filename}")
    except (ValueError, KeyError, ParseError) as error:
        gaps["drives with a damaged file: left out"].append(f"{folder}: {error!r:.200}")
    return None
