"""A planner's plans for the samples of a dataset, with what to know when reading them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched, groupby
from typing import NamedTuple

from drivepolicy.base.choices import Split
from drivepolicy.base.errors import InputError
from drivepolicy.base.parallel import Workers
from drivepolicy.base.progress import progress
from drivepolicy.data.dataset import Sample, SceneDataset
from drivepolicy.evaluation.asking import Alteration, Answer, ask
from drivepolicy.evaluation.plans import Given, Plans
from drivepolicy.evaluation.provenance import (
    caveats,
    images_seen,
    knows_its_motion,
    unfamiliar_cameras,
)
from drivepolicy.metrics.paths import STEPS
from drivepolicy.render.sources import ImageSource
from drivepolicy.sim.drivers import Driver
from drivepolicy.world.guard import PlannerError
from drivepolicy.world.planner import AnyPlanner, needs_of
from drivepolicy.world.vehicle import Vehicle

_PART = 20  # samples at most, which makes a job and a tick of the progress bar


class Pool(NamedTuple):
    """Processes that each load the planner."""

    driver: Driver
    workers: Workers


class _Part(NamedTuple):
    """Neighbouring samples that were planned, and what was noted while their scene was loaded."""

    answers: dict[str, list[Answer | None]]  # by sample id, as `ask` gives them
    unfamiliar_cameras: str
    vehicle: Vehicle
    is_smoothed: bool
    top_speed: float


def samples_to_score(dataset: SceneDataset, split: Split) -> list[Sample]:
    # In a DAgger drive, the log holds another driver's mistakes.
    if samples := [
        sample for sample in dataset.samples(split) if not sample.header.has_dagger_labels
    ]:
        return samples
    raise InputError(
        f"the split '{split}' of {dataset.path} has only drives made with a driver, whose logs "
        "are nothing to score against; add some of the expert's own with `generate`"
    )


def make_plans(
    planner: AnyPlanner,
    name: str,
    samples: Sequence[Sample],
    images: ImageSource,
    pool: Pool | None = None,
) -> Plans:
    """A planner that looks at its images gets only the samples that have them."""
    return make_altered_plans(planner, name, samples, images, [], pool)[0]


def make_altered_plans(
    planner: AnyPlanner,
    name: str,
    samples: Sequence[Sample],
    images: ImageSource,
    alterations: Sequence[Alteration],
    pool: Pool | None,
) -> list[Plans]:
    """The plans as `make_plans` gives them, and then the points under each alteration."""
    scenes = (own for _, own in groupby(samples, lambda sample: sample.header))
    jobs = [job for own in scenes for job in batched(own, _PART, strict=False)]
    title, settings = f"planning with {name}", (name, images, alterations)
    if pool is None:
        parts = [_plan_part(planner, *settings, job) for job in progress(jobs, title)]
    else:
        parts = [*pool.workers.run(partial(_plan_in_worker, pool.driver, *settings), jobs, title)]
    answers = {key: own for part in parts for key, own in part.answers.items()}

    def answers_to(trial: int) -> dict[str, Answer]:
        return {x.id: found for x in samples if x.id in answers and (found := answers[x.id][trial])}

    if not (intact := answers_to(0)):
        raise InputError(
            f"{name} looks at images, but none of these {len(samples)} samples has all its photos; "
            "add them and convert again, or pass `images='rendered'`"
        )
    has_candidates = any(len(answer.candidates) > 1 for answer in intact.values())
    poses = {key: answer.poses for key, answer in intact.items() if answer.poses is not None}
    is_leaky = needs_of(planner).command == "leaky"
    plans = Plans(
        name,
        "ego" if samples[0].scene.ego_from_lidar is None else "lidar",
        {key: answer.points for key, answer in intact.items()},
        {key: answer.candidates for key, answer in intact.items() if has_candidates},
        Given(images_seen(planner, images), knows_its_motion(planner), is_leaky),
        tuple(_notes(planner, images, samples, [part for part in parts if part.answers])),
        frozenset(x.id for x in samples if x.id in intact and x.keyframes_left < STEPS),
        poses if len(poses) == len(intact) else {},
    )
    altered = (
        {key: answer.points for key, answer in answers_to(trial).items()}
        for trial in range(1, len(alterations) + 1)
    )
    return [plans, *(replace(plans, points=own, candidates={}, poses={}) for own in altered)]


def _plan_in_worker(
    driver: Driver,
    name: str,
    images: ImageSource,
    alterations: Sequence[Alteration],
    samples: Sequence[Sample],
) -> _Part:
    with driver.running() as planner:
        return _plan_part(planner, name, images, alterations, samples)


def _plan_part(
    planner: AnyPlanner,
    name: str,
    images: ImageSource,
    alterations: Sequence[Alteration],
    samples: Sequence[Sample],
) -> _Part:
    answers, top_speed, scene = {}, 0.0, samples[0].scene
    for sample in samples:
        try:
            found = ask(planner, sample, images, alterations)
        except PlannerError as error:
            raise InputError(f"{name}, at sample {sample.id}: {error}") from error
        if found[0] is not None:
            answers[sample.id], top_speed = found, max(top_speed, sample.speed)
    unfamiliar = unfamiliar_cameras(planner, scene.rig, images)
    return _Part(answers, unfamiliar, scene.vehicle, scene.ego.smoothed, top_speed)


def _notes(
    planner: AnyPlanner, images: ImageSource, samples: Sequence[Sample], parts: Sequence[_Part]
) -> Iterator[str]:
    needs, part_of = needs_of(planner), {key: part for part in parts for key in part.answers}
    planned = [sample for sample in samples if sample.id in part_of]
    scenes = {sample.header: part_of[sample.id] for sample in planned}
    top_speed = max(part.top_speed for part in parts)
    cameras, vehicles = {x.unfamiliar_cameras for x in parts}, {x.vehicle for x in parts}
    yield from caveats(planner, images, scenes, top_speed, cameras, vehicles)
    if smoothed := sum(part.is_smoothed for part in scenes.values()):
        yield (
            f"Poses are smoothed in {smoothed} of {len(scenes)} scenes. Speed, acceleration "
            "and yaw rate use no later fix, but the car's heading and its past poses do."
        )
    if len(planned) < len(samples):
        yield f"{len(planned)} of {len(samples)} samples have photos."
    wants_photos = images.from_photos and needs.cameras != ()
    if wants_photos and (unseen := sum(not sample.has_photos_for(needs) for sample in planned)):
        yield f"It did not look at its images in {unseen} samples, which have no photos."
