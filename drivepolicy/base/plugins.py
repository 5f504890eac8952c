"""Imports what a user names as `module:attribute`."""

import importlib
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from drivepolicy.base.errors import InputError, summary_of


def is_import_path(name: str) -> bool:
    module, _, attribute = name.partition(":")
    return attribute.isidentifier() and all(part.isidentifier() for part in module.split("."))


def import_object(path: str) -> Any:
    module, _, attribute = path.partition(":")
    search_working_folder()
    try:
        return getattr(importlib.import_module(module), attribute)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"cannot load {path}: {summary_of(error)}. The module must be installed, or be in the "
            "working folder"
        ) from error


def search_working_folder() -> None:
    """`python -m drivepolicy` finds the user's modules there, so `drivepolicy` must too."""
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)


def check_trusted(path: str, allowed_modules: Collection[str]) -> None:
    """For an import path in a stored file, which may be a stranger's."""
    module, _, attribute = path.partition(":")
    if module not in allowed_modules:
        raise InputError(
            f"it uses {attribute} from the module {module}, and importing that would run its code; "
            f"if you trust it, pass `allowed_modules={[module]}`"
        )
