"""What a policy takes from its training data, found in one pass over the samples."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import torch

from drivepolicy.base.errors import InputError
from drivepolicy.base.progress import progress
from drivepolicy.data.dataset import load_scene
from drivepolicy.data.targets import rare_keyframes
from drivepolicy.geometry.cameras import Layout, distinct_layouts
from drivepolicy.training.processes import from_all
from drivepolicy.training.sample_selection import TrainingSample, stretches_of
from drivepolicy.training.samples import Samples
from drivepolicy.world.planner import Needs
from drivepolicy.world.trained_on import TrainedOn
from drivepolicy.world.vehicle import Vehicle, are_of_one_scale


@dataclass(frozen=True)
class TrainingSummary:
    needs: Needs  # with the cameras and their calibration
    trained_on: TrainedOn
    poses: torch.Tensor  # [sample, waypoint, 3]: every target, for the waypoint ranges
    valid: torch.Tensor  # [sample, waypoint]
    speeds: torch.Tensor  # [sample]


@dataclass
class Survey:
    """Of one process's share of the samples."""

    needs: Needs
    are_rare: list[bool] = field(default_factory=list)  # [sample]
    targets: list[tuple[np.ndarray, np.ndarray, float]] = field(default_factory=list)
    layouts: set[Layout] = field(default_factory=set)
    vehicles: set[Vehicle] = field(default_factory=set)
    scales: set[float] = field(default_factory=set)


def survey(samples: Samples) -> Survey:
    """It reads each scene once."""
    found = Survey(samples.form.needs)
    measured = progress(samples.samples, "measuring waypoint ranges")
    for (header, images), group in groupby(measured, lambda x: (x.sample.header, x.images)):
        rare = rare_keyframes(scene := load_scene(header))
        found.layouts.add(images.rig(found.needs, scene.rig).layout())
        found.vehicles.add(scene.vehicle)
        found.scales.add(scene.scale)
        for each in group:
            example = samples.example(len(found.targets), 0, with_frames=False)
            found.targets.append((example.poses, example.valid, example.speed))
            found.are_rare.append(bool(rare[each.sample.keyframe]))
    return found


def summarise(
    own: Survey, samples: Sequence[TrainingSample], textured: bool, random_rigs: bool
) -> TrainingSummary:
    """`samples` are those of all processes, and every process has to call this."""
    poses, valid, speeds = (
        np.concatenate(from_all(np.array(x))) for x in zip(*own.targets, strict=True)
    )
    scales = _of_all(own.scales)
    if not are_of_one_scale(scales):
        raise InputError(
            f"these scenes have scales from {min(scales):.2g} to {max(scales):.2g}, and a "
            "policy has one; train on a model car's logs apart, from `model.start_from`"
        )
    first, images = samples[0].sample.scene, samples[0].images
    headers = dict.fromkeys(each.sample.header for each in samples)
    kinds = {each.images.name for each in samples}
    if textured:
        kinds.add("textured")
    trained_on = TrainedOn(
        images.name,
        tuple(header.name for header in headers),
        float(speeds.max()),
        tuple(sorted(kinds - {images.name})),
        distinct_layouts(_of_all(own.layouts)),
        stretches_of(headers),
        (first.vehicle, *sorted(_of_all(own.vehicles) - {first.vehicle}, key=repr)),
        first.scale,
        random_rigs,
    )
    return TrainingSummary(own.needs, trained_on, *map(torch.tensor, (poses, valid, speeds)))


def _of_all[T](own: set[T]) -> set[T]:
    return set().union(*from_all(own))
