"""The policy file: weights and settings in one safetensors file, loaded strictly and safely."""

import hashlib
import inspect
import json
import pickle
import zipfile
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from drivepolicy.base.errors import InputError
from drivepolicy.base.files import write_bytes
from drivepolicy.base.plugins import check_trusted, import_object
from drivepolicy.models.codec import Codec
from drivepolicy.models.part import Encoder, Head, Part
from drivepolicy.models.policy import Policy
from drivepolicy.models.registry import CLASSES
from drivepolicy.world.extras import check_extras_trusted
from drivepolicy.world.planner import PLANNING_SETTINGS, Needs
from drivepolicy.world.trained_on import TrainedOn

FORMAT_VERSION = 2  # format 1 lacks some keys, and names classes by their modules
SETTINGS_KEY = "drivepolicy"
_PACKAGE = "drivepolicy"
_CHECKSUM_KEY = "checksum"
_CHECKSUM_FAILS = "its checksum fails, so it is damaged; restore it from a copy"
_UNREADABLE = (
    pickle.UnpicklingError,
    safetensors.SafetensorError,
    zipfile.BadZipFile,
    EOFError,
    OSError,
)


def describe(policy: Policy) -> str:
    """Everything but the weights, as JSON."""
    return json.dumps(
        {
            "format_version": FORMAT_VERSION,
            "encoder": _describe_part(policy.encoder),
            "head": _describe_part(policy.head),
            "codec": _name_class(type(policy.codec)),
            "spacing": policy.spacing,
            "needs": _describe_needs(policy.needs),
            "trained_on": policy.trained_on and asdict(policy.trained_on),
        }
        | ({} if policy.scorer is None else {"scorer": True})
    )


def modules_of(policy: Policy) -> list[str]:
    """Those that its file needs to import."""
    parts = policy.encoder, policy.head, policy.codec
    extras = [name.partition(":")[0] for name in policy.needs.extras]
    return [type(part).__module__ for part in parts] + extras


def save_policy(policy: Policy, path: Path) -> None:
    weights = {name: value.contiguous() for name, value in policy.state_dict().items()}
    text = describe(policy)
    metadata = {SETTINGS_KEY: text, _CHECKSUM_KEY: checksum(text, weights)}
    write_bytes(path, safetensors.torch.save(weights, metadata))


def checksum(text: str, weights: Mapping[str, torch.Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(weights):
        digest.update(weights[name].cpu().flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def load_policy(path: Path, allowed_modules: Collection[str] = (), **planning: Any) -> Policy:
    """From a policy file or a training checkpoint. Neither can run code of its own.

    `planning` replaces those of the head's settings that play no part in training.
    """
    try:
        text, weights = _read(path)
        settings = json.loads(text)
        if (version := settings["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"it has policy format {version}, but this drivepolicy reads up to "
                f"{FORMAT_VERSION}; upgrade drivepolicy"
            )
        needs = Needs(**settings["needs"])
        check_extras_trusted(needs.extras, allowed_modules)
        policy = Policy(
            _build_part(settings["encoder"], Encoder, allowed_modules, {}),
            _build_part(settings["head"], Head, allowed_modules, planning),
            needs,
            settings["spacing"],
            _find_class(settings["codec"], Codec, allowed_modules),
            settings.get("scorer", False),
        )
        policy.trained_on = settings["trained_on"] and TrainedOn.from_stored(
            settings["trained_on"], policy.needs
        )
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
            with zipfile.ZipFile(path) as archive:  # torch writes checksums, but reads none
                if archive.testzip() is not None:
                    raise InputError(_CHECKSUM_FAILS)
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            by_module: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
            for key, value in checkpoint["state_dict"].items():
                module, _, name = key.partition(".")
                by_module[module][name] = value
            return checkpoint[SETTINGS_KEY], by_module["average"] or by_module["policy"]
        with safetensors.safe_open(path, "pt") as file:
            metadata, weights = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        text = metadata[SETTINGS_KEY]
        if _CHECKSUM_KEY in metadata and metadata[_CHECKSUM_KEY] != checksum(text, weights):
            raise InputError(_CHECKSUM_FAILS)
        return text, weights
    except _UNREADABLE as error:
        raise InputError(
            "it is damaged, or holds more than weights and settings; use a file that `fit` wrote"
        ) from error


def _describe_needs(needs: Needs) -> dict[str, Any]:
    """Without `any_rig`, which follows from the encoder, and what only some policies have."""
    left_out = {"any_rig", *(key for key in ("extras", "class_size") if not getattr(needs, key))}
    return {key: value for key, value in asdict(needs).items() if key not in left_out}


def _describe_part(part: Part) -> dict[str, Any]:
    return {**_name_class(type(part)), "arguments": _without_download(part.arguments)}


def _without_download(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The file has the weights."""
    return {key: False if key == "pretrained" else value for key, value in arguments.items()}


def _name_class(class_: type) -> dict[str, str]:
    for name, registered in CLASSES.items():
        if registered is class_:
            return {"module": _PACKAGE, "class": name}
    return {"module": class_.__module__, "class": class_.__name__}


def _build_part[P: Part](
    settings: dict[str, Any], base: type[P], allowed: Collection[str], planning: Mapping[str, Any]
) -> P:
    class_ = _find_class(settings, base, allowed)
    known = {*inspect.signature(class_).parameters, *settings["arguments"]}
    for name in planning:
        if name not in PLANNING_SETTINGS or name not in known:
            offered = ", ".join(name for name in PLANNING_SETTINGS if name in known) or "none"
            raise InputError(
                f"its {class_.__name__} has no setting `{name}` for planning; it has: {offered}"
            )
    return class_(**_tuples({**_without_download(settings["arguments"]), **planning}))


def _find_class[T](
    settings: dict[str, Any], base: type[T], allowed_modules: Collection[str]
) -> type[T]:
    module, name = settings["module"], settings["class"]
    if module.partition(".")[0] == _PACKAGE:
        found = CLASSES.get(name)
    else:
        check_trusted(f"{module}:{name}", allowed_modules)
        found = import_object(f"{module}:{name}")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{module}.{name} is no {base.__name__}; use a file that `fit` wrote")
    return found


def _tuples(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _as_tuple(value) for key, value in settings.items()}


def _as_tuple(value: Any) -> Any:
    return tuple(map(_as_tuple, value)) if isinstance(value, list) else value
