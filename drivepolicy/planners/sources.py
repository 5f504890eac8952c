"""A planner as a run holds it, so that each worker process can get its own."""

import copy
import hashlib
import pickle
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle

from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.base.plugins import is_import_path
from drivepolicy.planners.learned import LearnedPlanner
from drivepolicy.planners.loading import (
    BUILT_IN,
    SHIPPED,
    check_planner,
    is_policy,
    load_planner,
    load_trained,
)
from drivepolicy.planners.restricted import Restriction
from drivepolicy.world.planner import AnyPlanner, needs_of

if TYPE_CHECKING:
    from drivepolicy.planners.on_torch import TorchPlanner


@dataclass(frozen=True)
class NamedPlanner:
    name: str
    allowed_modules: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    restriction: Restriction = Restriction()  # noqa: RUF009  (immutable)

    @property
    def label(self) -> str:
        """For results, which must tell how a policy was made to plan."""
        words = [self.name, *(f"{key}={value}" for key, value in self.settings.items())]
        # The built-in ones have neither cameras nor a command to lose.
        return ", ".join(words if self.name in BUILT_IN else words + self.restriction.words)

    @property
    def device(self) -> str:
        return str(self.settings.get("device", "cpu"))

    @property
    def is_learned(self) -> bool:
        return is_policy(self.name) or self.name.endswith(".onnx")

    def load(self, threads: int | None = 1) -> AnyPlanner:
        threads = None if is_import_path(self.name) else threads  # that limit would stay on
        planner = load_planner(self.name, self.allowed_modules, threads, **self.settings)
        return self.restriction.apply(planner)

    @property
    def is_self_contained(self) -> bool:
        is_file = self.name in SHIPPED or Path(self.name).is_file()
        return self.name in BUILT_IN or (is_file and not self.allowed_modules)

    def fingerprint(self) -> str:
        """Changes with the policy's files or the planner's module. Call it after `load`."""
        module = sys.modules.get(self.name.partition(":")[0])
        files = [Path(getattr(module, "__file__", None) or self.name)]
        if self.name in SHIPPED:
            files = [SHIPPED[self.name], SHIPPED[self.name].with_suffix(".onnx")]
        return hashlib.sha256(b"".join(x.read_bytes() for x in files if x.is_file())).hexdigest()


class PlannerObject:
    """An object that the caller made. Other processes get copies of it."""

    is_self_contained = False

    def __init__(self, planner: AnyPlanner, restriction: Restriction) -> None:
        name = getattr(planner, "name", None)
        name = name if isinstance(name, str) else type(planner).__name__
        check_planner(planner, name)
        is_blind = needs_of(planner).cameras == () and needs_of(planner).command == "none"
        self.label = ", ".join([name] if is_blind else [name, *restriction.words])
        self.is_learned, self._restriction = isinstance(planner, LearnedPlanner), restriction
        self.device = (
            str(planner.device) if self.is_learned and hasattr(planner, "device") else "cpu"
        )
        self._planner: AnyPlanner | None = planner
        self._pickled = b""
        self._fingerprint = planner.fingerprint() if isinstance(planner, LearnedPlanner) else ""

    def prepare_to_travel(self) -> None:
        """Once, since a run sends this with every job."""
        try:
            self._pickled = cloudpickle.dumps(self._planner)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"{self.label} cannot be copied to other processes ({summary_of(error)}); pass "
                "`workers=1`, or name it as module:callable"
            ) from error

    def load(self, threads: int | None = 1) -> AnyPlanner:
        planner = pickle.loads(self._pickled) if self._planner is None else self._planner
        return self._restriction.apply(planner)

    def fingerprint(self) -> str:
        """Tells one policy's DAgger drives from another's. An object has no file to compare."""
        return self._fingerprint

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_planner": None}


def planner_sources(
    planners: Sequence[str | Path | AnyPlanner],
    settings: Mapping[str, Any],
    restriction: Restriction = Restriction(),  # noqa: B008  (immutable)
) -> list[NamedPlanner | PlannerObject]:
    """Baselines beside a policy pass over its settings. Alone, they refuse them."""
    settings = {name: value for name, value in settings.items() if value is not None}
    allowed = settings.pop("allowed_modules", ())
    allowed = (allowed,) if isinstance(allowed, str) else tuple(allowed)
    names = [str(planner) for planner in planners if isinstance(planner, str | Path)]
    takers = [name for name in names if is_policy(name)] or names
    if settings and any(isinstance(x, LearnedPlanner) or not takers for x in planners):
        raise InputError(
            f"`{next(iter(settings))}` cannot change a planner that is already loaded; give it to "
            "`load_planner`"
        )
    return [
        NamedPlanner(str(x), allowed, settings if str(x) in takers else {}, restriction)
        if isinstance(x, str | Path)
        else PlannerObject(x, restriction)
        for x in planners
    ]


def pytorch_planner(
    planner: str | Path | AnyPlanner, settings: Mapping[str, Any]
) -> "TorchPlanner":
    """For work that needs a policy's network, and not just its plans. It is a copy on the CPU."""
    from drivepolicy.planners.on_torch import TorchPlanner
    from drivepolicy.planners.shipped import ShippedPlanner

    [source] = planner_sources(
        [planner.path.stem if isinstance(planner, ShippedPlanner) else planner], settings
    )
    if isinstance(source, NamedPlanner):
        policy = load_trained(source.name, source.allowed_modules, **source.settings)
    elif isinstance(planner, TorchPlanner):
        policy = copy.deepcopy(planner.policy)
    else:
        raise InputError(f"{source.label} is no trained policy; give one that `fit` made")
    loaded = TorchPlanner(policy)
    loaded.name = source.label
    return loaded
