"""The car's own state as tokens, for any encoder or as the only one."""

import torch
from torch import Tensor, nn

from drivepolicy.geometry.cameras import Size
from drivepolicy.models.part import Encoder, Inputs, Tokens
from drivepolicy.world.route import Command

_STANDING, _SLOW = 0.5, 4.0  # m/s


class StateTokens(nn.Module):
    """Embeds speed, speed limit and command: from `Inputs` to tokens [batch, 3, width]."""

    def __init__(self, width: int, standstill: bool = False) -> None:
        super().__init__()
        self.standstill = nn.Linear(2, width, bias=False) if standstill else None
        self.speed, self.speed_limit = nn.Linear(1, width), nn.Linear(1, width)
        self.command = nn.Embedding(len(Command), width)

    def forward(self, inputs: Inputs) -> Tensor:
        speed = self.speed(inputs.speed[:, None] / 5 - 1.5)  # about -1.5 to 1.5 in town
        if self.standstill is not None:
            speed = speed + self.standstill(_near_standstill(inputs))
        limit = self.speed_limit(inputs.speed_limit[:, None] / 5 - 1.5)
        return torch.stack([speed, limit, self.command(inputs.command)], dim=1)


def _near_standstill(inputs: Inputs) -> Tensor:
    """[batch, 2]: how nearly the car stands, and whether it is stopping or pulling away.

    A stop sign looks the same before the stop and after it. The acceleration fades with speed, so
    that a policy cannot drive by copying it.
    """
    speed, acceleration = inputs.speed.abs(), inputs.motion[:, 0]
    standing, slow = (-speed / _STANDING).exp(), (-((speed / _SLOW) ** 2)).exp()
    return torch.stack([standing, slow * (2 * acceleration).tanh()], dim=1)


class StateEncoder(Encoder):
    """Has no cameras. What it achieves, a policy with cameras could achieve without looking.

    Args:
        width: The size of every token.
        motion: Also take acceleration and yaw rate. They lower L2, and teach it to copy itself.
        image_size: Plays no part. `fit` sets it.
    """

    uses_cameras = False

    def __init__(
        self, width: int = 128, motion: bool = False, image_size: Size | None = None
    ) -> None:
        super().__init__()
        self.check_counts("width")
        self.width, self.state = width, StateTokens(width)
        self.motion = nn.Linear(3, width) if motion else None

    def forward(self, inputs: Inputs) -> Tokens:
        state = self.state(inputs)
        if self.motion is not None:
            acceleration, yaw_rate = inputs.motion.unbind(-1)
            motion = torch.stack([acceleration, 5 * yaw_rate, inputs.speed * yaw_rate], dim=-1)
            state = torch.cat([state, self.motion(motion)[:, None]], dim=1)
        # A head without attention finds what it needs in either kind of token.
        return Tokens(state, state.sum(1, keepdim=True))
