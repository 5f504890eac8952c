"""Samples as tensors, and the order in which training visits them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.data import Dataset, DistributedSampler, default_collate

from drivepolicy.base.errors import InputError
from drivepolicy.base.seeds import derive_rng
from drivepolicy.data.augmentation.mirror import mirror_observation, mirror_poses
from drivepolicy.data.augmentation.pipeline import Augmentation, Example, augment
from drivepolicy.data.candidates import UNJUDGED, judged_candidates
from drivepolicy.data.targets import target_poses
from drivepolicy.geometry.grid import Grid
from drivepolicy.metrics.verdicts import WAYPOINTS
from drivepolicy.models.part import Inputs
from drivepolicy.models.policy import Policy, inputs_of
from drivepolicy.render.masks import render_masks
from drivepolicy.training.processes import process_count
from drivepolicy.training.sample_selection import TrainingSample
from drivepolicy.world.planner import Needs


class SampleFormat(NamedTuple):
    """What a policy wants each sample to hold."""

    needs: Needs
    times: np.ndarray  # of its waypoints
    mask_grid: Grid | None
    has_scorer: bool

    @staticmethod
    def of(policy: Policy) -> "SampleFormat":
        return SampleFormat(
            policy.needs, policy.times, policy.encoder.mask_grid, policy.scorer is not None
        )


class Batch(NamedTuple):
    inputs: Inputs
    poses: Tensor  # [batch, waypoint, 3]
    valid: Tensor  # [batch, waypoint]: false past the end of the drive
    masks: Tensor  # [batch, mask, row, column]; empty unless the encoder learns them
    candidates: Tensor  # [batch, plan, waypoint, 3]; empty unless the policy has a scorer
    verdicts: Tensor  # [batch, plan, term]: NaN where they cannot be told
    sample_ids: Sequence[str]  # [batch]


class Samples(Dataset[Batch]):
    """An index gives a sample with fresh augmentations, and (index, epoch) with repeatable ones."""

    def __init__(
        self,
        samples: Sequence[TrainingSample],
        form: SampleFormat,
        augmentations: Sequence[Augmentation] = (),
        seed: int = 0,
    ) -> None:
        self.samples, self.form, self.augmentations, self.seed = samples, form, augmentations, seed

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, key: int | tuple[int, int]) -> Batch:
        if not isinstance(key, tuple):
            key = key, int(torch.randint(2**31, ())) if self.augmentations else 0
        needs, grid = self.form.needs, self.form.mask_grid
        sample, example = self.samples[key[0]].sample, self.example(*key)
        given = replace(needs, command="none") if example.uncommanded else needs
        observation = sample.observe_frames(given, example.images, example.frames)
        if example.mirrored:
            observation = mirror_observation(observation)
        masks = np.empty(0, np.float32)
        if grid is not None:
            has_boxes = sample.scene.boxes is not None
            masks = render_masks(example.frames[0].state, grid, has_boxes, example.mirrored)
        candidates = verdicts = np.empty(0)
        if self.form.has_scorer:
            candidates, verdicts = self._judged(key, example)
        return Batch(
            inputs_of(observation, needs.frames),
            torch.from_numpy(example.poses.astype(np.float32)),
            torch.from_numpy(example.valid),
            torch.from_numpy(masks),
            torch.from_numpy(candidates.astype(np.float32)),
            torch.from_numpy(verdicts.astype(np.float32)),
            sample.id,
        )

    def _judged(self, key: tuple[int, int], example: Example) -> tuple[np.ndarray, np.ndarray]:
        """The world state is never mirrored, so plans are judged as they would be in it."""
        sample, rng = self.samples[key[0]].sample, derive_rng("candidates", self.seed, *key)
        if not (
            sample.header.has_map and sample.header.has_boxes and example.valid[:WAYPOINTS].all()
        ):
            return UNJUDGED
        own = sample.scene.dagger_candidates
        target = mirror_poses(example.poses) if example.mirrored else example.poses
        plans, verdicts = judged_candidates(
            example.frames[0].state, target, None if own is None else own[sample.keyframe], rng
        )
        return mirror_poses(plans) if example.mirrored else plans, verdicts

    def example(self, index: int, epoch: int, with_frames: bool = True) -> Example:
        (sample, images, _), (needs, times, *_) = self.samples[index], self.form
        example = Example(
            images,
            sample.camera_frames(needs, images) if with_frames else (),
            times,
            *target_poses(sample.scene, sample.keyframe, times),
            sample.speed,
            sample.scene.scale,
            sample.header.has_dagger_labels,
        )
        return augment(example, self.augmentations, self.seed, epoch * len(self) + index)


def collate(samples: Sequence[Batch]) -> Batch:
    """A sample of a smaller rig is padded with black cameras that see no point."""
    most = max(sample.inputs.images.shape[1] for sample in samples)

    def padded(inputs: Inputs) -> Inputs:
        if not (missing := most - inputs.images.shape[1]):
            return inputs
        images = pad(inputs.images, (0, 0) * 3 + (0, missing))
        return inputs._replace(
            images=images, projections=pad(inputs.projections, (0, 0) * 2 + (0, missing))
        )

    batch: Batch = default_collate([x._replace(inputs=padded(x.inputs)) for x in samples])
    return batch


class PooledShuffle(DistributedSampler[tuple[int, int]]):
    """Shuffles within pools of as many scenes as stay in memory, so each is read once an epoch.

    An epoch ends after `length` samples, since every process must take as many steps. The samples
    are this process's share already, and the base class tells Lightning not to divide them again.
    """

    def __init__(self, samples: Samples, length: int, held_scenes: int, processes: int = 1) -> None:
        super().__init__(samples, num_replicas=1, rank=0, seed=samples.seed)
        scenes = groupby(range(len(samples)), key=lambda i: samples.samples[i].sample.header)
        self.scenes = [np.array(list(indices)) for _, indices in scenes]
        self.length, self.held_scenes, self.processes = length, held_scenes, processes
        self.resumed_at = 0, 0  # epoch, and samples of it

    def resume(self, epoch: int, taken: int) -> None:
        """Lightning counts on from the checkpoint, but would begin the epoch's samples again."""
        self.resumed_at, self.epoch = (epoch, taken), epoch  # workers load before `set_epoch`

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[tuple[int, int]]:
        if process_count() != self.processes:
            raise InputError(
                "this loader was made before the processes started, so each would get the same "
                "samples; give `Trainer.fit` the DrivingData itself"
            )
        start = self.resumed_at[1] if self.epoch == self.resumed_at[0] else 0
        return iter(
            [(i, self.epoch) for i in self.of_epoch(self.epoch)[start : self.length].tolist()]
        )

    def of_epoch(self, epoch: int) -> np.ndarray:
        """The indices of all samples, in that epoch's order."""
        rng = derive_rng("shuffle", self.seed, epoch)
        pools = -(-len(self.scenes) // self.held_scenes)
        order = [
            rng.permutation(np.concatenate([self.scenes[scene] for scene in pool]))
            for pool in np.array_split(rng.permutation(len(self.scenes)), pools)
        ]
        return np.concatenate(order)
