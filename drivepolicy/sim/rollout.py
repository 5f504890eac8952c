"""Lets a planner drive episodes: for `drive`, `generate`, validation and the study alike."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from drivepolicy.control.execution import Execution
from drivepolicy.render.sources import ImageSource
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.scenario import Scenario
from drivepolicy.world.guard import PlannerError, checked, guarded
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import AnyPlanner, PrivilegedPlanner, episodes_per_batch, needs_of
from drivepolicy.world.scene import WorldState
from drivepolicy.world.trajectory import Trajectory


@dataclass
class Episode:
    simulation: Simulation
    plans: list[Trajectory] = field(default_factory=list)
    plan_seconds: list[float] = field(default_factory=list)  # in a batch, each plan's share
    error: PlannerError | None = None
    candidates: list[list[Trajectory]] = field(default_factory=list)  # of each plan, if asked for


@dataclass
class _Running:
    episode: Episode
    seed: int
    planner: Any  # this episode's own, since a planner remembers
    seen: Observation | WorldState | None = None  # what its next plan is made from


def into_batches[T](items: Sequence[T], planner: AnyPlanner) -> list[Sequence[T]]:
    """Even runs of neighbours. They depend on nothing else, since a batch affects rounding."""
    count = math.ceil(len(items) / episodes_per_batch(planner))
    return [items[i * len(items) // count : (i + 1) * len(items) // count] for i in range(count)]


def roll_out(
    planner: AnyPlanner,
    starts: Sequence[tuple[Scenario, int]],
    images: ImageSource,
    execution: Execution,
    give_up: Callable[[Sequence[WorldState]], bool] | None = None,
    keep_candidates: bool = False,
) -> list[Episode]:
    """Drives each scenario under its seed. A planner's fault fails that episode alone.

    An episode times out at once if `give_up` is true of its states so far.
    """
    episodes, needs = [], needs_of(planner)
    for batch in into_batches(starts, planner):
        running = [
            _Running(Episode(Simulation(scenario, execution)), seed, _own(planner, len(batch)))
            for scenario, seed in batch
        ]
        episodes += [each.episode for each in running]
        while running := [each for each in running if each.episode.simulation.outcome is None]:
            for each in running:
                simulation = each.episode.simulation
                is_privileged = isinstance(planner, PrivilegedPlanner)
                each.seen = (
                    simulation.state.copy() if is_privileged else simulation.observe(needs, images)
                )
            _plan(running)
            for each in running:
                if keep_candidates and each.episode.error is None:
                    each.episode.candidates.append(_candidates(each.planner))
                _advance(each.episode, give_up)
    return episodes


def _own(planner: Any, episodes: int) -> AnyPlanner:
    return planner if episodes == 1 else planner.fork()


def _plan(batch: Sequence[_Running]) -> None:
    """Gives each episode its next plan, or its error."""
    try:
        with guarded(plans=len(batch)):
            for each in batch:
                if not each.episode.plans:
                    each.planner.reset(each.seed)
            started = perf_counter()
            plans = _ask(batch)
            seconds = (perf_counter() - started) / len(batch)
            plans = [checked(plan) for plan in plans]
    except PlannerError as error:
        if len(batch) == 1:
            batch[0].episode.error = error
        else:  # alone, each shows whether the fault is its own
            for each in batch:
                _plan([each])
        return
    for each, plan in zip(batch, plans, strict=True):
        each.episode.plans.append(plan)
        each.episode.plan_seconds.append(seconds)


def _ask(batch: Sequence[_Running]) -> list[Trajectory]:
    planner, seen = batch[0].planner, batch[0].seen
    if len(batch) > 1:
        return planner.plan_batch([x.planner for x in batch], [x.seen for x in batch])
    return [planner.plan_from_state(seen) if isinstance(seen, WorldState) else planner.plan(seen)]


def _candidates(planner: Any) -> list[Trajectory]:
    """Unsound ones are left out, since asking for a report must not change a result."""
    with suppress(PlannerError), guarded():
        return [checked(each) for each in getattr(planner, "candidates", ())]
    return []


def _advance(episode: Episode, give_up: Callable[[Sequence[WorldState]], bool] | None) -> None:
    simulation = episode.simulation
    if episode.error is not None:
        simulation.outcome = "planner-error"
    elif simulation.follow(episode.plans[-1]) is None and give_up and give_up(simulation.states):
        simulation.outcome = "timeout"
