"""Finds the configs that ship with the package."""

from itertools import pairwise
from pathlib import Path

from drivepolicy.base.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the configs inside the package; a checkout has them beside it.
_FOLDERS = (_PACKAGE / "configs", _PACKAGE.parent / "configs")
_FLAGS = ("--config", "-c")
_DEFAULT = ["--config", "quick_diffusion", "--data.images=null", "--model.cameras=null"]


def with_config_files(arguments: list[str]) -> tuple[list[str], str]:
    """Lightning's arguments with a file for each config's name, and those files as a text."""
    words = [
        part
        for word in arguments
        for part in (word.split("=", 1) if word.startswith("--config=") else [word])
    ]
    if not set(words) & set(_FLAGS):
        words = [*_DEFAULT, *words]
    words = [_find(word) if flag in _FLAGS else word for flag, word in pairwise(["", *words])]
    return words, ", ".join(word for flag, word in pairwise(words) if flag in _FLAGS)


def _find(name: str) -> str:
    shipped = {path.stem: path for folder in _FOLDERS for path in folder.glob("*.yaml")}
    if Path(name).is_file():
        return name
    if name in shipped:
        return str(shipped[name])
    raise InputError(
        f"`config={name!r}` does not exist; give a file, or one of {', '.join(sorted(shipped))}"
    )
