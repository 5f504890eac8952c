"""Plans once for each sample of a dataset, and scores the plans against the log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from drivepolicy.base.errors import InputError, MissingPhotosError, summary_of
from drivepolicy.base.progress import progress
from drivepolicy.base.seeds import derive_seed
from drivepolicy.data.dataset import Dataset, Sample, Split
from drivepolicy.evaluation.provenance import caveats, images_seen
from drivepolicy.metrics.lidar_frame import STEPS, LidarFrame
from drivepolicy.metrics.protocols import Protocol
from drivepolicy.world.observation import ImageKind
from drivepolicy.world.planner import AnyPlanner, PrivilegedPlanner, checked, needs_of
from drivepolicy.world.scene import KEYFRAME_SPACING
from drivepolicy.world.trajectory import Trajectory

_Scored = tuple[np.ndarray, np.ndarray | None]  # one sample's errors and hits


@dataclass(frozen=True)
class ProtocolResult:
    samples: int
    expected_samples: int  # the protocol's whole set in this split
    partial: bool
    l2: list[float] | None  # m at 1, 2 and 3 s; None without samples
    collision_percent: list[float] | None  # likewise, and None without boxes


@dataclass(frozen=True)
class OpenLoopResult:
    planner: str
    split: str
    images: str
    samples: int
    samples_with_photos: int
    protocols: dict[str, ProtocolResult]
    notes: list[str]


def evaluate(
    planner: AnyPlanner,
    name: str,
    dataset: Dataset,
    split: Split,
    images: ImageKind,
    protocols: Sequence[Protocol],
) -> tuple[OpenLoopResult, dict[str, Any]]:
    """The result, and the plans as the content of a plans file."""
    # Where the expert only advised, the log holds another driver's mistakes.
    samples = [sample for sample in dataset.samples(split) if not sample.header.has_advice]
    if not samples:
        raise InputError(
            f"the split '{split}' of {dataset.path} has only drives made with --driver, whose logs "
            "are nothing to score against; add some of the expert's own with `generate`"
        )
    needs = needs_of(planner)
    has_lidar = samples[0].scene.ego_from_lidar is not None
    scores: dict[str, list[_Scored]] = {protocol.name: [] for protocol in protocols}
    plans, leaks, top_speed = {}, {}, 0.0
    for sample in progress(samples, f"evaluating {name}"):
        try:
            plan = _plan(planner, sample, images)
        except MissingPhotosError:
            continue
        except Exception as error:
            raise InputError(f"{name}, at sample {sample.token}: {summary_of(error)}") from error
        frame = LidarFrame(sample.scene, sample.keyframe)
        poses = plan.at(frame.times)
        path = frame.path_of(poses)
        plans[sample.token] = (path if has_lidar else poses[:, :2]).round(4).tolist()
        leaks[sample.header.name] = sample.scene.route.leaks
        top_speed = max(top_speed, sample.speed)
        for protocol in protocols:
            if protocol.covers(sample.keyframes_left):
                scores[protocol.name].append(
                    (protocol.errors(frame, path), protocol.hits(frame, path))
                )
    if not plans:
        raise InputError(
            f"{name} looks at images, but no sample in the split '{split}' of {dataset.path} has "
            "all its photos; add them and convert again, or pass --images rendered"
        )
    result = OpenLoopResult(
        planner=name,
        split=split,
        images=images_seen(planner, images),
        samples=len(samples),
        samples_with_photos=sum(s.has_photos(needs.cameras) for s in samples),
        protocols={p.name: _summarise(p, scores[p.name], samples) for p in protocols},
        notes=caveats(planner, images, leaks, sum(leaks.values()), top_speed),
    )
    return result, {"frame": "lidar" if has_lidar else "ego", "plans": plans}


def _plan(planner: AnyPlanner, sample: Sample, images: ImageKind) -> Trajectory:
    planner.reset(derive_seed(sample.token))
    if isinstance(planner, PrivilegedPlanner):
        plan = checked(planner.plan_knowing(sample.scene.moment(sample.keyframe)))
    else:
        plan = checked(planner.plan(sample.observe(needs_of(planner), images)))
    if plan.times[-1] < STEPS * KEYFRAME_SPACING - 1e-6:
        raise InputError(f"the plan ends after {plan.times[-1]:g} s; plan at least 3 s ahead")
    return plan


def _summarise(
    protocol: Protocol, scores: list[_Scored], samples: Sequence[Sample]
) -> ProtocolResult:
    expected = sum(protocol.covers(sample.keyframes_left) for sample in samples)
    percents = [100.0 * hits for _, hits in scores if hits is not None]
    return ProtocolResult(
        samples=len(scores),
        expected_samples=expected,
        partial=len(scores) < expected,
        l2=protocol.at_horizons([errors for errors, _ in scores]) if scores else None,
        collision_percent=protocol.at_horizons(percents) if percents else None,
    )
