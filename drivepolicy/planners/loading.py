"""From what a user types to a planner."""

import hashlib
import importlib
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.planners.baselines import BASELINES, LogReplay
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.world.planner import AnyPlanner, Needs, PrivilegedPlanner, needs_of

BUILT_IN: dict[str, Callable[[], AnyPlanner]] = {
    "log": LogReplay,
    "expert": Expert,
    **BASELINES,
}
SHIPPED = {
    name: Path(__file__).with_name(f"{name}.safetensors") for name in ("act-tiny", "diffusion-tiny")
}
_POLICY_SUFFIXES = (".safetensors", ".ckpt")


def load_planner(
    name: str | Path, allowed_modules: Collection[str] = (), device: str = "cpu", **planning: Any
) -> AnyPlanner:
    """A built-in name, a `.safetensors` or `.ckpt` file, or `module:callable`.

    A policy with classes of your own loads only if their modules are in `allowed_modules`.
    `planning` sets a policy's `sampler`, `sampling_steps`, `temperature` or `plans`.
    """
    name = str(name)
    if is_policy(name):
        return _load_learned(policy_file(name), allowed_modules, device, planning)
    if planning:
        raise InputError(f"{name} is no trained policy, so it has no '{next(iter(planning))}'")
    if name in BUILT_IN:
        return BUILT_IN[name]()
    module, _, attribute = name.partition(":")
    if attribute.isidentifier() and all(part.isidentifier() for part in module.split(".")):
        return _load_own(module, attribute)
    raise InputError(
        f"'{name}' is no planner; give one of {', '.join([*SHIPPED, *BUILT_IN])}, a "
        f"{' or '.join(_POLICY_SUFFIXES)} file, or module:callable"
    )


def is_policy(name: str) -> bool:
    return name in SHIPPED or name.endswith(_POLICY_SUFFIXES)


def policy_file(name: str) -> Path:
    if not (path := SHIPPED.get(name, Path(name))).is_file():
        raise InputError(f"{path} does not exist; `drivepolicy fit` leaves one in its run folder")
    return path


@dataclass(frozen=True)
class NamedPlanner:
    """A planner that each worker process can load for itself."""

    name: str
    allowed_modules: tuple[str, ...] = ()
    device: str = "cpu"
    planning: Mapping[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """For results, which must tell how a policy was made to plan."""
        return ", ".join([self.name, *(f"{key}={value}" for key, value in self.planning.items())])

    def load(self, one_thread: bool = True) -> AnyPlanner:
        planner = load_planner(self.name, self.allowed_modules, self.device, **self.planning)
        if one_thread and "torch" in sys.modules:
            # Sums round differently over more threads, and results must not depend on the workers.
            sys.modules["torch"].set_num_threads(1)
        return planner

    def fingerprint(self) -> str:
        """Changes with the policy file or the planner's module. Call it after `load`."""
        module = sys.modules.get(self.name.partition(":")[0])
        source = Path(getattr(module, "__file__", None) or SHIPPED.get(self.name, self.name))
        return hashlib.sha256(source.read_bytes() if source.is_file() else b"").hexdigest()


def search_working_folder() -> None:
    """`python -m drivepolicy` finds the user's modules there, so `drivepolicy` must too."""
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)


def _load_learned(
    path: Path, allowed_modules: Collection[str], device: str, planning: Mapping[str, Any]
) -> AnyPlanner:
    # Imported here, so that the other planners start without torch.
    from drivepolicy.models.file import load_policy
    from drivepolicy.planners.learned import LearnedPlanner

    search_working_folder()
    return LearnedPlanner(load_policy(path, allowed_modules, **planning), device)


def _load_own(module: str, attribute: str) -> AnyPlanner:
    search_working_folder()
    try:
        planner: AnyPlanner = getattr(importlib.import_module(module), attribute)()
    except Exception as error:
        raise InputError(
            f"cannot load {module}:{attribute}: {summary_of(error)}. The module must be installed "
            "or in the working folder, and the callable must need no arguments"
        ) from error
    if not isinstance(needs_of(planner), Needs):
        raise InputError(f"the `needs` of {module}:{attribute} must be a drivepolicy.Needs")
    methods = (callable(getattr(planner, method, None)) for method in ("reset", "plan"))
    if not isinstance(planner, PrivilegedPlanner) and not all(methods):
        raise InputError(
            f"{module}:{attribute} gives a {type(planner).__name__}; a planner needs the methods "
            "reset(seed) and plan(observation)"
        )
    return planner
