"""Asks a planner for one plan at each sample of a dataset."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from drivepolicy.base.choices import Split
from drivepolicy.base.errors import InputError, MissingPhotosError
from drivepolicy.base.progress import progress
from drivepolicy.base.seeds import derive_seed
from drivepolicy.data.dataset import Sample, SceneDataset
from drivepolicy.evaluation.plans import Given, Plans
from drivepolicy.evaluation.provenance import (
    caveats,
    images_seen,
    knows_its_motion,
    unfamiliar_cameras,
)
from drivepolicy.metrics.lidar_frame import LidarFrame
from drivepolicy.metrics.paths import STEPS
from drivepolicy.render.sources import ImageSource
from drivepolicy.world.guard import PlannerError, checked, guarded
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import (
    AnyPlanner,
    Needs,
    PrivilegedPlanner,
    needs_of,
    withhold_unasked,
)
from drivepolicy.world.scene import KEYFRAME_SPACING
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory

Alteration = Callable[[Sample, Observation], Observation]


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
    alter: Alteration | None = None,
) -> Plans:
    """A planner that looks at its images gets only the samples that have them."""
    has_lidar, needs = samples[0].scene.ego_from_lidar is not None, needs_of(planner)
    points, candidates, whole_plans, top_speed = {}, {}, {}, 0.0
    scenes, unfamiliar, vehicles, smoothed = set(), set(), set(), 0
    for sample in progress(samples, f"planning with {name}"):
        frame = LidarFrame(scene := sample.scene, sample.keyframe)
        try:
            made = _plans(planner, _asking(planner, needs, sample, images, alter), sample)
        except PlannerError as error:
            if isinstance(error.__cause__, MissingPhotosError):
                continue
            raise InputError(f"{name}, at sample {sample.id}: {error}") from error
        if made[0].times[-1] > WAYPOINT_TIMES[-1] - 1e-6:
            whole_plans[sample.id] = made[0].at(WAYPOINT_TIMES)
        poses = np.array([each.at(frame.times) for each in made])
        paths = frame.path_of(poses) if has_lidar else poses[..., :2]
        points[sample.id] = paths[0]
        candidates[sample.id] = paths[1:] if len(paths) > 1 else paths
        if sample.header not in scenes:
            scenes.add(sample.header)
            unfamiliar.add(unfamiliar_cameras(planner, scene.rig, images))
            vehicles.add(scene.vehicle)
            smoothed += scene.ego.smoothed
        top_speed = max(top_speed, sample.speed)
    if not points:
        raise InputError(
            f"{name} looks at images, but none of these {len(samples)} samples has all its photos; "
            "add them and convert again, or pass `images='rendered'`"
        )
    notes = caveats(planner, images, scenes, top_speed, unfamiliar, vehicles)
    if smoothed:
        notes.append(
            f"Poses are smoothed in {smoothed} of {len(scenes)} scenes. Speed, acceleration "
            "and yaw rate use no later fix, but the car's heading and its past poses do."
        )
    if len(points) < len(samples):
        notes.append(f"{len(points)} of {len(samples)} samples have photos.")
    if (
        images.from_photos
        and needs.cameras != ()
        and (unseen := sum(s.id in points and not s.has_photos_for(needs) for s in samples))
    ):
        notes.append(f"It did not look at its images in {unseen} samples, which have no photos.")
    return Plans(
        name,
        "lidar" if has_lidar else "ego",
        points,
        candidates if any(len(each) > 1 for each in candidates.values()) else {},
        Given(images_seen(planner, images), knows_its_motion(planner), needs.command == "leaky"),
        tuple(notes),
        frozenset(s.id for s in samples if s.keyframes_left < STEPS and s.id in points),
        whole_plans if len(whole_plans) == len(points) else {},
    )


def _asking(
    planner: AnyPlanner, needs: Needs, sample: Sample, images: ImageSource, alter: Alteration | None
) -> Callable[[], Trajectory]:
    if isinstance(planner, PrivilegedPlanner):
        return partial(planner.plan_from_state, sample.scene.state(sample.keyframe).copy())
    observation = sample.observe(needs, images)
    if alter is not None:
        observation = withhold_unasked(alter(sample, observation), needs)
    return partial(planner.plan, observation)


def _plans(
    planner: AnyPlanner, make_plan: Callable[[], Trajectory], sample: Sample
) -> list[Trajectory]:
    """The plan, and any that it was chosen from."""
    with guarded():
        planner.reset(derive_seed(sample.id))
        plans = [checked(each) for each in (make_plan(), *getattr(planner, "candidates", ()))]
    if (end := min(each.times[-1] for each in plans)) < STEPS * KEYFRAME_SPACING - 1e-6:
        raise PlannerError(f"the plan ends after {end:g} s; plan at least 3 s ahead")
    return plans
