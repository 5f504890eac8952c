"""`drive`."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from drivepolicy.api.keywords import (
    Count,
    CountOrZero,
    PathLikeOrText,
    PlannerLike,
    PlannerSettings,
    RouteLength,
    checks_keywords,
    keywords_of,
    output_folder,
)
from drivepolicy.base.choices import DrivenImages, Mode, Split, Suite, TrafficMode, Weather
from drivepolicy.base.errors import InputError

if TYPE_CHECKING:
    from drivepolicy.api.drive_report import Entrant
    from drivepolicy.api.results import ClosedLoopResults
    from drivepolicy.evaluation.cases import Case
    from drivepolicy.evaluation.results import DriveResult
    from drivepolicy.planners.sources import NamedPlanner, PlannerObject
    from drivepolicy.sim.suite import Family
    from drivepolicy.world.vehicle import Vehicle

_EPISODES_OF_SUITE, _EPISODES_OF_FAMILY = 450, 50
_JOURNAL = ".finished-episodes"


@checks_keywords
def drive(
    *planners: PlannerLike,
    suite: Suite | None = None,
    scenario: "str | Family | None" = None,
    route_length: RouteLength | None = None,
    episodes: Count | None = None,
    seed: CountOrZero = 0,
    pool: Literal["test", "dev"] = "test",
    vehicle: "Vehicle | PathLikeOrText | None" = None,
    data: PathLikeOrText | None = None,
    split: Split | None = None,
    scenes: Sequence[str] | None = None,
    traffic: TrafficMode | None = None,
    images: DrivenImages | None = None,
    weather: Weather | None = None,
    cameras: Sequence[str] | None = None,
    command: Literal["route", "none"] | None = None,
    execution: Mode = "receding",
    replan: float = 0.5,
    latency: float = 0.0,
    out: PathLikeOrText | None = None,
    videos: CountOrZero = 4,
    workers: Count | None = None,
    scheduler: str | None = None,
    **settings: Unpack[PlannerSettings],
) -> "ClosedLoopResults":
    """Scores planners closed loop.

    Args:
        *planners: Each is act-tiny, diffusion-tiny, log, expert, constant-turn, constant-velocity,
            stand-still, a .safetensors, .ckpt or .onnx file, module:callable, or in Python an
            object. Several drive the same episodes, and are compared with the first.
        suite: The families to drive. By default, basic.
        scenario: One family, town, tight-town, unruly-town, or your own function as
            module:function. By default, the families of the suite in turn.
        route_length: In metres, for a town or for generated traffic. By default, 120.
        episodes: In all. By default, 450 of a suite, 50 of a family or map, or each scene once.
        seed: That of the first episode.
        pool: The pool of seeds. Tune on dev, and report test.
        vehicle: A YAML file with the key vehicle, or in Python a Vehicle. By default, each scene's
            own, or else the car of nuScenes.
        data: A dataset whose scenes to drive in place of generated ones.
        split: Which of its scenes. By default, all.
        scenes: The names of its scenes or maps to drive. By default, all.
        traffic: What the others do in its scenes. By default, replay. A map without a log has
            only generated traffic.
        images: By default, a kind that each planner was trained on.
        weather: For textured images. By default, each episode has its own.
        cameras: Gives the planners only these. By default each gets its own, or else all.
        command: With none, the planners are always told to go straight.
        execution: Follow the newest plan, each plan to its end, or a blend of the plans.
        replan: Seconds between plans.
        latency: Seconds from an observation until its plan can be followed.
        out: A folder for the report, videos and results.json. An interrupted run then resumes.
        videos: How many of each planner's worst episodes the report has videos of. Those
            episodes are filmed for all the planners.
        workers: Processes. By default, one for each core. A planner object of your own stays in
            the calling process unless you give this.
        scheduler: The address of a Dask cluster to run on.
        **settings: See `PlannerSettings`.
    """
    from drivepolicy.api.planners import restriction_of, workers_for
    from drivepolicy.api.results import ClosedLoopResults
    from drivepolicy.control.execution import Execution
    from drivepolicy.data.dataset import open_dataset
    from drivepolicy.data.logs.rig_file import read_vehicle
    from drivepolicy.evaluation import closed_loop
    from drivepolicy.evaluation.cases import Recorded, dataset_cases
    from drivepolicy.planners.sources import planner_sources
    from drivepolicy.render.sources import asked_images
    from drivepolicy.sim.suite import check_one_kind
    from drivepolicy.sim.suite import suite as suite_cases

    given = [x for each in planners for x in (each if isinstance(each, list | tuple) else [each])]
    if not given:
        raise InputError("name at least one planner")
    keywords: dict[str, Any] = {"data": data, "traffic": traffic, "pool": pool, "vehicle": vehicle}
    keywords |= {"images": images, "cameras": cameras, "command": command}
    keywords |= {"route_length": route_length, "weather": weather}
    keywords |= {"execution": execution, "replan": replan, "latency": latency}
    timing, vehicle = Execution(execution, replan, latency), read_vehicle(vehicle)
    check_one_kind(data, scenario, suite)
    if data is None and (traffic or split or scenes):
        raise InputError("`traffic`, `split` and `scenes` are for logs; name them with `data`")

    with output_folder(out):
        cases: Sequence[Case]
        if data is None:
            count = episodes or (_EPISODES_OF_FAMILY if scenario else _EPISODES_OF_SUITE)
            cases = suite_cases(count, seed, pool, scenario, vehicle, route_length, suite)
        else:
            dataset = open_dataset(data).only(scenes) if scenes else open_dataset(data)
            cases = dataset_cases(
                dataset, split or "all", traffic, episodes, seed, pool, vehicle, route_length
            )
        if "log" in given and not isinstance(cases[0], Recorded):
            raise InputError(
                "the planner 'log' needs a recorded drive; give `data` that has some, with their "
                "own traffic"
            )
        sources = planner_sources(given, settings, restriction_of(cameras, command))
        asked = asked_images(images, weather)
        for source in sources[1:]:  # a mistake in the last name should not cost the first one's run
            closed_loop.check_drivable(source.load(), source.label, cases, asked, timing)
        journal, entrants = None, []
        if out is not None:
            journal, pairs = Path(out, _JOURNAL), zip(given, sources, strict=True)
            entrants = [_entrant(*pair, keywords, masks=videos > 0) for pair in pairs]
        runs = []
        for source in sources:
            cores, traced = workers_for(source, workers, scheduler), journal is not None
            runs.append(closed_loop.drive(source, cases, asked, timing, cores, journal, traced))
        if len({run.planner for run in runs}) < len(runs):  # as two policies in memory are
            runs = [replace(run, planner=f"{run.planner} ({i})") for i, run in enumerate(runs, 1)]
        report = journal and _write_report(journal.parent, runs, entrants, cases, videos, workers)
    return ClosedLoopResults(runs, report)


def _entrant(
    planner: PlannerLike,
    source: "NamedPlanner | PlannerObject",
    keywords: dict[str, Any],
    masks: bool,
) -> "Entrant":
    """`keywords` are those of the run. Its replay command needs the ones that were changed."""
    from drivepolicy.api.drive_report import Entrant, mask_network
    from drivepolicy.planners.sources import NamedPlanner

    defaults = {keyword.name: keyword.default for keyword in keywords_of(drive)}
    changed = {name: value for name, value in keywords.items() if value != defaults[name]}
    if isinstance(source, NamedPlanner):
        changed |= source.settings
        if source.allowed_modules:
            changed["allowed_modules"] = source.allowed_modules
    network = mask_network(planner, changed.get("allowed_modules", ())) if masks else None
    return Entrant(planner, changed, network)


def _write_report(
    out: Path,
    runs: Sequence["DriveResult"],
    entrants: Sequence["Entrant"],
    cases: Sequence["Case"],
    videos: int,
    workers: int | None,
) -> Path:
    from drivepolicy.api.drive_report import write_episodes
    from drivepolicy.base.parallel import Workers
    from drivepolicy.viz.closed_loop_tables import closed_loop_tables
    from drivepolicy.viz.report import write_report

    viewer = write_episodes(out, runs, entrants, cases, videos, Workers(workers))
    report = write_report(out, closed_loop_tables(runs), viewer=viewer)
    # Kept any longer, it could outlive a change to code that a planner imports.
    shutil.rmtree(out / _JOURNAL, ignore_errors=True)
    return report
