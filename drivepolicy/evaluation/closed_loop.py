"""Drives a planner through many episodes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from drivepolicy.base.errors import InputError
from drivepolicy.base.parallel import Workers
from drivepolicy.control.execution import Execution
from drivepolicy.evaluation.cases import Case, scene_of
from drivepolicy.evaluation.image_choice import choose_images
from drivepolicy.evaluation.journal import Journal, own_code
from drivepolicy.evaluation.provenance import caveats, images_seen, unfamiliar_cameras
from drivepolicy.evaluation.results import SHORT_LOGS, DriveResult, EpisodeResult
from drivepolicy.evaluation.trace import trace_of
from drivepolicy.metrics.progress import progress_towards
from drivepolicy.metrics.score import score_terms
from drivepolicy.render.reproject import VALID_AGE, VALID_DISTANCE, VALID_TURN
from drivepolicy.render.sources import ImageSource
from drivepolicy.sim.drivers import Driver, PlannerSource
from drivepolicy.sim.loop import REPLAY_PROGRESS, Simulation
from drivepolicy.sim.rollout import Episode, into_batches, roll_out
from drivepolicy.sim.suite import Generated
from drivepolicy.world.guard import PlannerHangError
from drivepolicy.world.planner import (
    AnyPlanner,
    PrivilegedPlanner,
    horizon_of,
    needs_of,
    version_of,
)

_SHORT_LOG = 10.0  # m, at full size
_MOST_HANGS = 3  # episodes: at a minute each, a whole run of them would take hours


def drive(
    source: PlannerSource,
    cases: Sequence[Case],
    images: ImageSource | None,
    execution: Execution,
    workers: Workers,
    journal_folder: Path | None = None,
    traced: bool = False,
) -> DriveResult:
    """With `traced`, each episode has the `Trace` that a report needs."""
    driver = Driver.of(source)
    planner = driver.planner()
    images = check_drivable(planner, source.label, cases, images, execution)
    journal = None
    # A user's own code may read weights or settings from anywhere.
    repeatable = source.is_self_contained or version_of(planner)
    if (
        journal_folder
        and repeatable
        and all(x.is_built_in for x in cases if isinstance(x, Generated))
    ):
        settings = source.label, driver.fingerprint, version_of(planner), own_code()
        journal = Journal(
            journal_folder, repr((*settings, images.name, images.weather, execution, traced))
        )

    done = {i: found for i, case in enumerate(cases) if journal and (found := journal.load(case))}
    batches = into_batches(list(enumerate(cases)), planner)
    jobs = [batch for batch in batches if any(i not in done for i, _ in batch)]
    work = partial(_drive_batch, driver, images, execution, traced)
    for results in workers.run(work, jobs, f"driving {source.label}"):
        done |= results
        if len(hangs := [each for each in done.values() if each.hung]) >= _MOST_HANGS:
            raise InputError(f"{source.label} hangs: in {len(hangs)} episodes {hangs[0].error}")
        for i, result in results.items():
            if journal is not None and not result.hung:
                journal.save(cases[i], result)

    episodes = [done[i] for i in range(len(cases))]
    return DriveResult(
        planner=source.label,
        images=images_seen(planner, images),
        privileged=isinstance(planner, PrivilegedPlanner),
        execution=execution,
        notes=_notes(planner, cases, episodes, images, execution),
        episodes=episodes,
        needs=needs_of(planner),
        image_source=images,
    )


def check_drivable(
    planner: AnyPlanner,
    name: str,
    cases: Sequence[Case],
    images: ImageSource | None,
    execution: Execution,
) -> ImageSource:
    """Returns the images to drive with, which are chosen if they are None."""
    execution.check_covered_by(horizon_of(planner), name)
    return choose_images(
        name, needs_of(planner), getattr(planner, "trained_on", None), cases, images
    )


def replay(
    case: Case,
    result: EpisodeResult,
    execution: Execution,
    look: Callable[[Simulation, int], None] = lambda simulation, index: None,
) -> Simulation:
    """The episode once more, from its plans. It calls `look` wherever the planner was asked."""
    simulation = Simulation(case.scenario(), execution)
    for i, plan in enumerate(result.plans):
        look(simulation, i)
        simulation.follow(plan)
    if result.error is not None:
        look(simulation, len(result.plans))
    return simulation


def score_episode(case: Case, episode: Episode, unfamiliar_cameras: str = "") -> EpisodeResult:
    simulation, scenario = episode.simulation, episode.simulation.scenario
    assert simulation.outcome is not None
    return EpisodeResult(
        scenario=case.name,
        seed=case.seed,
        group=_group(case, simulation),
        outcome=simulation.outcome,
        terms=score_terms(simulation.states, simulation.collisions, scenario.goal),
        steps=len(simulation.references),
        metres=max(min(simulation.state.station, scenario.goal) - scenario.station, 0.0),
        tracking_error=simulation.tracking_error(),
        top_speed=max(state.speed for state in simulation.states),
        error=None if episode.error is None else str(episode.error),
        plans=episode.plans,
        plan_seconds=episode.plan_seconds,
        invalid_views=simulation.views_valid.count(False),
        unfamiliar_cameras=unfamiliar_cameras,
        vehicle=scenario.car.vehicle,
        hung=isinstance(episode.error, PlannerHangError),
    )


def _drive_batch(
    driver: Driver,
    images: ImageSource,
    execution: Execution,
    traced: bool,
    batch: Sequence[tuple[int, Case]],
) -> dict[int, EpisodeResult]:
    starts = [(case.scenario(), case.seed) for _, case in batch]
    with driver.running() as planner:
        episodes = roll_out(planner, starts, images, execution, keep_candidates=traced)
    results = {}
    for (i, case), episode in zip(batch, episodes, strict=True):
        unfamiliar = unfamiliar_cameras(planner, episode.simulation.scenario.rig, images)
        result = score_episode(case, episode, unfamiliar)
        results[i] = replace(result, trace=trace_of(episode)) if traced else result
    return results


def _group(case: Case, simulation: Simulation) -> str:
    scenario, scale = simulation.scenario, simulation.state.scale
    if scene_of(case) is None:
        return case.name
    if scenario.log is None:
        return "generated traffic"
    standing = progress_towards(scenario.goal, scenario.station, scenario.station, scale)
    if scenario.goal - scenario.station < _SHORT_LOG * scale or standing >= REPLAY_PROGRESS:
        return SHORT_LOGS
    return "logs without a map" if scenario.road_map is None else "logs"


def _notes(
    planner: AnyPlanner,
    cases: Sequence[Case],
    episodes: Sequence[EpisodeResult],
    images: ImageSource,
    execution: Execution,
) -> list[str]:
    scenes, needs = set(filter(None, map(scene_of, cases))), needs_of(planner)
    top_speed = max(episode.top_speed for episode in episodes)
    cameras, vehicles = {x.unfamiliar_cameras for x in episodes}, {x.vehicle for x in episodes}
    notes = caveats(planner, images, scenes, top_speed, cameras, vehicles)
    if images.from_photos and needs.cameras != ():
        reach = VALID_DISTANCE * min(vehicle.scale for vehicle in vehicles)
        invalid, plans = sum(e.invalid_views for e in episodes), sum(len(e.plans) for e in episodes)
        notes.append(
            f"{invalid} of {plans} plans, in {sum(e.invalid_views > 0 for e in episodes)} "
            f"episodes, were made over {reach:.2g} m, {VALID_TURN:g} degrees or "
            f"{VALID_AGE:g} s from any photo, where reprojected images are not valid."
        )
    unmapped = sum(not scene.has_map for scene in scenes)
    if unmapped and images.is_rendered and needs.cameras != ():
        notes.append(f"{unmapped} of {len(scenes)} scenes have no map, so no road was rendered.")
    if needs.command == "leaky":
        notes.append("It asks for the leaky command, which needs a future. It got the route's.")
    if any(plan.times[-1] <= execution.latency for e in episodes for plan in e.plans):
        notes.append(f"Plans ran out before they arrived: the latency is {execution.latency:g} s.")
    return notes
