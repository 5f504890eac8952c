"""The errors that reach users as a message instead of a traceback."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """Bad input. The message names the file or keyword, the cause and the remedy."""

    # A keyword stands in backticks, as in `images='blank'`. The command line shows it as an option.


class NewerFormatError(InputError):
    """A later release wrote the file. It is not damaged, and must not be replaced."""


class NotFiniteError(InputError):
    """A plan holds NaN or infinity."""


class MissingPhotosError(InputError):
    """A planner looked at the images of a sample that has no photos."""


def check_settings(group: str, *checks: tuple[str, bool, str]) -> None:
    """Each check is a setting's name, whether its value is valid, and what it must be."""
    for name, valid, rule in checks:
        if not valid:
            raise InputError(f"`{group}.{name}` must be {rule}")


def summary_of(error: BaseException) -> str:
    """One line for what a user's own code raised, with the last place outside any library."""
    if isinstance(error, InputError):
        return str(error)
    package = str(Path(__file__).parents[1])
    places = [
        f" ({Path(frame.filename).name}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((package, "<")) and "site-packages" not in frame.filename
    ]
    return f"{type(error).__name__}: {error}{places[-1] if places else ''}"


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
