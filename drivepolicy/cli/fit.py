from argparse import Namespace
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
        words = ["--config", "tiny_diffusion", "--data.images=null", "--model.cameras=null", *words]
    search_working_folder()
    pairs = zip(["", *words], words, strict=False)
    policy = fit([_find_config(word) if flag in _FLAGS else word for flag, word in pairs])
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
