"""The head of Diffusion Policy (Chi et al., 2023), with its transformer denoiser."""

from collections.abc import Sequence

import torch
from diffusers.models.embeddings import get_timestep_embedding
from diffusers.schedulers.scheduling_ddim import DDIMScheduler
from torch import Tensor, nn

from drivepolicy.base.errors import InputError
from drivepolicy.models.part import Head, Tokens, masked_mean
from drivepolicy.models.transformer import KeysAndValues, Transformer, learned

TRAINING_STEPS = 100


class DiffusionHead(Head):
    """Predicts the clean plan, where the paper predicts the noise and must then clip its samples.

    Clipping would cap the car at the speeds seen in training. Nor are the paper's causal masks
    here: on tokens that are places and not times, they would hide most of the scene.

    Args:
        waypoints: Length of the plan.
        width: Of every token. It must equal the encoder's.
        heads: Attention heads.
        feed_forward: Hidden width of each layer's MLP.
        layers: Of the denoiser.
        sampling_steps: DDIM steps when planning. A divisor of 100.
        temperature: Scales the starting noise. Below one, plans keep nearer to their mode.
        draws: Noisy copies of each target in a training step. They share one encoder pass.
    """

    def __init__(
        self,
        waypoints: int = 8,
        width: int = 256,
        heads: int = 8,
        feed_forward: int = 1024,
        layers: int = 4,
        sampling_steps: int = 10,
        temperature: float = 1.0,
        draws: int = 4,
    ) -> None:
        super().__init__()
        if sampling_steps < 1 or TRAINING_STEPS % sampling_steps:
            raise InputError(
                f"sampling_steps is {sampling_steps}, which would give uneven strides; "
                f"choose a divisor of {TRAINING_STEPS}"
            )
        self.waypoints, self.width, self.draws = waypoints, width, draws
        self.temperature = temperature
        self.schedule = DDIMScheduler(
            TRAINING_STEPS,
            beta_schedule="squaredcos_cap_v2",
            prediction_type="sample",
            clip_sample=False,
            timestep_spacing="trailing",  # starts from pure noise, at the last training step
        )
        self.schedule.set_timesteps(sampling_steps)
        self.plan_in = nn.Linear(4, width)
        self.positions = learned(waypoints, width)
        self.step_in = nn.Sequential(nn.Linear(width, width), nn.Mish(), nn.Linear(width, width))
        self.memory_norm = nn.LayerNorm(width)
        self.denoiser = Transformer(width, heads, feed_forward, layers, cross=True)
        self.out = nn.Linear(width, 4)

    def denoise(
        self,
        noisy: Tensor,
        steps: Tensor,
        memory: Sequence[KeysAndValues],
        valid: Tensor | None = None,
    ) -> Tensor:
        step = self.step_in(get_timestep_embedding(steps, self.width))
        x = self.plan_in(noisy) + self.positions + step[:, None]
        return self.out(self.denoiser(x, memory=memory, valid=valid))

    def loss(self, tokens: Tokens, target: Tensor, valid: Tensor) -> dict[str, Tensor]:
        def copies(x: Tensor) -> Tensor:
            return torch.cat([x] * self.draws)

        memory = [(copies(keys), copies(values)) for keys, values in self._read(tokens)]
        target, valid = copies(target.where(valid[..., None], 0.0)), copies(valid)
        steps = torch.randint(TRAINING_STEPS, (len(target),), device=target.device)
        noisy = self.schedule.add_noise(target, torch.randn_like(target), steps)
        clean = self.denoise(noisy, steps, memory, valid)
        return {"loss": masked_mean((clean - target) ** 2, valid)}

    def plan(self, tokens: Tokens, noise: Tensor) -> Tensor:
        memory, plan = self._read(tokens), self.temperature * noise
        for step in self.schedule.timesteps.tolist():
            clean = self.denoise(plan, noise.new_full((1,), step), memory)
            plan = self.schedule.step(clean, step, plan).prev_sample
        return plan

    def _read(self, tokens: Tokens) -> list[KeysAndValues]:
        return self.denoiser.read(self.memory_norm(torch.cat(tokens, dim=1)))
