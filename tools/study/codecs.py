"""Rivals to the package's codec. Each changes one thing."""

import torch
from torch import Tensor

from drivepolicy.models.codec import Codec


class Velocities(Codec):
    """The step from each waypoint to the next, in place of its position."""

    def unfold(self, poses: Tensor) -> Tensor:
        positions, heading = super().unfold(poses).split(2, dim=-1)
        steps = positions.diff(dim=-2, prepend=torch.zeros_like(positions[..., :1, :]))
        return torch.cat([steps, heading], dim=-1)

    def fold(self, values: Tensor) -> Tensor:
        steps, heading = values.split(2, dim=-1)
        return super().fold(torch.cat([steps.cumsum(dim=-2), heading], dim=-1))


class Metres(Codec):
    """No normalisation."""

    def fit(self, poses: Tensor, valid: Tensor) -> None:
        pass


class RawYaw(Codec):
    """The angle itself, and a zero where heads expect a fourth number."""

    def unfold(self, poses: Tensor) -> Tensor:
        return torch.nn.functional.pad(poses, (0, 1))

    def fold(self, values: Tensor) -> Tensor:
        return values[..., :3]
