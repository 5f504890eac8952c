"""From noise to a sample, for a denoiser that was trained on the cosine schedule."""

from collections.abc import Callable
from typing import Literal

import torch
from diffusers.schedulers.scheduling_dpmsolver_multistep import DPMSolverMultistepScheduler
from torch import Tensor

from drivepolicy.base.errors import InputError

TRAINING_STEPS = 100

SamplerName = Literal["ddpm", "ddim", "dpm-solver"]

# DDIM and DDPM are DPM-Solver++ of the first order, without and with fresh noise. diffusers' own
# DDIM takes wrong strides unless their number divides 100, and its DDPM draws its own noise.
_SOLVERS = {
    "ddpm": ("sde-dpmsolver++", 1),
    "ddim": ("dpmsolver++", 1),
    "dpm-solver": ("dpmsolver++", 2),
}


class Sampler:
    def __init__(self, name: SamplerName, steps: int) -> None:
        if name not in _SOLVERS:
            raise InputError(f"sampler '{name}' is unknown; choose from {', '.join(_SOLVERS)}")
        if not 1 <= steps <= TRAINING_STEPS:
            raise InputError(f"sampling_steps is {steps}; choose from 1 to {TRAINING_STEPS}")
        algorithm, order = _SOLVERS[name]
        self.noises = steps if name == "ddpm" else 1  # the last step adds none
        solver = DPMSolverMultistepScheduler(
            TRAINING_STEPS,
            beta_schedule="squaredcos_cap_v2",
            prediction_type="sample",
            algorithm_type=algorithm,
            solver_order=order,
        )
        self.signal: Tensor = solver.alphas_cumprod  # the sample's share of the variance, by step
        # "Trailing" strides, which start from pure noise at the last training step.
        self.steps = [round(TRAINING_STEPS * left / steps) - 1 for left in range(steps, 0, -1)]
        solver.set_timesteps(timesteps=self.steps)

        # A step is linear in the sample, the last two guesses and the noise. Stepping through unit
        # vectors once gives its weights, and leaves no state and no work but the sum for planning.
        sample, noise, *guesses = torch.eye(4)
        self.weights = []
        for step in self.steps:
            result = solver.step(guesses[0], step, sample, variance_noise=noise).prev_sample
            self.weights.append([float(result @ unit) for unit in (sample, *guesses, noise)])
            guesses.reverse()

    def __call__(self, clean_of: Callable[[Tensor, int], Tensor], noise: Tensor) -> Tensor:
        """`noise` is [self.noises, ...]. `clean_of` guesses the clean sample at a training step."""
        sample = guess = noise[0]
        for i, (step, (keep, *weights)) in enumerate(zip(self.steps, self.weights, strict=True), 1):
            guess, before = clean_of(sample, step), guess
            sample = keep * sample
            for weight, term in zip(weights, (guess, before, noise[i % self.noises]), strict=True):
                sample = sample.add(term, alpha=weight) if weight else sample
        return sample
