"""The head of Diffusion Policy (Chi et al., 2023)."""

from functools import partial
from typing import Literal

import torch
from einops import rearrange
from torch import Tensor

from drivepolicy.base.choices import SamplerName
from drivepolicy.models.denoisers import TransformerDenoiser, UnetDenoiser
from drivepolicy.models.denoising import DenoisingHead
from drivepolicy.models.part import Tokens, masked_mean
from drivepolicy.models.samplers import TRAINING_STEPS, DiffusionSampler


class DiffusionHead(DenoisingHead):
    """Diffusion Policy's head, which denoises plans while it attends to the tokens.

    `sampler`, `sampling_steps`, `temperature` and `plans` can be changed when planning.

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
        error: To minimise. With `l1`, a plan to stand is not pulled towards the rare one to go.
    """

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
        error: Literal["mse", "l1"] = "mse",
    ) -> None:
        super().__init__()
        self.check_counts("waypoints", "width", "heads", "layers", "levels", "draws", "plans")
        self.draws, self.power = draws, {"mse": 2, "l1": 1}[error]
        self.predicts_noise = self.clips_plans = {"sample": False, "noise": True}[prediction]
        self.sampler = DiffusionSampler(sampler, sampling_steps)
        self.samples(plans, self.sampler.noises * waypoints * 4, temperature)
        sizes = width, heads, feed_forward
        if denoiser == "unet":
            self.add_network(waypoints, width, partial(UnetDenoiser, *sizes, levels))
        else:
            self.add_network(waypoints, width, partial(TransformerDenoiser, *sizes, layers, True))

    def loss(self, tokens: Tokens, target: Tensor, valid: Tensor) -> dict[str, Tensor]:
        target, valid = (x.repeat_interleave(self.draws, dim=0) for x in (target, valid))
        steps = torch.randint(TRAINING_STEPS, (len(target),), device=target.device)
        noise, signal = torch.randn_like(target), self.sampler.signal[steps, None, None]
        noisy = signal.sqrt() * target + (1 - signal).sqrt() * noise
        predicted = self.predict(noisy, steps, self.read(tokens), valid)
        errors = predicted - (noise if self.predicts_noise else target)
        return {"loss": masked_mean(errors.abs() ** self.power, valid)}

    def plan(self, tokens: Tokens, noise: Tensor) -> Tensor:
        context = self.read(tokens)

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
