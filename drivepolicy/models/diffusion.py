"""The head of Diffusion Policy (Chi et al., 2023)."""

from typing import Any, Literal, NamedTuple

import torch
from diffusers.models.embeddings import get_timestep_embedding
from einops import rearrange
from torch import Tensor, nn

from drivepolicy.base.choices import SamplerName
from drivepolicy.models.denoisers import TransformerDenoiser, UnetDenoiser
from drivepolicy.models.part import Head, Tokens, masked_mean
from drivepolicy.models.samplers import TRAINING_STEPS, DiffusionSampler
from drivepolicy.models.transformer import learned


class _Context(NamedTuple):
    """What is made once, for all steps of the sampler."""

    scene: Any  # as the denoiser has read it
    steps: Tensor  # [training step, width]


class DiffusionHead(Head):
    """Diffusion Policy's head, which denoises plans while it attends to the tokens.

    The last four settings play no part in training, and can be changed when planning.

    Args:
        waypoints: Length of the plan.
        width: The size of every token. It must equal the encoder's.
        heads: Attention heads.
        feed_forward: Hidden width of each attention layer's MLP.
        denoiser: A transformer with cross-attention, or a convolutional U-Net with FiLM.
        layers: The number in the transformer.
        levels: The number in the U-Net. Each is twice as wide as the one before.
        prediction: The clean plan, or as in the paper the noise. Plans must then be clipped to the
            training set's range, which caps the car at the speeds seen there.
        draws: Noisy copies of each target in a training step. They share one encoder pass.
        sampler: DDPM, DDIM, or DPM-Solver++ of the second order.
        sampling_steps: From 1 to 100.
        temperature: Scales the noise. Below one, plans keep nearer to their mode.
        plans: How many to sample from one encoder pass. One of them is chosen.
    """

    waves: Tensor

    def __init__(
        self,
        waypoints: int = 8,
        width: int = 256,
        heads: int = 8,
        feed_forward: int = 1024,
        denoiser: Literal["transformer", "unet"] = "transformer",
        layers: int = 4,
        levels: int = 3,
        prediction: Literal["sample", "noise"] = "sample",
        draws: int = 4,
        sampler: SamplerName = "dpm-solver",
        sampling_steps: int = 10,
        temperature: float = 1.0,
        plans: int = 16,
    ) -> None:
        super().__init__()
        self.check_counts("waypoints", "width", "heads", "layers", "levels", "draws", "plans")
        self.waypoints, self.width, self.draws = waypoints, width, draws
        self.predicts_noise = self.clips_plans = {"sample": False, "noise": True}[prediction]
        self.sampler = DiffusionSampler(sampler, sampling_steps)
        self.samples(plans, self.sampler.noises * waypoints * 4, temperature)
        waves = get_timestep_embedding(torch.arange(TRAINING_STEPS), width)
        self.register_buffer("waves", waves, persistent=False)

        self.plan_in = nn.Linear(4, width)
        self.positions = learned(waypoints, width)
        self.step_in = nn.Sequential(nn.Linear(width, width), nn.Mish(), nn.Linear(width, width))
        self.memory_norm = nn.LayerNorm(width)
        self.denoiser = (
            UnetDenoiser(width, heads, feed_forward, levels)
            if denoiser == "unet"
            else TransformerDenoiser(width, heads, feed_forward, layers, cross=True)
        )
        self.out = nn.Linear(width, 4)

    def predict(
        self, noisy: Tensor, steps: Tensor, context: _Context, valid: Tensor | None = None
    ) -> Tensor:
        """`noisy` is [batch x plan, waypoint, 4], with the plans of each scene side by side."""
        scene, table = context
        step = nn.functional.embedding(steps, table)
        x = self.plan_in(noisy) + self.positions
        return self.out(self.denoiser.denoise(x, step, scene, valid))

    def loss(self, tokens: Tokens, target: Tensor, valid: Tensor) -> dict[str, Tensor]:
        target, valid = (x.repeat_interleave(self.draws, dim=0) for x in (target, valid))
        steps = torch.randint(TRAINING_STEPS, (len(target),), device=target.device)
        noise, signal = torch.randn_like(target), self.sampler.signal[steps, None, None]
        noisy = signal.sqrt() * target + (1 - signal).sqrt() * noise
        predicted = self.predict(noisy, steps, self._read(tokens), valid)
        errors = predicted - (noise if self.predicts_noise else target)
        return {"loss": masked_mean(errors**2, valid)}

    def plan(self, tokens: Tokens, noise: Tensor) -> Tensor:
        context = self._read(tokens)

        def clean_of(noisy: Tensor, step: Tensor) -> Tensor:
            predicted = self.predict(noisy, step, context).float()
            if not self.predicts_noise:
                return predicted
            # At the first step this multiplies the network's error by 2,000.
            signal = self.sampler.signal[step]
            return ((noisy - (1 - signal).sqrt() * predicted) / signal.sqrt()).clamp(-1.0, 1.0)

        pattern = "batch plan (step waypoint value) -> step (batch plan) waypoint value"
        by_step = rearrange(noise, pattern, waypoint=self.waypoints, value=4)
        plans = self.sampler(clean_of, self.temperature * by_step)
        return rearrange(plans, "(batch plan) ... -> batch plan ...", batch=len(noise))

    def _read(self, tokens: Tokens) -> _Context:
        scene = self.denoiser.read(self.memory_norm(torch.cat(tokens, dim=1)))
        return _Context(scene, self.step_in(self.waves))
