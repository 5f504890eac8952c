"""`evaluate`, `score` and `audit`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeGuard, Unpack, get_args

from drivepolicy.api.keywords import (
    Count,
    PathLikeOrText,
    PlannerLike,
    PlannerSettings,
    checks_keywords,
    output_file,
    output_folder,
)
from drivepolicy.base.choices import (
    AnyProtocol,
    LoggedImages,
    NavsimProtocol,
    ProtocolName,
    Split,
    Weather,
)
from drivepolicy.base.errors import InputError

if TYPE_CHECKING:
    from drivepolicy.api.results import AuditResults, OpenLoopResults
    from drivepolicy.data.dataset import Sample, SceneDataset
    from drivepolicy.evaluation.plans import Plans
    from drivepolicy.evaluation.scoring import Scores
    from drivepolicy.render.sources import ImageSource
    from drivepolicy.world.planner import AnyPlanner

_TRIALS = 10  # of an audit, roughly


@checks_keywords
def evaluate(
    planner: PlannerLike,
    data: PathLikeOrText,
    *,
    split: Split = "val",
    images: LoggedImages | None = None,
    weather: Weather | None = None,
    cameras: Sequence[str] | None = None,
    command: Literal["route", "none"] | None = None,
    protocol: AnyProtocol | None = None,
    plans_out: PathLikeOrText | None = None,
    out: PathLikeOrText | None = None,
    workers: Count | None = None,
    **settings: Unpack[PlannerSettings],
) -> "OpenLoopResults":
    """Scores a planner open loop, beside blind baselines.

    Args:
        planner: Any that `drive` takes.
        data: The dataset.
        split: Which of its scenes.
        images: By default, photos for recorded drives, and its own look for generated ones.
        weather: For textured images. By default, each drive has its own.
        cameras: Gives the planner only these. By default it gets its own, or else all.
        command: With none, the planner is always told to go straight.
        protocol: By default, the four of L2. NAVSIM's pdms or epdms comes with L2 under vad.
        plans_out: A JSON file to write the plans to.
        out: A folder for the report.
        workers: Processes. By default, one for each core if a trained policy has much to plan.
        **settings: See `PlannerSettings`.
    """
    from drivepolicy.api.planners import open_loop_pool, restriction_of
    from drivepolicy.data.dataset import open_dataset
    from drivepolicy.evaluation.navsim import navsim_samples
    from drivepolicy.evaluation.open_loop import make_plans, samples_to_score
    from drivepolicy.evaluation.plans import write_plans
    from drivepolicy.planners.sources import planner_sources

    plans_file = output_file("plans_out", plans_out)
    with output_folder(out):
        samples = samples_to_score(dataset := open_dataset(data), split)
        if _is_navsim(protocol):
            navsim_samples(samples, protocol)  # or fail before the planning
        [source] = planner_sources([planner], settings, restriction_of(cameras, command))
        loaded = source.load(threads=None)
        seen = _images(loaded, dataset, images, weather)
        pool = open_loop_pool(source, workers, len(samples))
        plans = make_plans(loaded, source.label, samples, seen, pool)
        if plans_file:
            write_plans(plans_file, plans)
        scores = _beside_baselines(plans, dataset, split, samples, protocol)
        return _results(scores, split, plans, samples, out, seen)


@checks_keywords
def score(
    plans: PathLikeOrText,
    data: PathLikeOrText | None = None,
    *,
    truth: PathLikeOrText | None = None,
    split: Split | None = None,
    protocol: AnyProtocol | None = None,
    out: PathLikeOrText | None = None,
) -> "OpenLoopResults":
    """Scores a file of plans from any program, open loop.

    Args:
        plans: A JSON file, like those that evaluating writes.
        data: The dataset that they were made on.
        truth: A file of logged plans, in place of the dataset. It gives no collision rates.
        split: Which of the dataset's scenes. By default, val.
        protocol: By default, the four of L2. NAVSIM's pdms or epdms comes with L2 under vad.
        out: A folder for the report.
    """
    from drivepolicy.evaluation.plans import read_plans
    from drivepolicy.evaluation.scoring import matching, score_on_logged_plans
    from drivepolicy.metrics.protocols import protocols_named

    if (data is None) == (truth is None):
        raise InputError("give one of `data` and `truth`")
    if truth is not None and split is not None:
        raise InputError("`split` applies to `data`; a file of logged plans has no splits")
    if truth is not None and _is_navsim(protocol):
        raise InputError(f"{protocol} needs a map and boxes; give `data` in place of `truth`")
    with output_folder(out):
        made = read_plans(Path(plans))
        if truth is not None:
            scores = score_on_logged_plans(made, read_plans(Path(truth)), protocols_named(protocol))
            return _results(scores, None, made, (), out)

        # Only now, so that scoring against a file answers within two seconds.
        from drivepolicy.data.dataset import open_dataset
        from drivepolicy.evaluation.open_loop import samples_to_score

        assert data is not None
        samples = samples_to_score(dataset := open_dataset(data), split := split or "val")
        matching(
            made, [sample.id for sample in samples], f"the `split={split!r}` of {dataset.path}"
        )
        scores = _beside_baselines(made, dataset, split, samples, protocol)
        return _results(scores, split, made, samples, out)


@checks_keywords
def audit(
    planner: PlannerLike,
    data: PathLikeOrText,
    *,
    split: Split = "val",
    images: Literal["photos", "rendered", "textured"] | None = None,
    weather: Weather | None = None,
    cameras: Sequence[str] | None = None,
    command: Literal["route", "none"] | None = None,
    protocol: ProtocolName = "vad",
    workers: Count | None = None,
    **settings: Unpack[PlannerSettings],
) -> "AuditResults":
    """Finds out which of its inputs a planner depends on, by spoiling them one at a time.

    Args:
        planner: Any that `drive` takes, unless it is privileged.
        data: The dataset.
        split: Which of its scenes.
        images: By default, photos for recorded drives, and its own look for generated ones.
        weather: For textured images. By default, each drive has its own.
        cameras: Gives the planner only these. By default it gets its own, or else all.
        command: With none, the planner is always told to go straight.
        protocol: The one whose L2 is compared.
        workers: Processes. By default, one for each core if a trained policy has much to plan.
        **settings: See `PlannerSettings`.
    """
    from drivepolicy.api.planners import open_loop_pool, restriction_of
    from drivepolicy.api.results import AuditResults
    from drivepolicy.data.dataset import open_dataset
    from drivepolicy.evaluation.audit import audit as run_audit
    from drivepolicy.evaluation.open_loop import samples_to_score
    from drivepolicy.metrics.protocols import PROTOCOLS
    from drivepolicy.planners.sources import planner_sources

    samples = samples_to_score(dataset := open_dataset(data), split)
    [source] = planner_sources([planner], settings, restriction_of(cameras, command))
    loaded, donors = source.load(threads=None), dataset.samples("all")
    seen = _images(loaded, dataset, images, weather)
    pool = open_loop_pool(source, workers, _TRIALS * len(samples))
    found = run_audit(loaded, source.label, samples, donors, seen, PROTOCOLS[protocol], pool)
    return AuditResults(found)


def _images(
    planner: "AnyPlanner",
    dataset: "SceneDataset",
    images: LoggedImages | None,
    weather: Weather | None,
) -> "ImageSource":
    from drivepolicy.render.sources import asked_images, known_look

    look = known_look(getattr(planner, "trained_on", None))
    return asked_images(images, weather) or (
        look if dataset.own_images.is_rendered else dataset.own_images
    )


def _is_navsim(protocol: str | None) -> TypeGuard[NavsimProtocol]:
    return protocol in get_args(NavsimProtocol)


def _beside_baselines(
    plans: "Plans",
    dataset: "SceneDataset",
    split: str,
    samples: Sequence["Sample"],
    protocol: str | None,
) -> "Scores":
    from drivepolicy.evaluation.navsim import navsim_samples, score_navsim
    from drivepolicy.evaluation.open_loop import make_plans
    from drivepolicy.evaluation.scoring import PAPERS_SAMPLES, score_on_samples
    from drivepolicy.metrics.protocols import protocols_named
    from drivepolicy.planners.baselines import BASELINES
    from drivepolicy.render.sources import BLANK

    planned = [sample for sample in samples if sample.id in plans.points]
    baselines = [
        make_plans(baseline(), name, planned, BLANK)
        for name, baseline in BASELINES.items()
        if name != plans.name
    ]
    everyone, navsim = [plans, *baselines], []
    if _is_navsim(protocol):
        navsim = score_navsim(everyone, navsim_samples(samples, protocol), protocol)
    scores = score_on_samples(everyone, samples, protocols_named("vad" if navsim else protocol))
    note = f"The split '{split}' of {dataset.path} has {len(samples)} samples"
    note += "" if dataset.is_whole else " in the selected scenes"
    if dataset.source.startswith("nuscenes") and len(samples) != PAPERS_SAMPLES:
        note += f"; the papers' has {PAPERS_SAMPLES}, so these figures do not compare with theirs"
    return replace(scores, notes=[f"{note}.", *scores.notes], navsim=navsim)


def _results(
    scores: "Scores",
    split: str | None,
    plans: "Plans",
    samples: Sequence["Sample"],
    out: PathLikeOrText | None,
    seen: "ImageSource | None" = None,
) -> "OpenLoopResults":
    from drivepolicy.api.results import OpenLoopResults

    results = OpenLoopResults(scores, split)
    if out is None:
        return results

    from drivepolicy.viz.open_loop_pictures import error_against_time, worst_samples
    from drivepolicy.viz.report import write_report

    pictures = [error_against_time(scores.results)]
    pictures += worst_samples(scores.results[0], plans, samples, seen) if samples else []
    tables, protocols = results.tables(), 1 if scores.navsim else len(scores.results[0].protocols)
    tables = tables[-protocols:] + tables[:-protocols]  # a page begins with its headline
    return replace(results, report=write_report(Path(out), tables, pictures))
