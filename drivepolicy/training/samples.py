"""Samples as tensors, and the order in which training visits them."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.data import Dataset, Sampler, default_collate

from drivepolicy.base.seeds import derive_rng
from drivepolicy.data.augment import jitter_photos, turn_cameras
from drivepolicy.data.mirror import mirror_observation, mirror_poses, mirror_rig
from drivepolicy.data.perturb import displace, perturb
from drivepolicy.data.targets import example
from drivepolicy.geometry.cameras import Rig
from drivepolicy.models.part import Inputs
from drivepolicy.models.policy import Policy, inputs_of
from drivepolicy.render.masks import render_masks
from drivepolicy.render.style import DAYLIGHT, Style, random_style
from drivepolicy.training.sample_selection import TrainingSample


class Batch(NamedTuple):
    inputs: Inputs
    poses: Tensor  # [batch, waypoint, 3]
    valid: Tensor  # [batch, waypoint]: false past the end of the drive
    masks: Tensor  # [batch, mask, row, column]; empty unless the encoder learns them
    sample_ids: Sequence[str]  # [batch]: the samples' names


class Variation(NamedTuple):
    """Shares of the samples."""

    perturbed: float = 0.0
    mirrored: float = 0.0
    restyled: float = 0.0
    remounted: float = 0.0
    jittered: float = 0.0
    turned: float = 0.0


class Target(NamedTuple):
    poses: np.ndarray
    valid: np.ndarray
    speed: float
    shift: np.ndarray | None  # of the car from its logged pose, before any mirroring
    mirrored: bool


class Samples(Dataset[Batch]):
    """Index `i` is sample `i % len(self)`, as it is varied in epoch `i // len(self)`."""

    def __init__(
        self,
        samples: Sequence[TrainingSample],
        policy: Policy,
        variation: Variation = Variation(),  # noqa: B008  (immutable)
        seed: int = 0,
    ) -> None:
        self.needs, self.times, self.grid = policy.needs, policy.times, policy.encoder.mask_grid
        self.samples, self.variation, self.seed = samples, variation, seed

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Batch:
        (sample, images, _), target = self.samples[index % len(self)], self.target(index)
        camera_frames = sample.camera_frames(self.needs, images)
        if target.shift is not None:
            camera_frames = displace(camera_frames, target.shift, target.speed)
        if images == "rendered" and self.needs.cameras != ():
            rig, style = self._rig_and_style(camera_frames[0].rig, index)
            # Mirrored twice, the rig is the very one that the policy will drive with.
            rig = mirror_rig(rig) if target.mirrored else rig
            camera_frames = [
                camera_frame._replace(rig=rig, style=style) for camera_frame in camera_frames
            ]
        if images == "photos":
            rng = derive_rng("photos", self.seed, index)
            camera_frames = (
                turn_cameras(camera_frames, rng)
                if rng.random() < self.variation.turned
                else camera_frames
            )
            camera_frames = (
                jitter_photos(camera_frames, rng)
                if rng.random() < self.variation.jittered
                else camera_frames
            )
        observation, masks = (
            sample.observe_shots(self.needs, images, camera_frames),
            np.empty(0, np.float32),
        )
        if target.mirrored:
            observation = mirror_observation(observation)
        if self.grid is not None:
            has_boxes = sample.scene.boxes is not None
            masks = render_masks(camera_frames[0].state, self.grid, has_boxes, target.mirrored)
        return Batch(
            inputs_of(observation, self.needs.frames),
            torch.from_numpy(target.poses.astype(np.float32)),
            torch.from_numpy(target.valid),
            torch.from_numpy(masks),
            sample.id,
        )

    def _rig_and_style(self, rig: Rig, index: int) -> tuple[Rig, Style]:
        rng = derive_rng("look", self.seed, index)
        return (
            rig.remounted(rng) if rng.random() < self.variation.remounted else rig,
            random_style(rng) if rng.random() < self.variation.restyled else DAYLIGHT,
        )

    def target(self, index: int) -> Target:
        sample, images, _ = self.samples[index % len(self)]
        speed, shift = sample.speed, None
        poses, valid = example(sample.scene, sample.keyframe, self.times)
        rng = derive_rng("perturb", self.seed, index)
        if images != "photos" and rng.random() < self.variation.perturbed:
            # Advice is exact at the driver's own speeds. A guess at another would only blur it.
            vary_speed = not sample.header.has_dagger_labels
            shift, speed, poses = perturb(poses, self.times, speed, rng, vary_speed)
        mirrored = rng.random() < self.variation.mirrored
        return Target(mirror_poses(poses) if mirrored else poses, valid, speed, shift, mirrored)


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


class PooledShuffle(Sampler[int]):
    """Shuffles within pools of as many scenes as stay in memory, so each is read once an epoch.

    An epoch ends after `length` samples, since every process must take as many steps.
    """

    def __init__(self, samples: Samples, length: int, held_scenes: int) -> None:
        scenes = groupby(range(len(samples)), key=lambda i: samples.samples[i].sample.header)
        self.scenes = [np.array(list(indices)) for _, indices in scenes]
        self.size, self.seed, self.epoch = len(samples), samples.seed, 0
        self.length, self.held_scenes = length, held_scenes
        self.resumed_at = 0, 0  # epoch, and samples of it

    def resume(self, epoch: int, taken: int) -> None:
        """Lightning counts on from the checkpoint, but would begin the epoch's samples again."""
        self.resumed_at, self.epoch = (epoch, taken), epoch  # workers load before `set_epoch`

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[int]:
        rng = derive_rng("shuffle", self.seed, self.epoch)
        pools = -(-len(self.scenes) // self.held_scenes)
        order = [
            rng.permutation(np.concatenate([self.scenes[scene] for scene in pool]))
            for pool in np.array_split(rng.permutation(len(self.scenes)), pools)
        ]
        start = self.resumed_at[1] if self.epoch == self.resumed_at[0] else 0
        return iter((np.concatenate(order)[start : self.length] + self.epoch * self.size).tolist())
