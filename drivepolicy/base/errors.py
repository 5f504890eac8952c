"""The errors that reach users as a message instead of a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the file or option, the cause and the remedy."""


class MissingPhotosError(InputError):
    """A planner looked at the images of a sample that has no photos."""


@contextmanager
def missing_extra(extra: str) -> Iterator[None]:
    """Around imports that an optional extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs the package {error.name}; in the drivepolicy folder, run: "
            f'pip install ".[{extra}]"'
        ) from error
