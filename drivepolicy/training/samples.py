"""Samples as tensors, and the order in which training visits them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Sampler

from drivepolicy.base.seeds import derive_rng, derive_seed
from drivepolicy.data.dataset import CACHED_SCENES, Sample
from drivepolicy.data.targets import logged_future, perturb
from drivepolicy.geometry.poses import to_world
from drivepolicy.models.part import Inputs
from drivepolicy.models.policy import inputs_of, starting_noise
from drivepolicy.render.observe import observe
from drivepolicy.world.observation import ImageKind
from drivepolicy.world.planner import Needs


class Batch(NamedTuple):
    inputs: Inputs
    poses: Tensor  # [batch, waypoint, 3]
    valid: Tensor  # [batch, waypoint]: false past the end of the drive
    noise: Tensor  # [batch, waypoint, 4]: the same that `eval` plans this sample with


class Samples(Dataset[Batch]):
    """Index `i` is sample `i % len(self)`, with the perturbation of epoch `i // len(self)`."""

    def __init__(
        self,
        samples: Sequence[Sample],
        needs: Needs,
        times: np.ndarray,
        images: ImageKind,
        perturbed: float = 0.0,
        seed: int = 0,
    ) -> None:
        self.samples, self.needs, self.times = samples, needs, times
        self.images, self.perturbed, self.seed = images, perturbed, seed

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Batch:
        sample = self.samples[index % len(self)]
        shift, speed, poses, valid = self.target(index)
        if self.images == "photos":
            observation = sample.observe(self.needs, self.images)
        else:
            moment = sample.scene.moment(sample.keyframe)
            moment = replace(moment, pose=to_world(shift, moment.pose), speed=speed)
            observation = observe(moment, self.needs.rig(sample.scene.rig), self.images)
        noise = starting_noise(derive_seed(sample.token), len(self.times))
        return Batch(
            inputs_of(observation), torch.from_numpy(poses).float(), torch.from_numpy(valid), noise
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
