"""A policy file, run by PyTorch."""

from typing import Literal

import numpy as np
import torch

from drivepolicy.base.errors import InputError
from drivepolicy.models.part import Inputs
from drivepolicy.models.policy import Policy, inputs_of
from drivepolicy.models.step import PlanningStep
from drivepolicy.planners.learned import Feed, LearnedPlanner, Outputs
from drivepolicy.world.observation import Observation


class TorchPlanner(LearnedPlanner):
    def __init__(
        self,
        policy: Policy,
        device: str = "cpu",
        precision: Literal["fp32", "bf16"] = "fp32",
        compile: bool = False,
    ) -> None:
        if precision not in ("fp32", "bf16"):
            raise InputError(f"precision is {precision!r}; choose fp32 or bf16")
        try:
            self.policy, self.device = policy.to(device), torch.device(device)
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"--device {device} cannot be used ({error}); try cpu") from error
        self.step, self.halved = PlanningStep(policy), precision == "bf16"
        if compile:
            self.step.compile()
        no_past = np.zeros_like(self.step.black.cpu().numpy()).repeat(policy.needs.frames - 1, 1)
        super().__init__(
            policy.needs,
            policy.trained_on,
            policy.times,
            policy.encoder.uses_calibration,
            policy.head.noise_shape,
            no_past,
        )

    @torch.inference_mode()
    def run(self, feed: Feed) -> Outputs:
        tensors = {name: torch.from_numpy(x).to(self.device) for name, x in feed.items()}
        with torch.autocast(self.device.type, torch.bfloat16, self.halved):
            return Outputs(*(x.cpu().numpy() for x in self.step(**tensors)))

    @torch.inference_mode()
    def masks(self, observation: Observation) -> np.ndarray:
        """Chances [mask, row, column] on the encoder's `mask_grid`."""
        inputs = (x[None].to(self.device) for x in inputs_of(observation, self.needs.frames))
        encoder = self.policy.encoder
        return encoder.masks(encoder(Inputs(*inputs)))[0].sigmoid().cpu().numpy()
