"""Names for generated episodes. A name alone rebuilds its scenario exactly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np

from drivepolicy.base.choices import Suite, check_choice
from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.base.plugins import import_object, is_import_path
from drivepolicy.base.seeds import derive_rng
from drivepolicy.sim.families import FAMILIES
from drivepolicy.sim.hard import HARD_FAMILIES
from drivepolicy.sim.roaming import ROUTE_LENGTH, checked_length, town, unruly_town
from drivepolicy.sim.scenario import Scenario
from drivepolicy.sim.stage import Stage
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

# The pool is hashed into every scenario, so no choice of seeds makes two pools overlap.
Pool = Literal["train", "practice", "dev", "test"]

# Results are compared across releases, so a family that is added does not join these.
BASIC = (
    "curves",
    "lead-brakes",
    "fork",
    "blocked-lane",
    "cut-in",
    "pedestrian",
    "junction",
    "traffic-light",
    "recovery",
)

HARD = tuple(HARD_FAMILIES)
SUITES: dict[Suite, tuple[str, ...]] = {"basic": BASIC, "hard": HARD}

Family = Callable[[np.random.Generator], Stage]

_TOWNS: dict[str, Callable[..., Stage]] = {
    "town": town,
    "tight-town": partial(town, tight=True),
    "unruly-town": unruly_town,
}
SCENARIOS: dict[str, Family] = FAMILIES | HARD_FAMILIES | _TOWNS


@dataclass(frozen=True)
class Generated:
    name: str  # of the family
    seed: int
    pool: Pool
    # Checkpoints know their validation episodes by the text of the three fields above.
    vehicle: Vehicle = field(default=DEFAULT_VEHICLE, repr=False)
    family: Family | None = field(default=None, repr=False)  # if its name does not find it
    route_length: float = field(default=ROUTE_LENGTH, repr=False)  # m, in a town

    def scenario(self) -> Scenario:
        rng = derive_rng(self.pool, self.name, self.seed)
        if self.is_built_in and self.name in _TOWNS:
            return _TOWNS[self.name](rng, length=self.route_length).scenario(self.vehicle)
        if self.is_built_in:
            return SCENARIOS[self.name](rng).scenario(self.vehicle)
        family = self.family or import_object(self.name)
        try:
            stage = family(rng)
            if not isinstance(stage, Stage):
                raise InputError(f"it must return a Stage, not {type(stage).__name__}")
            return stage.scenario(self.vehicle)
        except Exception as error:
            raise InputError(
                f"the scenario {self.name} fails for seed {self.seed}: {summary_of(error)}"
            ) from error

    @property
    def is_built_in(self) -> bool:
        return self.family is None and self.name in SCENARIOS


def suite(
    episodes: int,
    first_seed: int,
    pool: Pool,
    scenario: str | Family | None = None,
    vehicle: Vehicle | None = None,
    route_length: float | None = None,
    name: Suite | None = None,
) -> list[Generated]:
    """A suite's families in turn, by default basic's, or just one, with a seed each."""
    check_choice("suite", name or "basic", Suite)
    if name is not None and scenario is not None:
        raise InputError("`scenario` names one family and `suite` a set of them; give one")
    family, names = None, list(SUITES[name or "basic"])
    if callable(scenario):
        family, names = scenario, [_name_of(scenario)]
    elif scenario is not None:
        names = [scenario]
        if is_import_path(scenario):
            import_object(scenario)  # a mistake shows now, and not in a worker
        elif scenario not in SCENARIOS:
            raise InputError(
                f"`scenario={scenario!r}` is unknown; choose from {', '.join(SCENARIOS)}, or give "
                "your own as module:function"
            )
    if route_length is not None and scenario not in _TOWNS:
        raise InputError("`route_length` is for `scenario='town'`, and for random routes on `data`")
    vehicle, length = vehicle or DEFAULT_VEHICLE, checked_length(route_length)
    seeds = range(first_seed, first_seed + episodes)
    return [
        Generated(names[seed % len(names)], seed, pool, vehicle, family, length) for seed in seeds
    ]


def check_one_kind(data: object, scenario: object, name: Suite | None) -> None:
    if data is not None and (scenario or name):
        raise InputError(
            "`suite` and `scenario` name generated roads and `data` real ones; give one"
        )


def mixture(names: Sequence[str], seeds: range, pool: Pool) -> list[Generated]:
    """The suites and families of `names` in turn. A suite's own families take turns too."""
    cases = []
    for seed in seeds:
        turn, place = divmod(seed, len(names))
        families = next((x for name, x in SUITES.items() if name == names[place]), [names[place]])
        cases += suite(1, seed, pool, families[turn % len(families)])
    return cases


def _name_of(family: Callable[..., Stage]) -> str:
    """It seeds the episodes and names their files, so it must tell families apart."""
    if isinstance(family, partial):
        arguments = [*map(repr, family.args), *(f"{k}={x!r}" for k, x in family.keywords.items())]
        return f"{_name_of(family.func)}({', '.join(arguments)})"
    return f"{family.__module__}:{getattr(family, '__name__', type(family).__name__)}"
