"""A trained policy as a planner."""

import torch

from drivepolicy.base.errors import InputError
from drivepolicy.models.part import Inputs
from drivepolicy.models.policy import Policy, inputs_of, starting_noise
from drivepolicy.world.observation import Observation
from drivepolicy.world.trajectory import Trajectory


class LearnedPlanner:
    def __init__(self, policy: Policy, device: str = "cpu") -> None:
        try:
            self.policy, self.device = policy.to(device).eval(), device
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"--device {device} cannot be used ({error}); try cpu") from error
        self.needs, self.trained_on = policy.needs, policy.trained_on
        self.reset(0)

    def reset(self, seed: int) -> None:
        # Held until the next reset: fresh noise for each plan would flip between left and right.
        self.noise = starting_noise(seed, self.policy.head.waypoints)[None].to(self.device)

    @torch.inference_mode()
    def plan(self, observation: Observation) -> Trajectory:
        inputs = Inputs(*(field[None].to(self.device) for field in inputs_of(observation)))
        return Trajectory(self.policy.times, self.policy(inputs, self.noise)[0].cpu().numpy())
