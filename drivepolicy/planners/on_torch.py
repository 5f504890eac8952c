"""A policy file, run by PyTorch."""

from typing import Literal

import numpy as np
import torch

from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.models.part import Inputs
from drivepolicy.models.policy import Policy, inputs_of
from drivepolicy.models.step import PlanningStep
from drivepolicy.planners.learned import Feed, LearnedPlanner, Outputs
from drivepolicy.world.observation import Observation
from drivepolicy.world.route import Command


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
        super().__init__(
            policy.needs,
            policy.trained_on,
            policy.times,
            policy.encoder.uses_calibration,
            policy.head.noise_shape,
            self.step.black.cpu().numpy(),
        )
        if compile:
            self._compile()

    @torch.inference_mode()
    def run(self, feed: Feed) -> Outputs:
        tensors = {name: torch.from_numpy(x).to(self.device) for name, x in feed.items()}
        with torch.autocast(self.device.type, torch.bfloat16, self.halved):
            return Outputs(*(x.cpu().numpy() for x in self.step(**tensors)))

    @torch.inference_mode()
    def features(self, feed: Feed) -> np.ndarray:
        images = torch.from_numpy(feed["images"]).to(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, self.halved):
            return self.step.features(images).cpu().numpy()

    @torch.inference_mode()
    def masks(self, observation: Observation) -> np.ndarray:
        """Chances [mask, row, column] on the encoder's `mask_grid`."""
        inputs = (x[None].to(self.device) for x in inputs_of(observation, self.needs.frames))
        encoder = self.policy.encoder
        return encoder.masks(encoder(Inputs(*inputs)))[0].sigmoid().cpu().numpy()

    def _compile(self) -> None:
        """At once, or a missing compiler would be scored as bad driving."""
        rig = self.needs.own()
        black = np.zeros((len(rig.names), 3, *self.needs.image_size), np.uint8)
        self.step.compile()
        try:
            self.run(self.feed(Observation(0.0, 0.0, Command.STRAIGHT, rig, black)))
        except RuntimeError as error:
            cause = summary_of(error).splitlines()[0]
            raise InputError(f"torch.compile fails ({cause}); leave out --compile") from error
