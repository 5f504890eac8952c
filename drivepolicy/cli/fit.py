from argparse import ArgumentError, Namespace
from itertools import pairwise
from pathlib import Path

from drivepolicy.base.errors import InputError
from drivepolicy.planners.loading import search_working_folder
from drivepolicy.training.fit import fit

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the configs inside the package; a checkout has them beside it.
_CONFIGS = (_PACKAGE / "configs", _PACKAGE.parent / "configs")
_FLAGS = ("--config", "-c")


def run(options: Namespace) -> None:
    words = [
        part
        for word in options.arguments
        for part in (word.split("=", 1) if word.startswith("--config=") else [word])
    ]
    if not set(words) & set(_FLAGS):
        words = [
            "--config",
            "quick_diffusion",
            "--data.images=null",
            "--model.cameras=null",
            *words,
        ]
    search_working_folder()
    pairs = pairwise(["", *words])
    words = [_find_config(word) if flag in _FLAGS else word for flag, word in pairs]
    configs = ", ".join(word for flag, word in pairwise(words) if flag in _FLAGS)
    try:
        policy = fit(words)
    except ArgumentError as error:
        raise InputError(f"in {configs} or the options: {error}\nSee `fit --help`.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"cannot read {configs} ({error}); save it as UTF-8") from error
    print(f"policy: {policy}")


def _find_config(name: str) -> str:
    """A file, or the name of a config that ships with the package."""
    shipped = {path.stem: path for folder in _CONFIGS for path in folder.glob("*.yaml")}
    if Path(name).is_file():
        return name
    if name in shipped:
        return str(shipped[name])
    raise InputError(
        f"--config {name} does not exist; give a file, or one of {', '.join(sorted(shipped))}"
    )
