"""The network that the diffusion and flow-matching heads share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from diffusers.models.embeddings import get_timestep_embedding
from torch import Tensor, nn

from drivepolicy.models.denoisers import TransformerDenoiser, UnetDenoiser
from drivepolicy.models.part import Head, Tokens
from drivepolicy.models.samplers import TRAINING_STEPS
from drivepolicy.models.transformer import learned


class Context(NamedTuple):
    """What is made once, for all steps of the sampler."""

    scene: Any  # as the denoiser has read it
    steps: Tensor  # [training step, width]


class DenoisingHead(Head):
    """From a noisy plan, its level of noise and the tokens, to four numbers for each waypoint."""

    waves: Tensor

    def add_network(
        self, waypoints: int, width: int, denoiser: Callable[[], TransformerDenoiser | UnetDenoiser]
    ) -> None:
        self.waypoints, self.width = waypoints, width
        waves = get_timestep_embedding(torch.arange(TRAINING_STEPS), width)
        self.register_buffer("waves", waves, persistent=False)
        self.plan_in = nn.Linear(4, width)
        self.positions = learned(waypoints, width)
        self.step_in = nn.Sequential(nn.Linear(width, width), nn.Mish(), nn.Linear(width, width))
        self.memory_norm = nn.LayerNorm(width)
        self.denoiser = denoiser()
        self.out = nn.Linear(width, 4)

    def read(self, tokens: Tokens) -> Context:
        scene = self.denoiser.read(self.memory_norm(torch.cat(tokens, dim=1)))
        return Context(scene, self.step_in(self.waves))

    def predict(
        self, noisy: Tensor, steps: Tensor, context: Context, valid: Tensor | None = None
    ) -> Tensor:
        """`noisy` is [batch x plan, waypoint, 4], with the plans of each scene side by side."""
        scene, table = context
        step = nn.functional.embedding(steps, table)
        x = self.plan_in(noisy) + self.positions
        return self.out(self.denoiser.denoise(x, step, scene, valid))
