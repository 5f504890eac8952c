"""Asks a planner for its plan at one sample."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import numpy as np

from drivepolicy.base.errors import MissingPhotosError
from drivepolicy.base.seeds import derive_seed
from drivepolicy.data.dataset import Sample
from drivepolicy.metrics.lidar_frame import LidarFrame
from drivepolicy.metrics.paths import STEPS
from drivepolicy.render.sources import ImageSource
from drivepolicy.world.guard import PlannerError, checked, guarded
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import AnyPlanner, PrivilegedPlanner, needs_of, withhold_unasked
from drivepolicy.world.scene import KEYFRAME_SPACING
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory

Alteration = Callable[[Sample, Observation], Observation]


class Answer(NamedTuple):
    """Its points are from the lidar, where there is one."""

    points: np.ndarray  # [step, 2]
    candidates: np.ndarray  # [plan, step, 2]: those that it chose from, or else the plan alone
    poses: np.ndarray | None  # at `WAYPOINT_TIMES`, if the plan reaches that far


def ask(
    planner: AnyPlanner, sample: Sample, images: ImageSource, alterations: Sequence[Alteration]
) -> list[Answer | None]:
    """For the sample as it is, and then under each alteration. None where it lacks photos.

    So each image is made once for all of them, and passes a backbone once. A sample that has no
    answer as it is gets no alterations.
    """
    frame = LidarFrame(sample.scene, sample.keyframe)
    if isinstance(planner, PrivilegedPlanner):
        state = sample.scene.state(sample.keyframe).copy()
        return [_answer(planner, partial(planner.plan_from_state, state), sample, frame)]
    intact = sample.observe(needs := needs_of(planner), images)
    own = deepcopy(intact) if alterations else intact  # a planner may change what it is handed
    if (first := _answer(planner, partial(planner.plan, own), sample, frame)) is None:
        return [None]
    altered = (withhold_unasked(alter(sample, deepcopy(intact)), needs) for alter in alterations)
    return [first, *(_answer(planner, partial(planner.plan, x), sample, frame) for x in altered)]


def _answer(
    planner: AnyPlanner, make_plan: Callable[[], Trajectory], sample: Sample, frame: LidarFrame
) -> Answer | None:
    try:
        with guarded():
            planner.reset(derive_seed(sample.id))
            plans = [checked(each) for each in (make_plan(), *getattr(planner, "candidates", ()))]
    except PlannerError as error:
        if isinstance(error.__cause__, MissingPhotosError):
            return None
        raise
    if (end := min(each.times[-1] for each in plans)) < STEPS * KEYFRAME_SPACING - 1e-6:
        raise PlannerError(f"the plan ends after {end:g} s; plan at least 3 s ahead")
    poses = np.array([plan.at(frame.times) for plan in plans])
    paths = poses[..., :2] if frame.scene.ego_from_lidar is None else frame.path_of(poses)
    is_whole = plans[0].times[-1] > WAYPOINT_TIMES[-1] - 1e-6
    candidates = paths[1:] if len(paths) > 1 else paths
    return Answer(paths[0], candidates, plans[0].at(WAYPOINT_TIMES) if is_whole else None)
