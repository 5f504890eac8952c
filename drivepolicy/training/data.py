"""The Lightning data module."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from drivepolicy.base.errors import InputError
from drivepolicy.base.progress import progress
from drivepolicy.data.dataset import (
    HELD_SCENES,
    SceneDataset,
    Split,
    hold_scenes,
    load_scene,
    open_dataset,
    refuse_reprojected,
)
from drivepolicy.data.targets import rare_keyframes
from drivepolicy.geometry.cameras import Layout, distinct_layouts
from drivepolicy.models.policy import Policy
from drivepolicy.training.processes import from_all, leave_stopping_to
from drivepolicy.training.sample_selection import (
    TrainingSample,
    by_scene,
    check_apart,
    check_history,
    default_cameras,
    share_of,
    stretches_of,
    usable,
    weighted,
)
from drivepolicy.training.samples import Batch, PooledShuffle, Samples, Variation, collate
from drivepolicy.world.observation import ImageKind
from drivepolicy.world.trained_on import TrainedOn


class DrivingData(LightningDataModule):
    """Serves a dataset in the form that the policy under training needs.

    Args:
        path: A dataset from `convert` or `generate`, or a list of them. Their rigs may differ.
        images: What the policy sees. By default, photos for recorded drives and else rendered.
        also_rendered: Train on rendered views of the same scenes too, where they have a map.
        generated: A generated dataset to train on too, rendered through the same cameras.
        batch_size: Samples in a step, on each device.
        workers: Loader processes, for each device.
        held_scenes: Kept in memory by each process. Samples are shuffled among that many scenes.
        perturbed: Share of training samples seen from beside the logged pose. Photos never are.
        mirrored: Share of training samples seen in a mirror.
        restyled: Share of rendered training samples with other colours and light.
        remounted: Share of rendered training samples with the cameras moved a little.
        rare_repeats: Times in an epoch that a sample comes before a swerve, a stop or a start.
        weights: For each dataset, its share of an epoch. By default each sample comes once.
        jittered: Share of training photos with other colours, and at times grey, blur or noise.
        turned: Share of training photos with the cameras turned a little.
        train_split: The scenes to train on.
        val_split: The scenes to validate on, or null for no validation.
    """

    def __init__(
        self,
        path: Path | list[Path],
        images: ImageKind | None = None,
        also_rendered: bool = False,
        generated: Path | None = None,
        batch_size: int = 32,
        workers: int = 0,
        held_scenes: int = HELD_SCENES,
        perturbed: float = 0.8,
        mirrored: float = 0.0,
        restyled: float = 0.0,
        remounted: float = 0.0,
        rare_repeats: int = 1,
        train_split: Split = "train",
        val_split: Split | None = "val",
        weights: list[float] | None = None,
        jittered: float = 0.8,
        turned: float = 0.5,
    ) -> None:
        super().__init__()
        self.variation = Variation(perturbed, mirrored, restyled, remounted, jittered, turned)
        self.paths = [Path(each) for each in (path if isinstance(path, list) else [path])]
        weights_fit = weights is None or (
            len(weights) == len(self.paths) and 0 < min(weights) <= max(weights) < math.inf
        )
        for name, valid, rule in (
            (
                "path",
                0 < len(self.paths) == len({x.resolve() for x in self.paths}),
                "one or more datasets, each once",
            ),
            ("weights", weights_fit, "a positive number for each dataset of --data.path"),
            ("batch_size", batch_size >= 1, "at least 1"),
            ("workers", workers >= 0, "at least 0"),
            *((name, 0 <= x <= 1, "from 0 to 1") for name, x in self.variation._asdict().items()),
            ("held_scenes", held_scenes >= 1, "at least 1"),
            ("rare_repeats", rare_repeats >= 1, "at least 1"),
        ):
            if not valid:
                raise InputError(f"--data.{name} must be {rule}")
        self.weights, self.images = weights, images
        self.batch_size, self.workers, self.rare_repeats = batch_size, workers, rare_repeats
        self.train_split, self.val_split = train_split, val_split
        self.also_rendered, self.generated, self.held_scenes = also_rendered, generated, held_scenes
        self.val: Samples | None = None
        self.epoch, self.taken = 0, 0  # samples of it that training has had

    def setup(self, stage: str) -> None:
        assert self.trainer is not None
        self.prepare(self.trainer.lightning_module.get_submodule("policy"))  # type: ignore[arg-type]

    def prepare(self, policy: Policy) -> None:
        """Choose the samples, and give `policy` what it takes from the data: cameras and ranges."""
        datasets = [open_dataset(path) for path in self.paths]
        check_apart(datasets)
        images = self._images_of(datasets[0])
        refuse_reprojected(images)
        hold_scenes(self.held_scenes)
        cv2.setNumThreads(1)  # workers inherit it; a forked one that set it itself would hang
        train, seed = self._choose(datasets, policy), torch.initial_seed()
        if not all(from_all(bool(own := share_of(weighted(train, self.weights))))):
            raise InputError(f"{len(train)} samples are too few; lower --trainer.devices")
        once, repeated = Samples(own, policy, self.variation, seed), []
        poses: list[np.ndarray] = []
        layouts: set[Layout] = set()
        valid, top_speed = [], 0.0
        shown = progress(own, "measuring waypoint ranges")
        for (header, kind), group in groupby(shown, lambda x: (x.sample.header, x.images)):
            rare = rare_keyframes(scene := load_scene(header))
            layouts.add(policy.needs.rig_for(scene.rig, kind).layout())
            for each in group:
                target = once.target(len(poses))
                poses.append(target.poses)
                valid.append(target.valid)
                top_speed = max(top_speed, target.speed)
                repeated += [each] * (self.rare_repeats if rare[each.sample.keyframe] else 1)
        self.train = Samples(repeated, policy, self.variation, seed)
        self.epoch_length = min(from_all(len(self.train)))
        if self.val_split is not None:
            val = share_of(by_scene(self._for_validation(datasets, self.val_split, policy)))
            if not all(from_all(bool(val))):
                raise InputError("there are more processes than samples to validate on")
            self.val = Samples(val, policy)

        headers = dict.fromkeys(each.sample.header for each in train)
        rigs = distinct_layouts(layout for each in from_all(layouts) for layout in each)
        policy.encoder.padded_cameras = len({len(layout) for layout in rigs}) > 1
        policy.trained_on = TrainedOn(
            images,
            tuple(header.name for header in headers),
            max(from_all(top_speed)),
            tuple(sorted({each.images for each in train} - {images})),
            rigs,
            stretches_of(headers),
        )
        policy.codec.fit(
            *(torch.tensor(np.concatenate(from_all(np.array(x)))) for x in (poses, valid))
        )

    def _images_of(self, dataset: SceneDataset) -> ImageKind:
        return self.images or dataset.own_images

    def _choose(self, datasets: list[SceneDataset], policy: Policy) -> list[TrainingSample]:
        """The first dataset gives the policy its own cameras."""
        first, needs = datasets[0], policy.needs
        if needs.cameras is None:
            needs = replace(needs, cameras=default_cameras(first, self._images_of(first)))
        # A name that the user gave and the data lacks is a mistake, and no call for other cameras.
        own = next(
            (x for x in first.headers if needs.finds_cameras_in(x.cameras)), first.headers[0]
        )
        rig = replace(needs, any_rig=False).rig_for(load_scene(own).rig, self._images_of(first))
        policy.needs = needs.owning(rig)

        train = []
        for index, dataset in enumerate(datasets):
            found = usable(dataset, self.train_split, policy, images := self._images_of(dataset))
            mapped = [header.name for header in dataset.headers if header.has_map]
            if self.also_rendered and images != "rendered" and mapped:
                found += usable(dataset.only(mapped), self.train_split, policy, "rendered")
            train += [each._replace(dataset=index) for each in found]
        check_history(train, policy.needs)
        if self.also_rendered and not any(each.images == "rendered" for each in train):
            raise InputError(f"{first.path} has no map to render; set --data.also_rendered false")
        if self.generated is not None:
            found = usable(open_dataset(self.generated), "train", policy, "rendered")
            train += [each._replace(dataset=-1) for each in found]
        return train

    def _for_validation(
        self, datasets: list[SceneDataset], split: Split, policy: Policy
    ) -> list[TrainingSample]:
        """One of several datasets may lack the split."""
        having = [x for x in datasets if any(split in ("all", each.split) for each in x.headers)]
        return [
            each
            for dataset in having or datasets
            for each in usable(dataset, split, policy, self._images_of(dataset))
        ]

    def on_before_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        if self.trainer is not None and self.trainer.training:
            before = self.taken if self.trainer.current_epoch == self.epoch else 0
            self.epoch, self.taken = self.trainer.current_epoch, before + len(batch.poses)
        return batch

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "taken": self.taken, "length": self.epoch_length}

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self.epoch, self.taken = state_dict["epoch"], state_dict["taken"]
        # With other data or another number of processes, it has come the same share of the way.
        self.taken = self.taken * self.epoch_length // state_dict.get("length", self.epoch_length)

    def train_dataloader(self) -> DataLoader[Batch]:
        order = PooledShuffle(self.train, self.epoch_length, self.held_scenes)
        order.resume(self.epoch, self.taken)
        return DataLoader(
            self.train,
            self.batch_size,
            sampler=order,
            collate_fn=collate,
            worker_init_fn=self._worker_starter(),
            num_workers=self.workers,
            pin_memory=self.trainer is not None
            and self.trainer.strategy.root_device.type == "cuda",
            persistent_workers=self.workers > 0,
            # A last batch of a few samples would upset the batch norms' statistics.
            drop_last=self.epoch_length >= self.batch_size,
        )

    def val_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        if self.val is None:
            return []
        return DataLoader(
            self.val,
            self.batch_size,
            num_workers=self.workers,
            collate_fn=collate,
            worker_init_fn=self._worker_starter(),
        )

    def _worker_starter(self) -> Callable[[int], None]:
        return partial(_start_worker, self.held_scenes, os.getpid())


def _start_worker(held_scenes: int, trainer: int, _: int) -> None:
    hold_scenes(held_scenes)
    leave_stopping_to(trainer)
