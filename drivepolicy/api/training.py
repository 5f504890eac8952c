"""`fit` and `export`."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from drivepolicy.api.keywords import (
    PathLikeOrText,
    PlannerLike,
    SamplingSettings,
    checks_keywords,
    output_file,
)
from drivepolicy.base.errors import InputError, missing_extra

if TYPE_CHECKING:
    from drivepolicy.api.results import Written
    from drivepolicy.world.planner import AnyPlanner


def fit(
    config: PathLikeOrText | None,
    data: PathLikeOrText | Sequence[PathLikeOrText],
    out: PathLikeOrText,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
) -> "AnyPlanner":
    """Trains a policy, and returns it as a planner.

    Args:
        config: A YAML file, or the name of one that ships, such as "quick_act". With None, it
            trains a small diffusion policy on all of the dataset's cameras.
        data: A dataset, or a list of them.
        out: The run's folder. It gets policy.safetensors, last.ckpt and the logs.
        overrides: Settings that replace the config's, such as `{"trainer.max_steps": 200}`. The
            keys are the options of `drivepolicy fit`. A class may be given as itself.
        resume: Go on from the run's last.ckpt, if there is one.
    """
    from drivepolicy.planners.loading import load_planner
    from drivepolicy.training.fit import fit as train
    from drivepolicy.training.saving import CHECKPOINT

    paths = [data] if isinstance(data, str | os.PathLike) else data
    settings = {"data.path": list(paths), "trainer.default_root_dir": out}
    settings |= {"ckpt_path": Path(out, CHECKPOINT)} if resume else {}
    settings |= overrides or {}
    arguments = [] if config is None else ["--config", os.fspath(config)]
    policy, modules = train(arguments + [f"--{key}={_as_text(x)}" for key, x in settings.items()])
    return load_planner(policy, modules)


def _as_text(value: Any) -> str:
    """As it would be typed on the command line."""
    if isinstance(value, str | os.PathLike | type):
        return _name_of(value)
    return json.dumps(value, default=_name_of)


def _name_of(value: Any) -> str:
    if isinstance(value, type):
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    raise InputError(
        "`overrides` takes numbers, texts, lists, dicts and classes, not a "
        f"{type(value).__name__}; "
        "to train with objects, give a PolicyModule to a Trainer of your own"
    )


@checks_keywords
def export(
    planner: PlannerLike, file: PathLikeOrText, **settings: Unpack[SamplingSettings]
) -> "Written":
    """Writes a policy as one ONNX file, and keeps it only if it plans as the policy does.

    Args:
        planner: A shipped policy, a .safetensors or .ckpt file, or in Python a planner
            that was loaded from one.
        file: The .onnx file to write.
        **settings: See `SamplingSettings`. They are fixed from then on.
    """
    from drivepolicy.api.results import Written
    from drivepolicy.planners.sources import pytorch_planner

    path = output_file("file", file)
    if path is None or path.suffix != ".onnx":
        raise InputError(f"{file} is to be an ONNX file; end its name in .onnx")
    with missing_extra("onnx"):
        from drivepolicy.planners.export import export as write_onnx

    policy = pytorch_planner(planner, settings).policy
    millimetres, megabytes = 1000 * write_onnx(policy, path), path.stat().st_size / 1e6
    return Written(
        path, f"{megabytes:.1f} MB; its plans are within {millimetres:.3f} mm of PyTorch's"
    )
