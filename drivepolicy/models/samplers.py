"""From noise to a sample, for a denoiser that was trained on the cosine schedule."""

from collections.abc import Callable, Sequence

import torch
from diffusers.schedulers.scheduling_dpmsolver_multistep import DPMSolverMultistepScheduler
from torch import Tensor, nn
from torch._higher_order_ops import scan

from drivepolicy.base.choices import SamplerName
from drivepolicy.base.errors import InputError

TRAINING_STEPS = 100

# DDIM and DDPM are DPM-Solver++ of the first order, without and with fresh noise. diffusers' own
# DDIM takes wrong strides unless their number divides 100, and its DDPM draws its own noise.
_SOLVERS = {
    "ddpm": ("sde-dpmsolver++", 1),
    "ddim": ("dpmsolver++", 1),
    "dpm-solver": ("dpmsolver++", 2),
}


def starting_steps(steps: int) -> list[int]:
    """Those of "trailing" strides, which start from pure noise at the last training step."""
    if not 1 <= steps <= TRAINING_STEPS:
        raise InputError(f"sampling_steps is {steps}; choose from 1 to {TRAINING_STEPS}")
    return [round(TRAINING_STEPS * left / steps) - 1 for left in range(steps, 0, -1)]


class DiffusionSampler(nn.Module):
    signal: Tensor  # [training step]: the sample's share of the variance
    steps: Tensor  # [step, 1]: the training step that each starts from
    weights: Tensor  # [step, 4]

    def __init__(self, name: SamplerName, steps: int) -> None:
        super().__init__()
        if name not in _SOLVERS:
            raise InputError(f"sampler '{name}' is unknown; choose from {', '.join(_SOLVERS)}")
        starts, (algorithm, order) = starting_steps(steps), _SOLVERS[name]
        self.noises = steps if name == "ddpm" else 1  # the last step adds none
        solver = DPMSolverMultistepScheduler(
            TRAINING_STEPS,
            beta_schedule="squaredcos_cap_v2",
            prediction_type="sample",
            algorithm_type=algorithm,
            solver_order=order,
        )
        solver.set_timesteps(timesteps=starts)

        # A step is linear in the sample, the last two guesses and the noise. Stepping through unit
        # vectors once gives its weights, and leaves no state and no work but the sum for planning.
        sample, noise, *guesses = torch.eye(4)
        weights = []
        for step in starts:
            result = solver.step(guesses[0], step, sample, variance_noise=noise).prev_sample
            weights.append(torch.stack([sample, *guesses, noise]) @ result)
            guesses.reverse()
        self.register_buffer("signal", solver.alphas_cumprod, persistent=False)
        self.register_buffer("steps", torch.tensor(starts)[:, None], persistent=False)
        self.register_buffer("weights", torch.stack(weights), persistent=False)

    def forward(self, clean_of: Callable[[Tensor, Tensor], Tensor], noise: Tensor) -> Tensor:
        """`noise` is [self.noises, ...]. `clean_of` guesses the clean sample at a training step."""

        def advance(state: list[Tensor], row: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
            (sample, before), (step, weights, fresh) = state, row
            guess = clean_of(sample, step)
            sample = (torch.stack([sample, guess, before, fresh], dim=-1) * weights).sum(-1)
            return [sample, guess], step.clone()  # `scan` wants something to collect

        first = noise[0].clone(memory_format=torch.contiguous_format)
        state = [first, torch.zeros_like(first)]
        rows = self.steps, self.weights, noise.roll(-1, 0).expand(len(self.steps), *first.shape)
        # An export gets one loop, because 100 copies of a U-Net take many minutes to trace.
        # In torch 2.9, compiling counts as exporting too.
        if torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling():
            with torch._dynamo.config.patch(assume_static_by_default=True):
                return scan(advance, state, rows)[0][0]
        for row in zip(*rows, strict=True):
            state, _ = advance(state, row)
        return state[0]
