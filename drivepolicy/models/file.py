"""The policy file: weights and settings in one safetensors file, loaded strictly and safely."""

import importlib
import json
import pickle
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import safetensors
import safetensors.torch
import torch

from drivepolicy.base.errors import InputError
from drivepolicy.base.files import atomic_path
from drivepolicy.models.part import Encoder, Head, Part
from drivepolicy.models.policy import Policy
from drivepolicy.world.planner import Needs, TrainedOn

FORMAT_VERSION = 1
SETTINGS_KEY = "drivepolicy"
_OWN_MODULES = "drivepolicy.models."

P = TypeVar("P", bound=Part)


def describe(policy: Policy) -> str:
    """Everything but the weights, as JSON."""
    return json.dumps(
        {
            "format_version": FORMAT_VERSION,
            "encoder": _describe_part(policy.encoder),
            "head": _describe_part(policy.head),
            "spacing": policy.spacing,
            "needs": asdict(policy.needs),
            "trained_on": policy.trained_on and asdict(policy.trained_on),
        }
    )


def save_policy(policy: Policy, path: Path) -> None:
    weights = {name: value.contiguous() for name, value in policy.state_dict().items()}
    with atomic_path(path) as partial:
        partial.write_bytes(safetensors.torch.save(weights, {SETTINGS_KEY: describe(policy)}))


def load_policy(path: Path, allowed_modules: Collection[str] = ()) -> Policy:
    """From a policy file or a training checkpoint. Neither can run code of its own."""
    try:
        text, weights = _read(path)
        settings = json.loads(text)
        if (version := settings["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"it has policy format {version}, but this drivepolicy reads up to "
                f"{FORMAT_VERSION}; upgrade drivepolicy"
            )
        policy = Policy(
            _build_part(settings["encoder"], Encoder, allowed_modules),
            _build_part(settings["head"], Head, allowed_modules),
            Needs(**settings["needs"]),
            settings["spacing"],
        )
        policy.trained_on = settings["trained_on"] and TrainedOn(**_tuples(settings["trained_on"]))
        policy.load_state_dict(weights)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise InputError(
            f"{path} is not a whole drivepolicy policy ({cause}); use a file that `fit` wrote"
        ) from error
    return policy.eval()


def _read(path: Path) -> tuple[str, dict[str, torch.Tensor]]:
    try:
        if path.suffix == ".ckpt":
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            weights = checkpoint["state_dict"].items()
            return checkpoint[SETTINGS_KEY], {k.removeprefix("policy."): v for k, v in weights}
        with safetensors.safe_open(path, "pt") as file:
            return file.metadata()[SETTINGS_KEY], safetensors.torch.load_file(path)
    except (pickle.UnpicklingError, safetensors.SafetensorError, EOFError, OSError) as error:
        raise InputError(
            "it is damaged, or holds more than weights and settings; use a file that `fit` wrote"
        ) from error


def _describe_part(part: Part) -> dict[str, Any]:
    arguments = dict(part.arguments)
    if "pretrained" in arguments:
        arguments["pretrained"] = False  # the file has the weights, so loading needs no download
    return {"module": type(part).__module__, "class": type(part).__name__, "arguments": arguments}


def _build_part(settings: dict[str, Any], base: type[P], allowed_modules: Collection[str]) -> P:
    module, name = settings["module"], settings["class"]
    if not module.startswith(_OWN_MODULES) and module not in allowed_modules:
        raise InputError(
            f"it uses the class {name} of the module {module}, and importing that would run its "
            f"code; if you trust it, pass --allow-module {module}"
        )
    try:
        part = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot import {module}.{name} ({error}); install it") from error
    if not (isinstance(part, type) and issubclass(part, base)):
        raise InputError(f"{module}.{name} is no {base.__name__}; use a file that `fit` wrote")
    return part(**_tuples(settings["arguments"]))


def _tuples(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in settings.items()}
