"""An encoder and a head, with all that is needed to use them."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from drivepolicy.base.errors import InputError
from drivepolicy.models.codec import Codec
from drivepolicy.models.part import Encoder, Head, Inputs, Tokens
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import Needs
from drivepolicy.world.trained_on import TrainedOn


class Policy(nn.Module):
    """From a batch of observations to poses [batch, plan, waypoint, 3] in metres and radians."""

    def __init__(
        self, encoder: Encoder, head: Head, needs: Needs, spacing: float, codec: type[Codec] = Codec
    ) -> None:
        super().__init__()
        if encoder.width != head.width:
            raise InputError(
                f"the encoder's width is {encoder.width} and the head's is {head.width}; "
                "make them equal"
            )
        if encoder.frames != needs.frames:
            raise InputError(f"the encoder takes {encoder.frames} frames, but gets {needs.frames}")
        if not spacing > 0 or (encoder.uses_cameras and needs.cameras == ()):
            raise InputError("a policy needs a positive waypoint spacing and at least one camera")
        self.encoder, self.head, self.codec = encoder, head, codec(head.waypoints)
        self.needs, self.spacing = replace(needs, any_rig=encoder.uses_calibration), spacing
        self.trained_on: TrainedOn | None = None

    @property
    def times(self) -> np.ndarray:
        return self.spacing * np.arange(1, self.head.waypoints + 1)

    def loss(
        self, inputs: Inputs, poses: Tensor, valid: Tensor, masks: Tensor | None = None
    ) -> dict[str, Tensor]:
        tokens, target = self.encoder(inputs), self.codec.encode(poses).where(valid[..., None], 0.0)
        losses = self.head.loss(tokens, target, valid)
        if masks is not None and self.encoder.mask_grid is not None:
            losses["masks"] = self.encoder.mask_loss(tokens, masks)
            losses["loss"] = losses["loss"] + losses["masks"]
        return losses

    def forward(self, inputs: Inputs, noise: Tensor) -> Tensor:
        return self.plan(self.encoder(inputs), noise)

    def plan(self, tokens: Tokens, noise: Tensor) -> Tensor:
        plans = self.head.plan(tokens, noise)
        if plans.ndim != 4 or plans.shape[2:] != (self.head.waypoints, 4):
            raise InputError(
                f"{type(self.head).__name__}.plan must give [batch, plan, "
                f"{self.head.waypoints}, 4], not {list(plans.shape)}"
            )
        return self.codec.decode(plans.float())


def inputs_of(observation: Observation, frames: int) -> Inputs:
    """One sample, without the batch axis. Missing frames are black, and see no point."""
    images = np.zeros((frames, *observation.images.shape), np.uint8)
    projections = np.zeros((*images.shape[:2], 3, 4), np.float32)
    images[0], projections[0] = observation.images, observation.rig.projections()
    for age, frame in enumerate(observation.past[: frames - 1], 1):
        images[age], projections[age] = frame.images, frame.rig.projections()
    return Inputs(
        torch.from_numpy(images),
        torch.from_numpy(projections),
        torch.scalar_tensor(observation.speed),
        torch.scalar_tensor(observation.speed_limit),
        torch.scalar_tensor(int(observation.command), dtype=torch.long),
        torch.tensor([observation.acceleration, observation.yaw_rate], dtype=torch.float),
    )
