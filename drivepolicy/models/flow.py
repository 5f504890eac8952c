"""A flow-matching head (Lipman et al., 2023), with straight paths from noise to the plan."""

from functools import partial

import torch
from einops import rearrange
from torch import Tensor

from drivepolicy.models.denoisers import TransformerDenoiser
from drivepolicy.models.denoising import DenoisingHead
from drivepolicy.models.part import Tokens, masked_mean
from drivepolicy.models.samplers import TRAINING_STEPS, starting_steps


class FlowHead(DenoisingHead):
    """Learns the velocity that carries noise to a plan, and follows it in Euler steps.

    The last three settings play no part in training, and can be changed when planning.

    Args:
        waypoints: Length of the plan.
        width: The size of every token. It must equal the encoder's.
        heads: Attention heads.
        feed_forward: Hidden width of each attention layer's MLP.
        layers: The number in the transformer.
        draws: Noisy copies of each target in a training step. They share one encoder pass.
        sampling_steps: From 1 to 100.
        temperature: Scales the noise. Below one, plans keep nearer to their mode.
        plans: How many to sample from one encoder pass. One of them is chosen.
    """

    steps: Tensor  # [step, 1]: the training step that each starts from

    def __init__(
        self,
        waypoints: int = 8,
        width: int = 256,
        heads: int = 8,
        feed_forward: int = 1024,
        layers: int = 4,
        draws: int = 4,
        sampling_steps: int = 10,
        temperature: float = 1.0,
        plans: int = 16,
    ) -> None:
        super().__init__()
        self.check_counts("waypoints", "width", "heads", "layers", "draws", "plans")
        self.draws = draws
        self.samples(plans, waypoints * 4, temperature)
        steps = torch.tensor(starting_steps(sampling_steps))
        self.register_buffer("steps", steps[:, None], persistent=False)
        denoiser = partial(TransformerDenoiser, width, heads, feed_forward, layers, cross=True)
        self.add_network(waypoints, width, denoiser)

    def loss(self, tokens: Tokens, target: Tensor, valid: Tensor) -> dict[str, Tensor]:
        target, valid = (x.repeat_interleave(self.draws, dim=0) for x in (target, valid))
        steps = torch.randint(TRAINING_STEPS, (len(target),), device=target.device)
        noise = torch.randn_like(target)
        noisy = target.lerp(noise, _noise_share(steps)[:, None, None])
        velocity = self.predict(noisy, steps, self.read(tokens), valid)
        return {"loss": masked_mean((velocity - (target - noise)) ** 2, valid)}

    def plan(self, tokens: Tokens, noise: Tensor) -> Tensor:
        pattern = "batch plan (waypoint value) -> (batch plan) waypoint value"
        plans, context = self.temperature * rearrange(noise, pattern, value=4), self.read(tokens)
        shares = _noise_share(self.steps)
        strides = shares - torch.cat([shares[1:], torch.zeros_like(shares[:1])])
        for step, stride in zip(self.steps, strides, strict=True):
            plans = plans + stride * self.predict(plans, step, context).float()
        return rearrange(plans, "(batch plan) ... -> batch plan ...", batch=len(noise))


def _noise_share(steps: Tensor) -> Tensor:
    return (steps + 1) / TRAINING_STEPS
