"""From what a user types to a planner."""

import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.base.plugins import import_object, is_import_path
from drivepolicy.planners.baselines import BASELINES, LogReplay
from drivepolicy.planners.learned import LearnedPlanner
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.world.planner import AnyPlanner, Needs, PrivilegedPlanner

if TYPE_CHECKING:
    from drivepolicy.models.policy import Policy

BUILT_IN: dict[str, Callable[[], AnyPlanner]] = {
    "log": LogReplay,
    "expert": Expert,
    **BASELINES,
}
# Beside each of these lies its export, which gives the same plans in half the time, without torch.
TINY = "act-tiny", "diffusion-tiny"
PHOTO = "act-photo", "diffusion-photo"
SHIPPED = {name: Path(__file__).with_name(f"{name}.safetensors") for name in (*TINY, *PHOTO)}
_POLICY_SUFFIXES = (".safetensors", ".ckpt")
_TORCH_DEFAULTS = {"device": "cpu", "precision": None, "compile": False}


def load_planner(
    name: str | Path,
    allowed_modules: Collection[str] = (),
    threads: int | None = None,
    **settings: Any,
) -> AnyPlanner:
    """Loads a planner.

    Args:
        name: A built-in name, a .safetensors, .ckpt or .onnx file, or `module:callable`.
        allowed_modules: Those from which a policy file may import classes of your own.
        threads: Limits the cores of one plan. For a planner of your own that uses PyTorch, the
            limit holds for the whole process.
        **settings: A policy's `sampler`, `sampling_steps`, `temperature` and `plans`, and the
            `device`, `precision` and `compile` to run it with. See `PlannerSettings`.
    """
    changed = {key: value for key, value in settings.items() if value != _TORCH_DEFAULTS.get(key)}
    if changed.get("precision") == "fp32" and not (is_policy(str(name)) and name not in TINY):
        del changed["precision"]  # an export has no other
    allowed = [allowed_modules] if isinstance(allowed_modules, str) else allowed_modules
    planner = _load(str(name), allowed, threads, dict(changed))
    if isinstance(planner, LearnedPlanner):
        planner.name = ", ".join([str(name), *(f"{key}={x}" for key, x in changed.items())])
    elif threads and "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)
    return planner


def _load(
    name: str, allowed_modules: Collection[str], threads: int | None, settings: dict[str, Any]
) -> AnyPlanner:
    # Each runtime is imported when it is needed, since torch alone takes seconds.
    if name in TINY and not settings:
        from drivepolicy.planners.shipped import ShippedPlanner

        # They are so small that waking a second thread costs more than it saves.
        return ShippedPlanner(SHIPPED[name].with_suffix(".onnx"), threads or 1)
    if is_policy(name):
        from drivepolicy.planners.on_torch import TorchPlanner

        running = {key: settings.pop(key) for key in _TORCH_DEFAULTS if key in settings}
        return TorchPlanner(
            load_trained(name, allowed_modules, **settings), threads=threads, **running
        )
    if settings:
        raise InputError(
            f"{name} has no setting `{next(iter(settings))}`; only a shipped policy, or a "
            f"{' or '.join(_POLICY_SUFFIXES)} file, has any. `export` fixes them for an ONNX file"
        )
    if name.endswith(".onnx"):
        from drivepolicy.planners.on_onnx import OnnxPlanner

        if not Path(name).is_file():
            raise InputError(f"{name} does not exist; `drivepolicy export` writes such a file")
        return OnnxPlanner(Path(name), threads, allowed_modules)
    if name in BUILT_IN:
        return BUILT_IN[name]()
    if is_import_path(name):
        return _load_own(name)
    raise InputError(
        f"'{name}' is no planner; give one of {', '.join([*SHIPPED, *BUILT_IN])}, a "
        f"{', '.join(_POLICY_SUFFIXES)} or .onnx file, or module:callable"
    )


def is_policy(name: str) -> bool:
    return name in SHIPPED or name.endswith(_POLICY_SUFFIXES)


def load_trained(name: str, allowed_modules: Collection[str] = (), **planning: Any) -> "Policy":
    """The network of a shipped policy, or of a file that `fit` wrote."""
    from drivepolicy.models.file import load_policy

    if not is_policy(name):
        raise InputError(
            f"{name} is no trained policy; give one of {', '.join(SHIPPED)}, or a "
            f"{' or '.join(_POLICY_SUFFIXES)} file"
        )
    if not (path := SHIPPED.get(name, Path(name))).is_file():
        raise InputError(f"{path} does not exist; `drivepolicy fit` leaves one in its run folder")
    return load_policy(path, allowed_modules, **planning)


def check_planner(planner: object, name: str) -> None:
    methods = (callable(getattr(planner, method, None)) for method in ("reset", "plan"))
    if isinstance(planner, type) or not (isinstance(planner, PrivilegedPlanner) or all(methods)):
        raise InputError(
            f"{name} is a {type(planner).__name__}; a planner is an object with the methods "
            "reset(seed) and plan(observation)"
        )
    if not isinstance(getattr(planner, "needs", Needs()), Needs):
        raise InputError(f"the `needs` of {name} must be a drivepolicy.Needs")


def _load_own(path: str) -> AnyPlanner:
    make = import_object(path)
    try:
        planner: AnyPlanner = make()
    except (Exception, SystemExit) as error:
        raise InputError(
            f"cannot load {path}: {summary_of(error)}. The callable must need no arguments"
        ) from error
    check_planner(planner, path)
    return planner
