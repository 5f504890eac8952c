"""The car's own state as tokens, for any encoder."""

import torch
from torch import Tensor, nn

from drivepolicy.models.part import Inputs
from drivepolicy.world.route import Command


class StateTokens(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.speed, self.speed_limit = nn.Linear(1, width), nn.Linear(1, width)
        self.command = nn.Embedding(len(Command), width)

    def forward(self, inputs: Inputs) -> Tensor:
        speed = self.speed(inputs.speed[:, None] / 5 - 1.5)  # about -1.5 to 1.5 in town
        limit = self.speed_limit(inputs.speed_limit[:, None] / 5 - 1.5)
        return torch.stack([speed, limit, self.command(inputs.command)], dim=1)
