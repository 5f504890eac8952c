"""An encoder and a head, with all that is needed to use them."""

import numpy as np
import torch
from torch import Tensor, nn

from drivepolicy.base.errors import InputError
from drivepolicy.models.codec import Codec
from drivepolicy.models.part import Encoder, Head, Inputs
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import Needs, TrainedOn


class Policy(nn.Module):
    """From a batch of observations to poses [batch, waypoint, 3] in metres and radians."""

    def __init__(self, encoder: Encoder, head: Head, needs: Needs, spacing: float) -> None:
        super().__init__()
        if encoder.width != head.width:
            raise InputError(
                f"the encoder's width is {encoder.width} and the head's is {head.width}; "
                "make them equal"
            )
        if spacing <= 0 or needs.cameras == ():
            raise InputError("a policy needs a positive waypoint spacing and at least one camera")
        self.encoder, self.head, self.codec = encoder, head, Codec(head.waypoints)
        self.needs, self.spacing = needs, spacing
        self.trained_on: TrainedOn | None = None

    @property
    def times(self) -> np.ndarray:
        return self.spacing * np.arange(1, self.head.waypoints + 1)

    def loss(self, inputs: Inputs, poses: Tensor, valid: Tensor) -> dict[str, Tensor]:
        return self.head.loss(self.encoder(inputs), self.codec.encode(poses), valid)

    def forward(self, inputs: Inputs, noise: Tensor) -> Tensor:
        return self.codec.decode(self.head.plan(self.encoder(inputs), noise).float())


def inputs_of(observation: Observation) -> Inputs:
    """One sample, without the batch axis."""
    return Inputs(
        torch.from_numpy(observation.images),
        torch.from_numpy(observation.rig.projections()).float(),
        torch.tensor(observation.speed, dtype=torch.float32),
        torch.tensor(observation.speed_limit, dtype=torch.float32),
        torch.tensor(int(observation.command)),
    )


def starting_noise(seed: int, waypoints: int) -> Tensor:
    """[waypoint, 4]. Drawn for each sample, so that no plan depends on its batch or device."""
    return torch.from_numpy(np.random.default_rng(seed).standard_normal((waypoints, 4), np.float32))
