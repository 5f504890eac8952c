"""The Lightning data module."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, DistributedSampler

from drivepolicy.base.choices import LoggedImages, Split
from drivepolicy.base.errors import InputError, check_settings
from drivepolicy.data.augmentation.pipeline import standard_augmentations
from drivepolicy.data.augmentation.rigs import CAMERA_COUNTS
from drivepolicy.data.dataset import (
    HELD_SCENES,
    SceneDataset,
    hold_scenes,
    load_scene,
    logged_source,
    open_dataset,
)
from drivepolicy.data.store import SceneHeader
from drivepolicy.render.sources import ImageSource
from drivepolicy.training.images import TrainingImages
from drivepolicy.training.processes import (
    from_all,
    leave_stopping_to,
    process_count,
    worker_context,
)
from drivepolicy.training.rounds import Rounds
from drivepolicy.training.sample_selection import (
    TrainingSample,
    by_scene,
    check_apart,
    check_history,
    default_cameras,
    share_of,
    usable,
    weighted,
)
from drivepolicy.training.samples import Batch, PooledShuffle, SampleFormat, Samples, collate
from drivepolicy.training.summary import TrainingSummary, summarise, survey
from drivepolicy.world.camera_choice import has_cameras, with_training_rig
from drivepolicy.world.planner import Needs


class DrivingData(LightningDataModule):
    """A Lightning data module that serves datasets in the form that a `PolicyModule` asks for.

    Args:
        path: A dataset from `convert` or `generate`, or a list of them. Their rigs may differ.
            With DAgger, it may be left out.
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
        textured: Share of rendered training samples in a random textured look and weather.
        rerigged: Share of rendered training samples seen through a random rig.
        dropped: Share of training samples that lose some cameras, or their past frames.
        unlit: Share of rendered training samples without brake lights, as in converted logs.
        miscalibrated: Share of rendered training samples whose cameras are off, as on hills.
        uncommanded: Share of training samples away from junctions that are told to go straight.
        camera_counts: A random rig has one of these numbers of cameras, from 1 to 8.
        adapting_photos: Up to so many photos with a map and boxes first adapt a policy's segmenter.

    Attributes:
        augmentations: The list of `Augmentation` that those shares make. Add to it before training.
        val_set: Like `train_set`, without augmentations. It is None without a `val_split`.
    """

    def __init__(
        self,
        path: Path | list[Path] | None = None,
        images: LoggedImages | None = None,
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
        textured: float = 0.0,
        rerigged: float = 0.0,
        dropped: float = 0.0,
        unlit: float = 0.0,
        miscalibrated: float = 0.0,
        uncommanded: float = 0.0,
        camera_counts: tuple[int, ...] = CAMERA_COUNTS,
        adapting_photos: int = 0,
    ) -> None:
        super().__init__()
        shares = {
            "perturbed": perturbed,
            "mirrored": mirrored,
            "restyled": restyled,
            "remounted": remounted,
            "jittered": jittered,
            "turned": turned,
            "textured": textured,
            "rerigged": rerigged,
            "dropped": dropped,
            "unlit": unlit,
            "miscalibrated": miscalibrated,
            "uncommanded": uncommanded,
        }
        paths = path if isinstance(path, list | tuple) else [path]
        self.paths = [Path(each) for each in paths if each is not None]
        weights_fit = weights is None or (
            len(weights) == len(self.paths) and 0 < min(weights) <= max(weights) < math.inf
        )
        check_settings(
            "data",
            (
                "path",
                len(paths) > 0 and len(self.paths) == len({x.resolve() for x in self.paths}),
                "one or more datasets, each once",
            ),
            ("weights", weights_fit, "a positive number for each dataset of `data.path`"),
            ("batch_size", batch_size >= 1, "at least 1"),
            ("workers", workers >= 0, "at least 0"),
            *((name, 0 <= x <= 1, "from 0 to 1") for name, x in shares.items()),
            ("held_scenes", held_scenes >= 1, "at least 1"),
            ("rare_repeats", rare_repeats >= 1, "at least 1"),
            ("adapting_photos", adapting_photos >= 0, "at least 0"),
            ("camera_counts", set() < {*camera_counts} <= {*range(1, 9)}, "numbers from 1 to 8"),
        )
        self.augmentations = standard_augmentations(**shares, camera_counts=camera_counts)
        self.weights = weights
        self.images = TrainingImages(images and logged_source(images), textured, adapting_photos)
        self.batch_size, self.workers, self.rare_repeats = batch_size, workers, rare_repeats
        self.train_split, self.val_split = train_split, val_split
        self.also_rendered, self.generated, self.held_scenes = also_rendered, generated, held_scenes
        self.random_rigs, self.varies_rigs = rerigged > 0, rerigged > 0 or dropped > 0
        self.rounds: Rounds | None = None
        self._drawn: set[SceneHeader] = set()  # in this process, which then has their maps set up
        self._train_set: Samples | None = None
        self.val_set: Samples | None = None
        self.epoch_length, self.processes, self._parts = 0, 1, 1
        self.epoch, self.taken = 0, 0  # samples of it that training has had

    @property
    def train_set(self) -> Samples:
        """A PyTorch dataset of the training samples, once a module has asked for them."""
        if self._train_set is None:
            raise InputError(
                "the form of the samples depends on the policy; give both to `Trainer.fit`, or "
                "first call module.prepare(data)"
            )
        return self._train_set

    @property
    def loaded(self) -> list[TrainingSample]:
        """This process's samples so far, for training and for validation."""
        return [x for part in (self._train_set, self.val_set) if part for x in part.samples]

    def divide_among(self, processes: int) -> None:
        """Has that many processes together take the batches, workers and memory of one."""
        self.batch_size, self._parts = self.batch_size // processes, processes
        self.workers = math.ceil(self.workers / processes)
        self.held_scenes = math.ceil(self.held_scenes / processes)

    def load_training(self, form: SampleFormat) -> TrainingSummary:
        self.epoch, self.taken = 0, 0  # a run that resumes restores these afterwards
        datasets = self._open()
        self.images.suit(form.needs, self.trainer)
        form = form._replace(needs=self._with_cameras(form.needs, datasets[0]))
        chosen, seed = self._choose(datasets, form), torch.initial_seed()
        judged = (x.sample.header.has_map and x.sample.header.has_boxes for x in chosen)
        if form.has_scorer and not (self.rounds or any(judged)):
            raise InputError(
                "`model.scorer` learns from scenes with a map and boxes; these lack them"
            )
        own = share_of(weighted(chosen, self.weights))
        found = survey(Samples(own, form, self.augmentations, seed))
        repeats = [self.rare_repeats if is_rare else 1 for is_rare in found.are_rare]
        repeated = [each for each, count in zip(own, repeats, strict=True) for _ in range(count)]
        self._train_set = Samples(repeated, form, self.augmentations, seed)
        length = len(repeated) if self.rounds is None else self.rounds.batches * self.batch_size
        self.epoch_length, self.processes = min(from_all(length)), process_count()
        renders = self.rounds is not None or any(each.images.is_rendered for each in chosen)
        # A policy's segmenter has learned on textured images.
        textured = bool((self.images.textured and renders) or form.needs.class_size)
        return summarise(found, chosen, textured, self.random_rigs and renders)

    def load_validation(self, form: SampleFormat) -> None:
        if (split := self.val_split) is None:
            return
        datasets = self._open()  # one of several may lack the split
        self.images.suit(form.needs, self.trainer)
        having = [x for x in datasets if any(split in ("all", each.split) for each in x.headers)]
        samples = [
            each
            for dataset in having or datasets
            for each in usable(dataset, split, form.needs, form.times[0], self.images.of(dataset))
        ]
        self.val_set = Samples(share_of(by_scene(samples)), form)

    def _open(self) -> list[SceneDataset]:
        if not self.paths:
            raise InputError("name a dataset to train on with `data.path`")
        hold_scenes(self._scenes_in_memory)
        cv2.setNumThreads(1)  # workers inherit it; a forked one that set it itself would hang
        datasets = [open_dataset(path) for path in self.paths]
        for dataset in datasets:
            dataset.scenes("all")  # refuses one that has only maps
        return datasets

    @property
    def _scenes_in_memory(self) -> int:
        return self.held_scenes + (self.rounds.held_scenes if self.rounds else 0)

    def _with_cameras(self, needs: Needs, dataset: SceneDataset) -> Needs:
        """The first dataset gives the policy its own cameras."""
        images = self.images.of(dataset)
        if needs.cameras is None:
            needs = replace(needs, cameras=default_cameras(dataset, images))
        # A name that the user gave and the data lacks is a mistake, and no call for other cameras.
        named = needs if needs.own_rig else replace(needs, any_rig=False)
        own = next(
            (x for x in dataset.headers if has_cameras(needs, x.cameras)), dataset.headers[0]
        )
        return with_training_rig(needs, images.rig(named, load_scene(own).rig))

    def _choose(self, datasets: list[SceneDataset], form: SampleFormat) -> list[TrainingSample]:
        def usable_in(
            dataset: SceneDataset, split: Split, images: ImageSource
        ) -> list[TrainingSample]:
            return usable(dataset, split, form.needs, form.times[0], images)

        check_apart(datasets)
        chosen = []
        for index, dataset in enumerate(datasets):
            found = usable_in(dataset, self.train_split, images := self.images.of(dataset))
            mapped = [header.name for header in dataset.headers if header.has_map]
            if self.also_rendered and not images.is_rendered and mapped:
                found += usable_in(dataset.only(mapped), self.train_split, self.images.drawn)
            chosen += [each._replace(dataset=index) for each in found]
        check_history(chosen, form.needs)
        if self.also_rendered and not any(each.images.is_rendered for each in chosen):
            raise InputError(
                f"{datasets[0].path} has no map to render; set `data.also_rendered=False`"
            )
        if self.generated is not None:
            found = usable_in(open_dataset(self.generated), "train", self.images.drawn)
            chosen += [each._replace(dataset=-1) for each in found]
        return chosen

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
        length = state_dict.get("length", self.epoch_length * self._parts)  # format 1 lacks it
        self.taken = self.taken * self.epoch_length // length

    def train_dataloader(self) -> DataLoader[Batch]:
        samples = self.train_set
        order = PooledShuffle(samples, self.epoch_length, self.held_scenes, self.processes)
        if self.rounds is not None:
            assert self.trainer is not None
            if self.trainer.current_epoch > self.epoch:
                self.epoch, self.taken = self.trainer.current_epoch, 0
            samples = self.rounds.samples(self.epoch, self.taken > 0, samples, order)
            order = PooledShuffle(samples, self.epoch_length, len(samples), self.processes)
            if self.workers:
                self._set_up_maps(samples)
        order.resume(self.epoch, self.taken)
        return DataLoader(
            samples,
            self.batch_size,
            sampler=order,
            collate_fn=collate,
            worker_init_fn=self._worker_starter(),
            num_workers=self.workers,
            multiprocessing_context=worker_context(self.workers),
            pin_memory=self.trainer is not None
            and self.trainer.strategy.root_device.type == "cuda",
            persistent_workers=self.workers > 0,
            # A last batch of a few samples would upset the batch norms' statistics.
            drop_last=self.epoch_length >= self.batch_size,
        )

    def val_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        if self.val_set is None:
            return []
        return DataLoader(
            self.val_set,
            self.batch_size,
            num_workers=self.workers,
            multiprocessing_context=worker_context(self.workers),
            sampler=DistributedSampler(self.val_set, 1, 0, shuffle=False),  # it is divided already
            collate_fn=collate,
            worker_init_fn=self._worker_starter(),
        )

    def _set_up_maps(self, samples: Samples) -> None:
        """Each round has new workers. Without this, each would set up every map for itself."""
        rendered = (i for i, x in enumerate(samples.samples) if x.images.is_rendered)
        for index in rendered:
            if (header := samples.samples[index].sample.header) not in self._drawn:
                self._drawn.add(header)
                samples[index, 0]

    def _worker_starter(self) -> Callable[[int], None]:
        return partial(_start_worker, self._scenes_in_memory, os.getpid())


def _start_worker(held_scenes: int, trainer: int, _: int) -> None:
    hold_scenes(held_scenes)
    leave_stopping_to(trainer)
