"""A cache of a dataset's headers, so that it opens without reading each of its scene files."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from drivepolicy.base.errors import InputError, NewerFormatError
from drivepolicy.base.files import write_json
from drivepolicy.base.progress import progress
from drivepolicy.data.store import SceneHeader, read_header

_INDEX = ".index-2.json"  # the number changes with the fields of `SceneHeader`
_WORTH_SAVING = 50  # headers: fewer are read in a twentieth of a second


def read_headers(folder: Path) -> list[SceneHeader]:
    """Of all scene files, by name."""
    return _headers(folder, (), skip_damaged=False)


def readable_headers(folder: Path, known: Iterable[SceneHeader] = ()) -> list[SceneHeader]:
    """The same without damaged files, which a writer can replace. `known` were just read."""
    return _headers(folder, known, skip_damaged=True)


def _headers(folder: Path, known: Iterable[SceneHeader], skip_damaged: bool) -> list[SceneHeader]:
    indexed, fresh = _load(folder), {header.path.name: header for header in known}
    headers, unindexed = [], 0
    for entry in progress(files := _scene_files(folder), "opening", len(files)):
        header = fresh.get(entry.name) or indexed.get(entry.name)
        if header is None or header.version != _version_of(entry):
            try:
                header = read_header(folder / entry.name)
            except InputError as error:
                if skip_damaged and not isinstance(error, NewerFormatError):
                    continue
                raise
        headers.append(header)
        unindexed += header is not indexed.get(entry.name)
    if unindexed >= _WORTH_SAVING:
        with suppress(OSError, InputError):  # a dataset may be read-only, or its disk full
            write_json(folder / _INDEX, [_as_row(header) for header in headers])
    return headers


def _scene_files(folder: Path) -> list[os.DirEntry[str]]:
    """Not the hidden ones, which are still being written."""
    entries = os.scandir(folder) if folder.is_dir() else ()
    found = (x for x in entries if x.name.endswith(".h5") and not x.name.startswith("."))
    return sorted(found, key=lambda entry: entry.name)


def _version_of(entry: os.DirEntry[str]) -> tuple[int, int]:
    return entry.stat().st_mtime_ns, entry.stat().st_size


def _load(folder: Path) -> dict[str, SceneHeader]:
    try:
        rows = json.loads((folder / _INDEX).read_bytes())
        return {row["path"]: _from_row(folder, row) for row in rows}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def _as_row(header: SceneHeader) -> dict[str, Any]:
    """Arrays go as hexadecimal bytes, which are read many times faster than lists."""
    arrays = {key: getattr(header, key).tobytes().hex() for key in ("has_photo", "time_left")}
    return vars(header) | arrays | {"path": header.path.name}


def _from_row(folder: Path, row: dict[str, Any]) -> SceneHeader:
    shape = len(row["sample_ids"]), len(row["cameras"])
    converted = {
        "path": folder / row["path"],
        "has_photo": np.frombuffer(bytes.fromhex(row["has_photo"]), bool).reshape(shape),
        "time_left": np.frombuffer(bytes.fromhex(row["time_left"])),
        **{key: tuple(row[key]) for key in ("version", "cameras", "sample_ids")},
    }
    return SceneHeader(**row | converted)
