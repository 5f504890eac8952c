"""The only place that knows the normalised form of a plan."""

import torch
from torch import Tensor, nn

from drivepolicy.base.errors import InputError

_MIN_HALF_RANGE = 0.05  # keeps a constant dimension finite, and its noise small


class Codec(nn.Module):
    """Turns (x, y, yaw) into (x, y, cos yaw, sin yaw) in [-1, 1], with a range per waypoint.

    One range for all would leave the near waypoints, which steer the car, a sliver of the scale.
    A subclass may override `unfold` and `fold` to learn other quantities.
    """

    middle: Tensor
    half_range: Tensor
    is_residual = False  # if so, the policy hands it poses less those of rolling straight on

    def __init__(self, waypoints: int) -> None:
        super().__init__()
        self.register_buffer("middle", torch.zeros(waypoints, 4))
        self.register_buffer("half_range", torch.ones(waypoints, 4))

    def fit(self, poses: Tensor, valid: Tensor) -> None:
        """Take the ranges from the valid ones of poses [sample, waypoint, 3]."""
        if not valid.any(dim=0).all():
            raise InputError(
                "no training drive lasts as long as a plan; use longer drives or fewer waypoints"
            )
        values, mask = self.unfold(poses), valid[..., None]
        low, high = values.where(mask, torch.inf).amin(0), values.where(mask, -torch.inf).amax(0)
        self.middle.copy_((low + high) / 2)
        self.half_range.copy_(((high - low) / 2).clamp(min=_MIN_HALF_RANGE))

    def widen(self, middle: Tensor, half_range: Tensor) -> None:
        """Cover other ranges too. Where these lie within its own, nothing changes."""
        beyond = (middle - self.middle).abs() + half_range > 1.001 * self.half_range
        low = torch.minimum(self.middle - self.half_range, middle - half_range)
        high = torch.maximum(self.middle + self.half_range, middle + half_range)
        self.middle.copy_(((low + high) / 2).where(beyond, self.middle))
        self.half_range.copy_(((high - low) / 2).where(beyond, self.half_range))

    def encode(self, poses: Tensor) -> Tensor:
        return (self.unfold(poses) - self.middle) / self.half_range

    def decode(self, normalised: Tensor) -> Tensor:
        return self.fold(normalised * self.half_range + self.middle)

    def unfold(self, poses: Tensor) -> Tensor:
        """Returns the four numbers [..., waypoint, 4] to learn for poses [..., waypoint, 3]."""
        x, y, yaw = poses.unbind(-1)
        return torch.stack([x, y, yaw.cos(), yaw.sin()], dim=-1)

    def fold(self, values: Tensor) -> Tensor:
        """Undoes `unfold`."""
        x, y, cos, sin = values.unbind(-1)
        return torch.stack([x, y, torch.atan2(sin, cos)], dim=-1)


class ResidualCodec(Codec):
    """Learns how a plan departs from rolling straight on at the present speed.

    Speeds up to 130 km/h spread the first waypoint over 18 m, of which braking hard changes one.
    Without the speed's part, that metre has the whole range.
    """

    is_residual = True
