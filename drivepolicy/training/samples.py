"""Samples as tensors, and the order in which training visits them."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Sampler

from drivepolicy.base.seeds import derive_rng, derive_seed
from drivepolicy.data.dataset import CACHED_SCENES, Sample
from drivepolicy.data.targets import displace, logged_future, perturb
from drivepolicy.models.part import Inputs
from drivepolicy.models.policy import Policy, inputs_of
from drivepolicy.render.masks import render_masks
from drivepolicy.render.observe import observe
from drivepolicy.world.observation import ImageKind


class Batch(NamedTuple):
    inputs: Inputs
    poses: Tensor  # [batch, waypoint, 3]
    valid: Tensor  # [batch, waypoint]: false past the end of the drive
    masks: Tensor  # [batch, mask, row, column]; empty unless the encoder learns them
    seed: Tensor  # [batch]: the same that `eval` plans this sample with


class Samples(Dataset[Batch]):
    """Index `i` is sample `i % len(self)`, with the perturbation of epoch `i // len(self)`."""

    def __init__(
        self,
        samples: Sequence[Sample],
        policy: Policy,
        images: ImageKind,
        perturbed: float = 0.0,
        seed: int = 0,
    ) -> None:
        self.needs, self.times, self.grid = policy.needs, policy.times, policy.encoder.mask_grid
        self.samples, self.images, self.perturbed, self.seed = samples, images, perturbed, seed

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Batch:
        sample = self.samples[index % len(self)]
        shift, speed, poses, valid = self.target(index)
        shots = sample.shots(self.needs, self.images)
        if shift.any():
            shots = displace(shots, shift, speed)
        masks = np.empty(0, np.float32)
        if self.grid is not None:
            masks = render_masks(shots[0].moment, self.grid, sample.scene.boxes is not None)
        return Batch(
            inputs_of(observe(shots, self.images), self.needs.frames),
            torch.from_numpy(poses).float(),
            torch.from_numpy(valid),
            torch.from_numpy(masks),
            torch.tensor(derive_seed(sample.token)),
        )

    def target(self, index: int) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
        """The car's pose relative to the logged one, its speed, its future, and what is valid."""
        sample = self.samples[index % len(self)]
        log, frame = sample.scene.ego, sample.scene.keyframes.frames[sample.keyframe]
        poses, valid = logged_future(log, log.times[frame], self.times)
        rng = derive_rng("perturb", self.seed, index)
        if self.images != "photos" and rng.random() < self.perturbed:
            return *perturb(poses, self.times, sample.speed, rng), valid
        return np.zeros(3), sample.speed, poses, valid


class PooledShuffle(Sampler[int]):
    """Shuffles within pools of as many scenes as stay in memory, so each is read once an epoch."""

    def __init__(self, samples: Samples) -> None:
        scenes = groupby(range(len(samples)), key=lambda i: samples.samples[i].header)
        self.scenes = [np.array(list(indices)) for _, indices in scenes]
        self.size, self.seed, self.epoch = len(samples), samples.seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[int]:
        rng = derive_rng("shuffle", self.seed, self.epoch)
        pools = -(-len(self.scenes) // CACHED_SCENES)
        for pool in np.array_split(rng.permutation(len(self.scenes)), pools):
            indices = np.concatenate([self.scenes[scene] for scene in pool])
            yield from (rng.permutation(indices) + self.epoch * self.size).tolist()
