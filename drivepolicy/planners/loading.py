"""From what a user types to a planner."""

import hashlib
import importlib
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.planners.baselines import BASELINES, LogReplay
from drivepolicy.planners.restricted import restrict
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.world.planner import AnyPlanner, Needs, PrivilegedPlanner, needs_of

if TYPE_CHECKING:
    from drivepolicy.models.policy import Policy

BUILT_IN: dict[str, Callable[[], AnyPlanner]] = {
    "log": LogReplay,
    "expert": Expert,
    **BASELINES,
}
# Beside each lies its export, which gives the same plans in half the time and without torch.
SHIPPED = {
    name: Path(__file__).with_name(f"{name}.safetensors") for name in ("act-tiny", "diffusion-tiny")
}
_POLICY_SUFFIXES = (".safetensors", ".ckpt")
_TORCH_DEFAULTS = {"device": "cpu", "precision": "fp32", "compile": False}


def load_planner(
    name: str | Path,
    allowed_modules: Collection[str] = (),
    threads: int | None = None,
    **settings: Any,
) -> AnyPlanner:
    """A built-in name, a `.safetensors`, `.ckpt` or `.onnx` file, or `module:callable`.

    A policy with classes of your own loads only if their modules are in `allowed_modules`.
    `threads` limits the cores of one plan; under PyTorch that holds for the whole process.
    `settings` are a policy's `sampler`, `sampling_steps`, `temperature` and `plans`, and the
    `device`, `precision` and `compile` to run it with.
    """
    changed = {key: value for key, value in settings.items() if value != _TORCH_DEFAULTS.get(key)}
    planner = _load(str(name), allowed_modules, threads, changed)
    if threads and "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)
    return planner


def _load(
    name: str, allowed_modules: Collection[str], threads: int | None, settings: dict[str, Any]
) -> AnyPlanner:
    # Each runtime is imported when it is needed, since torch alone takes seconds.
    if name in SHIPPED and not settings:
        from drivepolicy.planners.shipped import ShippedPlanner

        # They are so small that waking a second thread costs more than it saves.
        return ShippedPlanner(SHIPPED[name].with_suffix(".onnx"), threads or 1)
    if is_policy(name):
        from drivepolicy.planners.on_torch import TorchPlanner

        running = {key: settings.pop(key) for key in _TORCH_DEFAULTS if key in settings}
        return TorchPlanner(load_trained(name, allowed_modules, **settings), **running)
    if settings:
        raise InputError(
            f"{name} has no setting '{next(iter(settings))}'; only a shipped policy, or a "
            f"{' or '.join(_POLICY_SUFFIXES)} file, has any. `export` fixes them for an ONNX file"
        )
    if name.endswith(".onnx"):
        from drivepolicy.planners.on_onnx import OnnxPlanner

        if not Path(name).is_file():
            raise InputError(f"{name} does not exist; `drivepolicy export` writes such a file")
        return OnnxPlanner(Path(name), threads)
    if name in BUILT_IN:
        return BUILT_IN[name]()
    module, _, attribute = name.partition(":")
    if attribute.isidentifier() and all(part.isidentifier() for part in module.split(".")):
        return _load_own(module, attribute)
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
    search_working_folder()
    return load_policy(path, allowed_modules, **planning)


@dataclass(frozen=True)
class NamedPlanner:
    """A planner that each worker process can load for itself."""

    name: str
    allowed_modules: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    cameras: tuple[str, ...] = ()  # if given, it gets only these
    no_command: bool = False

    @property
    def label(self) -> str:
        """For results, which must tell how a policy was made to plan."""
        words = [self.name, *(f"{key}={value}" for key, value in self.settings.items())]
        if self.name not in BUILT_IN:  # those have neither cameras nor a command to lose
            words += [f"cameras={'+'.join(self.cameras)}"] * bool(self.cameras)
            words += ["command=none"] * self.no_command
        return ", ".join(words)

    def load(self, threads: int | None = 1) -> AnyPlanner:
        """Sums round differently over more threads, and results must not depend on the workers."""
        planner = load_planner(self.name, self.allowed_modules, threads, **self.settings)
        return restrict(planner, self.cameras, self.no_command)

    @property
    def is_self_contained(self) -> bool:
        """A user's own code may read weights or settings from anywhere."""
        is_file = self.name in SHIPPED or Path(self.name).is_file()
        return self.name in BUILT_IN or (is_file and not self.allowed_modules)

    def fingerprint(self) -> str:
        """Changes with the policy's files or the planner's module. Call it after `load`."""
        module = sys.modules.get(self.name.partition(":")[0])
        files = [Path(getattr(module, "__file__", None) or self.name)]
        if self.name in SHIPPED:
            files = [SHIPPED[self.name], SHIPPED[self.name].with_suffix(".onnx")]
        return hashlib.sha256(b"".join(x.read_bytes() for x in files if x.is_file())).hexdigest()


def search_working_folder() -> None:
    """`python -m drivepolicy` finds the user's modules there, so `drivepolicy` must too."""
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)


def _load_own(module: str, attribute: str) -> AnyPlanner:
    search_working_folder()
    try:
        planner: AnyPlanner = getattr(importlib.import_module(module), attribute)()
    except (Exception, SystemExit) as error:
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
