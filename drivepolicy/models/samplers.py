"""From noise to a sample, for a denoiser that was trained on the cosine schedule."""

import copy
from collections.abc import Callable
from typing import Literal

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
        self.solver = DPMSolverMultistepScheduler(
            TRAINING_STEPS,
            beta_schedule="squaredcos_cap_v2",
            prediction_type="sample",
            algorithm_type=algorithm,
            solver_order=order,
        )
        # "Trailing" strides, which start from pure noise at the last training step.
        self.steps = [round(TRAINING_STEPS * left / steps) - 1 for left in range(steps, 0, -1)]
        self.solver.set_timesteps(timesteps=self.steps)
        self.solver.set_begin_index(0)

    def __call__(self, clean_of: Callable[[Tensor, int], Tensor], noise: Tensor) -> Tensor:
        """`noise` is [self.noises, ...]. `clean_of` guesses the clean sample at a training step."""
        solver = copy.copy(self.solver)  # it counts steps, and a network must keep no state
        solver.model_outputs = list(solver.model_outputs)
        sample = noise[0]
        for i, step in enumerate(self.steps, 1):
            fresh = noise[i % self.noises]
            clean = clean_of(sample, step)
            sample = solver.step(clean, step, sample, variance_noise=fresh).prev_sample
        return sample
