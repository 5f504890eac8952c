"""Asks a planner for one plan at each sample of a dataset."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from drivepolicy.base.choices import Split
from drivepolicy.base.errors import InputError, MissingPhotosError
from drivepolicy.base.progress import progress
from drivepolicy.base.seeds import derive_seed
from drivepolicy.data.dataset import Sample, SceneDataset
from drivepolicy.data.store import SceneHeader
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
from drivepolicy.world.vehicle import Vehicle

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
    planner: AnyPlanner, name: str, samples: Sequence[Sample], images: ImageSource
) -> Plans:
    """A planner that looks at its images gets only the samples that have them."""
    return make_altered_plans(planner, name, samples, images, [])[0]


def make_altered_plans(
    planner: AnyPlanner,
    name: str,
    samples: Sequence[Sample],
    images: ImageSource,
    alterations: Sequence[Alteration],
) -> list[Plans]:
    """The plans as `make_plans` gives them, and then the points under each alteration.

    It goes sample by sample, so that each image is made once, and passes a backbone once.
    """
    needs, conditions = needs_of(planner), _Conditions()
    points, candidates, whole_plans = {}, {}, {}
    altered: list[dict[str, np.ndarray]] = [{} for _ in alterations]
    for sample in progress(samples, f"planning with {name}"):
        frame = LidarFrame(sample.scene, sample.keyframe)
        intact, *others = _askings(planner, needs, sample, images, alterations)
        if not (made := _plans(planner, name, intact, sample)):
            continue
        if made[0].times[-1] > WAYPOINT_TIMES[-1] - 1e-6:
            whole_plans[sample.id] = made[0].at(WAYPOINT_TIMES)
        paths = _paths(made, frame)
        points[sample.id] = paths[0]
        candidates[sample.id] = paths[1:] if len(paths) > 1 else paths
        conditions.add(planner, sample, images)
        for own, ask in zip(altered, others, strict=True):
            if made := _plans(planner, name, ask, sample):
                own[sample.id] = _paths(made[:1], frame)[0]
    if not points:
        raise InputError(
            f"{name} looks at images, but none of these {len(samples)} samples has all its photos; "
            "add them and convert again, or pass `images='rendered'`"
        )
    planned = [sample for sample in samples if sample.id in points]
    plans = Plans(
        name,
        "ego" if samples[0].scene.ego_from_lidar is None else "lidar",
        points,
        candidates if any(len(each) > 1 for each in candidates.values()) else {},
        Given(images_seen(planner, images), knows_its_motion(planner), needs.command == "leaky"),
        (
            *conditions.notes(planner, images),
            *_notes_on_photos(needs, images, planned, len(samples)),
        ),
        frozenset(sample.id for sample in planned if sample.keyframes_left < STEPS),
        whole_plans if len(whole_plans) == len(points) else {},
    )
    return [plans, *(replace(plans, points=own, candidates={}, poses={}) for own in altered)]


@dataclass
class _Conditions:
    """Those of the samples so far, noted while their scenes are in memory."""

    scenes: set[SceneHeader] = field(default_factory=set)
    unfamiliar: set[str] = field(default_factory=set)
    vehicles: set[Vehicle] = field(default_factory=set)
    smoothed: int = 0  # scenes
    top_speed: float = 0.0

    def add(self, planner: AnyPlanner, sample: Sample, images: ImageSource) -> None:
        if sample.header not in self.scenes:
            self.scenes.add(sample.header)
            self.unfamiliar.add(unfamiliar_cameras(planner, sample.scene.rig, images))
            self.vehicles.add(sample.scene.vehicle)
            self.smoothed += sample.scene.ego.smoothed
        self.top_speed = max(self.top_speed, sample.speed)

    def notes(self, planner: AnyPlanner, images: ImageSource) -> Iterator[str]:
        yield from caveats(
            planner, images, self.scenes, self.top_speed, self.unfamiliar, self.vehicles
        )
        if self.smoothed:
            yield (
                f"Poses are smoothed in {self.smoothed} of {len(self.scenes)} scenes. Speed, "
                "acceleration and yaw rate use no later fix, but the car's heading and its past "
                "poses do."
            )


def _notes_on_photos(
    needs: Needs, images: ImageSource, planned: Sequence[Sample], asked: int
) -> Iterator[str]:
    if len(planned) < asked:
        yield f"{len(planned)} of {asked} samples have photos."
    wants_photos = images.from_photos and needs.cameras != ()
    if wants_photos and (unseen := sum(not sample.has_photos_for(needs) for sample in planned)):
        yield f"It did not look at its images in {unseen} samples, which have no photos."


def _askings(
    planner: AnyPlanner,
    needs: Needs,
    sample: Sample,
    images: ImageSource,
    alterations: Sequence[Alteration],
) -> list[Callable[[], Trajectory]]:
    if isinstance(planner, PrivilegedPlanner):
        return [partial(planner.plan_from_state, sample.scene.state(sample.keyframe).copy())]
    intact = sample.observe(needs, images)
    # A planner may change what it is handed.
    altered = [withhold_unasked(alter(sample, deepcopy(intact)), needs) for alter in alterations]
    return [partial(planner.plan, observation) for observation in (intact, *altered)]


def _paths(plans: Sequence[Trajectory], frame: LidarFrame) -> np.ndarray:
    """[plan, step, 2], from the lidar where there is one."""
    poses = np.array([plan.at(frame.times) for plan in plans])
    return poses[..., :2] if frame.scene.ego_from_lidar is None else frame.path_of(poses)


def _plans(
    planner: AnyPlanner, name: str, make_plan: Callable[[], Trajectory], sample: Sample
) -> list[Trajectory]:
    """The plan, and any that it was chosen from. There are none if it lacks photos."""
    try:
        with guarded():
            planner.reset(derive_seed(sample.id))
            plans = [checked(each) for each in (make_plan(), *getattr(planner, "candidates", ()))]
        if (end := min(each.times[-1] for each in plans)) < STEPS * KEYFRAME_SPACING - 1e-6:
            raise PlannerError(f"the plan ends after {end:g} s; plan at least 3 s ahead")
    except PlannerError as error:
        if isinstance(error.__cause__, MissingPhotosError):
            return []
        raise InputError(f"{name}, at sample {sample.id}: {error}") from error
    return plans
