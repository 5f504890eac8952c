"""Which samples a policy trains on, and in which kind of image."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from pytorch_lightning.utilities import rank_zero_info

from drivepolicy.base.choices import Split
from drivepolicy.base.errors import InputError
from drivepolicy.base.seeds import derive_rng
from drivepolicy.data.dataset import Sample, SceneDataset
from drivepolicy.data.store import SceneHeader
from drivepolicy.data.targets import is_logged
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.render.sources import ImageSource
from drivepolicy.training.processes import own_share, process_count
from drivepolicy.world.planner import Needs
from drivepolicy.world.trained_on import ALWAYS, Stretch, StretchIndex


class TrainingSample(NamedTuple):
    sample: Sample
    images: ImageSource
    dataset: int = 0  # index into the datasets; -1 for the `generated` drives


def default_cameras(dataset: SceneDataset, images: ImageSource) -> tuple[str, ...]:
    photographed = (header for header in dataset.headers if header.has_photo.any())
    if images.from_photos or len({header.cameras for header in dataset.headers}) == 1:
        return next(photographed, dataset.headers[0]).cameras
    return surround_rig().names


def usable(
    dataset: SceneDataset, split: Split, needs: Needs, spacing: float, images: ImageSource
) -> list[TrainingSample]:
    """Samples that have their images and at least one waypoint of future."""
    try:
        everything = dataset.samples(split)
    except InputError as error:
        raise InputError(f"{error}, with `data.train_split` or `data.val_split`") from error
    for sample in {sample.header.cameras: sample for sample in everything}.values():
        images.rig(needs, sample.scene.rig)  # names any camera that cannot be had
    samples = [
        TrainingSample(sample, images)
        for sample in everything
        if (not images.from_photos or needs.cameras == () or sample.has_photos_for(needs))
        and (
            sample.header.has_dagger_labels
            or is_logged(spacing, sample.header.time_left[sample.keyframe])
        )
    ]
    rank_zero_info(
        f"{dataset.path}, split '{split}': {len(samples)} of {len(everything)} samples, "
        f"images: {images.name}"
    )
    if not samples:
        raise InputError(
            f"no sample in the split '{split}' of {dataset.path} has a future and images of the "
            f"kind '{images.name}'; add the photos, or pass `data.images='rendered'`"
        )
    return samples


def check_apart(datasets: Sequence[SceneDataset]) -> None:
    """A drive in two of them would count twice, and could be both trained and validated on."""
    stretches: list[Stretch] = []
    for dataset in datasets:
        earlier = StretchIndex(stretches)
        for header in dataset.headers:
            if earlier.overlaps(header.identities, header.span):
                raise InputError(
                    f"the scene {header.name} of {dataset.path} is also in an earlier dataset of "
                    "`data.path`; remove it from one"
                )
        stretches += stretches_of(dataset.headers)


def stretches_of(headers: Collection[SceneHeader]) -> tuple[Stretch, ...]:
    """Each scene by its content, and as the part of its drive that it is."""
    parts = ((header.drive_id, *header.span) for header in headers if header.drive_id)
    return *((header.content, *ALWAYS) for header in headers), *parts


def by_scene(samples: Sequence[TrainingSample]) -> list[TrainingSample]:
    return sorted(samples, key=lambda shown: shown.sample.header.path)


def weighted(
    samples: Sequence[TrainingSample], weights: Sequence[float] | None
) -> list[TrainingSample]:
    """Scene by scene, with repeats that give each dataset its share. No sample is left out.

    Repeats come in further passes, so that shuffling spreads a small dataset over the whole epoch.
    """
    samples = by_scene(samples)
    if weights is None:
        return samples
    datasets = np.array([each.dataset for each in samples])
    rates = np.divide(weights, np.bincount(datasets[datasets >= 0]))
    repeats = np.append(rates / rates.min(), 1.0)[datasets]
    counts = np.diff(np.floor(np.cumsum(repeats) + 1e-6), prepend=0.0)  # fractions, spread evenly
    return [samples[i] for n in range(int(counts.max())) for i in np.flatnonzero(counts > n)]


def check_history(samples: Sequence[TrainingSample], needs: Needs) -> None:
    """Weights for a frame that training never showed would be noise when driving."""
    for sample, images, _ in samples:
        shown = sample.with_history(needs)
        if len(shown) == needs.frames and (
            not images.from_photos or all(frame.has_photos_for(needs) for frame in shown)
        ):
            return
    raise InputError(
        f"no training sample has {needs.frames} frames of the kind '{samples[0].images.name}', "
        f"{needs.frame_spacing:g} s apart; lower `model.encoder.frames` or `model.frame_spacing`"
    )


def share_of(samples: Sequence[TrainingSample]) -> Sequence[TrainingSample]:
    """This process's samples, scene by scene, so that it reads and holds no other scenes."""
    if len(samples) < process_count():  # none may go without
        return samples
    scenes = [list(group) for _, group in groupby(samples, lambda shown: shown.sample.header)]
    order = derive_rng("shares").permutation(len(scenes))
    return own_share([sample for scene in order for sample in scenes[scene]])
