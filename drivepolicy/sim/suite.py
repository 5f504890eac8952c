"""Names for generated episodes. A name alone rebuilds its scenario exactly."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.seeds import derive_rng
from drivepolicy.sim.families import FAMILIES
from drivepolicy.sim.roaming import town
from drivepolicy.sim.scenario import Scenario
from drivepolicy.sim.stage import Stage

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

SCENARIOS: dict[str, Callable[[np.random.Generator], Stage]] = {
    **FAMILIES,
    "town": town,
    "tight-town": partial(town, tight=True),
}


@dataclass(frozen=True)
class Generated:
    name: str  # of the family
    seed: int
    pool: Pool

    def scenario(self) -> Scenario:
        return SCENARIOS[self.name](derive_rng(self.pool, self.name, self.seed)).scenario()


def suite(episodes: int, first_seed: int, pool: Pool, family: str | None = None) -> list[Generated]:
    """The basic families in turn, or just one, with a seed for each episode."""
    if family is not None and family not in SCENARIOS:
        raise InputError(f"--scenario {family} is unknown; choose from {', '.join(SCENARIOS)}")
    names = BASIC if family is None else (family,)
    seeds = range(first_seed, first_seed + episodes)
    return [Generated(names[seed % len(names)], seed, pool) for seed in seeds]
