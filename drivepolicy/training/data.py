"""The Lightning data module."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities import rank_zero_info
from torch.utils.data import DataLoader

from drivepolicy.base.errors import InputError
from drivepolicy.base.progress import progress
from drivepolicy.base.seeds import derive_rng
from drivepolicy.data.dataset import Dataset, Sample, Split, open_dataset
from drivepolicy.data.targets import is_logged, rare_keyframes
from drivepolicy.models.policy import Policy
from drivepolicy.training.processes import from_all, own_share
from drivepolicy.training.samples import Batch, PooledShuffle, Samples, Target, Variation
from drivepolicy.world.observation import ImageKind
from drivepolicy.world.planner import Needs, TrainedOn
from drivepolicy.world.scene import KEYFRAME_SPACING


class DrivingData(LightningDataModule):
    """Serves a dataset in the form that the policy under training needs.

    Args:
        path: A dataset from `convert` or `generate`.
        images: What the policy sees. By default, photos for recorded drives and else rendered.
        batch_size: Samples in a step, on each device.
        workers: Loader processes, for each device.
        perturbed: Share of training samples seen from beside the logged pose. Photos never are.
        mirrored: Share of training samples seen in a mirror.
        restyled: Share of rendered training samples with other colours and light.
        remounted: Share of rendered training samples with the cameras moved a little.
        rare_repeats: Times in an epoch that a sample comes before a swerve, a stop or a start.
        train_split: The scenes to train on.
        val_split: The scenes to validate on, or null for no validation.
    """

    def __init__(
        self,
        path: Path,
        images: ImageKind | None = None,
        batch_size: int = 32,
        workers: int = 0,
        perturbed: float = 0.8,
        mirrored: float = 0.0,
        restyled: float = 0.0,
        remounted: float = 0.0,
        rare_repeats: int = 1,
        train_split: Split = "train",
        val_split: Split | None = "val",
    ) -> None:
        super().__init__()
        self.variation = Variation(perturbed, mirrored, restyled, remounted)
        for name, valid, rule in (
            ("batch_size", batch_size >= 1, "at least 1"),
            ("workers", workers >= 0, "at least 0"),
            *((name, 0 <= x <= 1, "from 0 to 1") for name, x in self.variation._asdict().items()),
            ("rare_repeats", rare_repeats >= 1, "at least 1"),
        ):
            if not valid:
                raise InputError(f"--data.{name} must be {rule}")
        self.path, self.images = path, images
        self.batch_size, self.workers, self.rare_repeats = batch_size, workers, rare_repeats
        self.train_split, self.val_split = train_split, val_split
        self.val: Samples | None = None

    def setup(self, stage: str) -> None:
        assert self.trainer is not None
        self.prepare(self.trainer.lightning_module.get_submodule("policy"))  # type: ignore[arg-type]

    def prepare(self, policy: Policy) -> None:
        """Choose the samples, and give `policy` what it takes from the data: cameras and ranges."""
        dataset = open_dataset(self.path)
        images = self.images or dataset.own_images
        if policy.needs.cameras is None:
            policy.needs = replace(policy.needs, cameras=dataset.headers[0].cameras)
        train, seed = _usable(dataset, self.train_split, policy, images), torch.initial_seed()
        _check_history(train, policy.needs, images)
        own = _share_of(train)
        once, repeated = Samples(own, policy, images, self.variation, seed), []
        targets: list[Target] = []
        for _, group in groupby(progress(own, "measuring waypoint ranges"), lambda s: s.header):
            samples = list(group)
            rare = rare_keyframes(samples[0].scene)
            for sample in samples:
                targets.append(once.target(len(targets)))
                repeated += [sample] * (self.rare_repeats if rare[sample.keyframe] else 1)
        self.train = Samples(repeated, policy, images, self.variation, seed)
        self.epoch_length = min(from_all(len(repeated)))
        if self.val_split is not None:
            val = _share_of(_usable(dataset, self.val_split, policy, images))
            self.val = Samples(val, policy, images)

        columns = [np.array(column) for column in list(zip(*targets, strict=True))[:3]]
        poses, valid, speeds = map(np.concatenate, zip(*from_all(columns), strict=True))
        scenes = tuple(dict.fromkeys(sample.header.name for sample in train))
        views = tuple(map(tuple, policy.needs.rig(train[0].scene.rig).views().tolist()))
        policy.trained_on = TrainedOn(images, scenes, float(speeds.max()), views)
        policy.codec.fit(torch.tensor(poses), torch.tensor(valid))

    def train_dataloader(self) -> DataLoader[Batch]:
        return DataLoader(
            self.train,
            self.batch_size,
            sampler=PooledShuffle(self.train, self.epoch_length),
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
            # A last batch of a few samples would upset the batch norms' statistics.
            drop_last=self.epoch_length >= self.batch_size,
        )

    def val_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        if self.val is None:
            return []
        return DataLoader(self.val, self.batch_size, num_workers=self.workers)


def _share_of(samples: list[Sample]) -> Sequence[Sample]:
    """This process's samples. Their scenes are its own, so that it reads and holds no others."""
    scenes = [list(group) for _, group in groupby(samples, lambda sample: sample.header)]
    order = derive_rng("shares").permutation(len(scenes))
    return own_share([sample for scene in order for sample in scenes[scene]]) or samples


def _usable(dataset: Dataset, split: Split, policy: Policy, images: ImageKind) -> list[Sample]:
    """Samples that have their images and at least one waypoint of future."""
    try:
        everything = dataset.samples(split)
    except InputError as error:
        raise InputError(f"{error}, with --data.train_split or --data.val_split") from error
    policy.needs.rig(everything[0].scene.rig)  # names any camera that the rig lacks
    samples = [
        sample
        for sample in everything
        if (images != "photos" or sample.has_photos(policy.needs.cameras))
        and (
            sample.header.has_advice
            or is_logged(policy.spacing, sample.header.time_left[sample.keyframe])
        )
    ]
    rank_zero_info(
        f"split '{split}': {len(samples)} of {len(everything)} samples, images: {images}"
    )
    if not samples:
        raise InputError(
            f"no sample in the split '{split}' of {dataset.path} has a future and images of the "
            f"kind '{images}'; add the photos, or pass --data.images rendered"
        )
    return samples


def _check_history(samples: list[Sample], needs: Needs, images: ImageKind) -> None:
    """Weights for a frame that training never showed would be noise when driving."""
    for sample in samples:
        shown = [
            Sample(sample.header, k) for k in needs.looks_back(sample.keyframe, KEYFRAME_SPACING)
        ]
        if len(shown) == needs.frames and (
            images != "photos" or all(frame.has_photos(needs.cameras) for frame in shown)
        ):
            return
    raise InputError(
        f"no training sample has {needs.frames} frames of the kind '{images}', "
        f"{needs.frame_spacing:g} s apart; lower --model.encoder.frames or --model.frame_spacing"
    )
