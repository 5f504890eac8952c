"""Files that appear whole or not at all, and folders that have one writer at a time."""

import errno
import glob
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from drivepolicy.base.errors import InputError

_PARTIAL, _LOCK = ".partial-", ".lock"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, which replaces `path` if the block succeeds."""
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must stay what it is
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays last because encoders choose their format by it.
    partial = path.with_name(f"{_PARTIAL}{os.getpid()}-{path.name}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())  # a network drive may report a full disk only now
        partial.replace(path)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"{path} could not be written ({error.strerror}); make room, and run this again"
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))  # a path need not be valid UTF-8


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, allow_nan=False) + "\n")


def remove_partials(folder: Path, name: str | None = None) -> None:
    """What a killed process was writing: as the file `name`, or as any."""
    for partial in folder.glob(f"{_PARTIAL}*-{'*' if name is None else glob.escape(name)}"):
        partial.unlink(missing_ok=True)


def is_bookkeeping(path: Path) -> bool:
    return path.name == _LOCK or path.name.startswith(_PARTIAL)


def is_empty(folder: Path) -> bool:
    """But for a lock and partial files."""
    return all(map(is_bookkeeping, folder.iterdir()))


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Makes the folder, and refuses it if another process writes there. Blocks may nest."""
    from filelock import FileLock, Timeout  # here, since it takes longer to load than `--help`

    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder.resolve() / _LOCK, timeout=0, is_singleton=True).acquire()
    except Timeout as error:
        raise InputError(
            f"another command is writing to {folder}; wait for it, or choose another folder"
        ) from error
    try:
        with lock:
            remove_partials(folder)
            yield
    finally:
        if is_new and is_empty(folder):  # as after bad input
            with suppress(OSError):
                (folder / _LOCK).unlink(missing_ok=True)
                folder.rmdir()
