"""Drives a planner through many episodes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from drivepolicy.base.errors import InputError
from drivepolicy.base.parallel import Workers
from drivepolicy.control.execution import Execution
from drivepolicy.evaluation.cases import Case, Recorded
from drivepolicy.evaluation.journal import Journal, own_code
from drivepolicy.evaluation.provenance import caveats, images_seen, unfamiliar_cameras
from drivepolicy.evaluation.results import SHORT_LOGS, DriveResult, EpisodeResult
from drivepolicy.metrics.progress import progress_towards
from drivepolicy.metrics.score import score_terms
from drivepolicy.render.reproject import VALID_AGE, VALID_DISTANCE, VALID_TURN
from drivepolicy.sim.drivers import Driver, PlannerSource
from drivepolicy.sim.loop import REPLAY_PROGRESS, Simulation, run_episode
from drivepolicy.sim.scenario import Scenario
from drivepolicy.world.guard import TOO_SLOW
from drivepolicy.world.observation import ImageKind
from drivepolicy.world.planner import (
    AnyPlanner,
    PrivilegedPlanner,
    horizon_of,
    needs_of,
    version_of,
)
from drivepolicy.world.trained_on import TrainedOn
from drivepolicy.world.vehicle import LENGTH

_SHORT_LOG = 10.0  # m for a car, and less for a shorter vehicle
_MOST_HANGS = 3  # episodes: at a minute each, a whole run of them would take hours


def drive(
    source: PlannerSource,
    cases: Sequence[Case],
    images: ImageKind | None,
    execution: Execution,
    workers: Workers,
    journal_folder: Path | None = None,
) -> DriveResult:
    driver = Driver.of(source)
    planner = driver.planner()
    images = check_drivable(planner, source.label, cases, images, execution)
    journal = None
    if journal_folder is not None and (source.is_self_contained or version_of(planner)):
        settings = source.label, driver.fingerprint, version_of(planner), own_code()
        journal = Journal(journal_folder, repr((*settings, images, execution)))
    done = {i: found for i, case in enumerate(cases) if journal and (found := journal.load(case))}
    jobs = [(i, case) for i, case in enumerate(cases) if i not in done]
    work, hangs = partial(_run, driver, images, execution), 0
    for i, result in workers.run(work, jobs, f"driving {source.label}"):
        done[i], hung = result, (result.error or "").startswith(TOO_SLOW)
        if (hangs := hangs + hung) == _MOST_HANGS:
            raise InputError(f"{source.label} hangs: in {hangs} episodes {result.error}")
        if journal is not None and not hung:
            journal.save(cases[i], result)

    episodes = [done[i] for i in range(len(cases))]
    scenes = {case.header for case in cases if isinstance(case, Recorded)}
    top_speed = max(episode.top_speed for episode in episodes)
    notes = caveats(planner, images, scenes, top_speed, {e.unfamiliar_cameras for e in episodes})
    if images_seen(planner, images) == "reprojected":
        invalid, plans = sum(e.invalid_views for e in episodes), sum(len(e.plans) for e in episodes)
        notes.append(
            f"{invalid} of {plans} plans, in {sum(e.invalid_views > 0 for e in episodes)} "
            f"episodes, were made over {VALID_DISTANCE:g} m, {VALID_TURN:g} degrees or "
            f"{VALID_AGE:g} s from any photo, where reprojected images are not valid."
        )
    unmapped = {c.name for c in cases if isinstance(c, Recorded) and not c.header.has_map}
    if unmapped and images_seen(planner, images) == "rendered":
        notes.append(
            f"{len(unmapped)} of {len(scenes)} scenes have no map, so no road was rendered."
        )
    if needs_of(planner).command == "leaky":
        notes.append("It asks for the leaky command, which needs a future. It got the route's.")
    if any(plan.times[-1] <= execution.latency for e in episodes for plan in e.plans):
        notes.append(
            f"Plans ran out before they arrived: --latency is {execution.latency:g} seconds."
        )
    return DriveResult(
        planner=source.label,
        images=images_seen(planner, images),
        privileged=isinstance(planner, PrivilegedPlanner),
        execution=execution,
        notes=notes,
        episodes=episodes,
    )


def check_drivable(
    planner: AnyPlanner,
    name: str,
    cases: Sequence[Case],
    images: ImageKind | None,
    execution: Execution,
) -> ImageKind:
    """Returns the kind of image to drive with, which is chosen if it is None."""
    if images == "photos":
        raise InputError(
            "--images photos: there are none off the logged path; use rendered or reprojected"
        )
    execution.check_covered_by(horizon_of(planner), name)
    needs = needs_of(planner)
    bare = [c.name for c in cases if not (isinstance(c, Recorded) and c.has_photos(needs))]
    if images == "reprojected" and needs.cameras != () and bare:
        raise InputError(
            f"--images reprojected: {bare[0]} has no photos from the cameras of {name}; replay "
            "scenes that do, with --data and --scenes"
        )
    has_maps = all(c.header.has_map for c in cases if isinstance(c, Recorded))
    return images or _images_to_drive_with(planner, name, not bare, has_maps)


def replay(case: Case, result: EpisodeResult, execution: Execution) -> Simulation:
    """The episode once more, from its plans."""
    simulation = Simulation(case.scenario(), execution)
    for plan in result.plans:
        simulation.follow(plan)
    return simulation


def _run(
    driver: Driver, images: ImageKind, execution: Execution, job: tuple[int, Case]
) -> tuple[int, EpisodeResult]:
    index, case = job
    return index, drive_episode(driver.planner(), case, images, execution)


def drive_episode(
    planner: AnyPlanner, case: Case, images: ImageKind, execution: Execution
) -> EpisodeResult:
    scenario = case.scenario()
    episode = run_episode(scenario, planner, case.seed, images, execution)
    simulation = episode.simulation
    assert simulation.outcome is not None
    return EpisodeResult(
        scenario=case.name,
        seed=case.seed,
        group=_group(case, scenario),
        outcome=simulation.outcome,
        terms=score_terms(simulation.states, simulation.collisions, scenario.goal),
        steps=len(simulation.references),
        tracking_error=simulation.tracking_error(),
        top_speed=max(state.speed for state in simulation.states),
        error=episode.error,
        plans=episode.plans,
        plan_seconds=episode.plan_seconds,
        invalid_views=simulation.views_valid.count(False),
        unfamiliar_cameras=unfamiliar_cameras(planner, scenario.rig, images),
    )


def _group(case: Case, scenario: Scenario) -> str:
    if not isinstance(case, Recorded):
        return case.name
    if scenario.log is None:
        return "generated traffic"
    short = _SHORT_LOG * min(scenario.car.vehicle.length / LENGTH, 1.0)
    standing = progress_towards(scenario.goal, scenario.station, scenario.station)
    if scenario.goal - scenario.station < short or standing >= REPLAY_PROGRESS:
        return SHORT_LOGS
    return "logs without a map" if scenario.road_map is None else "logs"


def _images_to_drive_with(
    planner: AnyPlanner, name: str, has_photos: bool, has_maps: bool
) -> ImageKind:
    """A kind that it knows. There are no photos from off the logged path."""
    trained_on: TrainedOn | None = getattr(planner, "trained_on", None)
    if has_photos and not has_maps:
        return "reprojected"  # there is no road to render
    if trained_on is None or needs_of(planner).cameras == ():
        return "rendered"
    kinds = trained_on.kinds
    if "photos" in kinds and has_photos and "rendered" not in kinds:
        return "reprojected"
    if kinds != ("photos",):
        return "rendered" if "rendered" in kinds else "blank"
    raise InputError(
        f"{name} was trained on photos alone, and not all of these episodes have any from its "
        "cameras. Replay scenes that do with --data and --scenes; or train it on rendered images "
        "too, as the config nuscenes_mix does; or insist with --images rendered"
    )
