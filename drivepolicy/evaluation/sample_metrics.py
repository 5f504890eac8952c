"""Sets plans against the log, sample by sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from drivepolicy.base.progress import progress
from drivepolicy.evaluation.plans import Plans
from drivepolicy.metrics.lidar_frame import LidarFrame
from drivepolicy.metrics.paths import STEPS, lengths, lidar_paths, line_through
from drivepolicy.metrics.plan_quality import leaves_road, path_error
from drivepolicy.metrics.protocols import OpenLoopProtocol
from drivepolicy.world.scene import KEYFRAME_SPACING
from drivepolicy.world.vehicle import DEFAULT_VEHICLE

if TYPE_CHECKING:
    from drivepolicy.data.dataset import Sample


@dataclass(frozen=True)
class Truth:
    """What happened after each sample."""

    sample_ids: Sequence[str]
    scenes: np.ndarray | None  # [sample]: their names
    paths: np.ndarray  # [sample, 6, 2] in the lidar frame; NaN past a scene's end
    times: np.ndarray  # [sample, 6]
    speeds: np.ndarray  # [sample]; NaN if unknown
    wheelbases: np.ndarray  # [sample]
    scales: np.ndarray  # [sample]: of its scene

    def at_full_size(self, paths: np.ndarray) -> np.ndarray:
        """A model car's paths [sample, 6, 2], for thresholds that were chosen for roads."""
        return paths / self.scales[:, None, None]

    @property
    def whole(self) -> np.ndarray:
        return ~np.isnan(self.paths[:, -1, 0])


@dataclass(frozen=True)
class Measured:
    """One planner's side of it."""

    plans: Plans
    paths: np.ndarray  # [sample, 6, 2] in the lidar frame
    candidates: Sequence[np.ndarray]  # likewise for each sample, or none at all
    # For each protocol, [2, sample, 6] as its `measure` gives; NaN for a sample it leaves out.
    steps: dict[str, np.ndarray]
    off_road: np.ndarray  # [sample]; NaN without a map
    path_errors: np.ndarray  # [sample]; NaN without six more keyframes


def measure_on_samples(
    planners: Sequence[Plans], samples: Sequence["Sample"], protocols: Sequence[OpenLoopProtocol]
) -> tuple[Truth, list[Measured]]:
    """All planners go in one pass, since finding the obstacles is most of the work."""
    shape = len(planners), len(samples)
    logged, times = np.full((len(samples), STEPS, 2), np.nan), np.empty((len(samples), STEPS))
    paths, off_road, egos = np.empty((*shape, STEPS, 2)), np.full(shape, np.nan), []
    path_errors = np.full(shape, np.nan)
    steps = {protocol.name: np.full((2, *shape, STEPS), np.nan) for protocol in protocols}
    candidates: list[list[np.ndarray]] = [[] for _ in planners]
    for i, sample in enumerate(progress(samples, "scoring")):
        frame = LidarFrame(sample.scene, sample.keyframe)
        logged[i, : sample.keyframes_left], times[i] = frame.logged_path()[:, :2], frame.times
        egos.append((sample.speed, frame.scene.vehicle.wheelbase, frame.scene.scale))
        for j, plans in enumerate(planners):
            to_lidar = frame.path_through if plans.frame == "ego" else np.asarray
            paths[j, i] = to_lidar(plans.points[sample.id])
            if plans.candidates:
                candidates[j].append(to_lidar(plans.candidates[sample.id]))
        for protocol in protocols:
            if protocol.covers(sample.keyframes_left):
                steps[protocol.name][:, :, i] = protocol.measure(frame, paths[:, i])
        if sample.keyframes_left >= STEPS:
            off_road[:, i] = leaves_road(frame, paths[:, i])
            path_errors[:, i] = path_error(paths[:, i], frame.driven_line())
    scenes = np.array([sample.header.name for sample in samples])
    return Truth([sample.id for sample in samples], scenes, logged, times, *np.transpose(egos)), [
        Measured(
            plans,
            paths[j],
            candidates[j],
            {k: x[:, j] for k, x in steps.items()},
            off_road[j],
            path_errors[j],
        )
        for j, plans in enumerate(planners)
    ]


def measure_on_logged_plans(
    planners: Sequence[Plans],
    logged: Plans,
    sample_ids: Sequence[str],
    protocols: Sequence[OpenLoopProtocol],
) -> tuple[Truth, list[Measured]]:
    """Without calibration or boxes, the protocols differ only in how they sum up."""

    def in_lidar_frame(plans: Plans, points: np.ndarray) -> np.ndarray:
        return lidar_paths(points) if plans.frame == "ego" else points

    unknown = np.full(len(sample_ids), np.nan)
    times = np.tile(KEYFRAME_SPACING * np.arange(1, STEPS + 1), (len(sample_ids), 1))
    truth = in_lidar_frame(logged, np.array([logged.points[sample_id] for sample_id in sample_ids]))
    measured = []
    for plans in planners:
        paths = in_lidar_frame(
            plans, np.array([plans.points[sample_id] for sample_id in sample_ids])
        )
        sampled = sample_ids if plans.candidates else ()
        candidates = [in_lidar_frame(plans, plans.candidates[sample_id]) for sample_id in sampled]
        errors = lengths(paths - truth)
        steps = {protocol.name: np.stack([errors, errors * np.nan]) for protocol in protocols}
        path_errors = path_error(paths, line_through(truth)[:, None])
        measured.append(Measured(plans, paths, candidates, steps, unknown, path_errors))
    scales = np.ones(len(sample_ids))
    wheelbases = scales * DEFAULT_VEHICLE.wheelbase
    return Truth(sample_ids, None, truth, times, unknown, wheelbases, scales), measured
