"""A trained policy as a planner."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.cameras import Rig
from drivepolicy.geometry.poses import to_local, wrap_angle
from drivepolicy.models.modes import choose
from drivepolicy.models.part import Inputs
from drivepolicy.models.policy import Policy, draw_noise, inputs_of
from drivepolicy.world.observation import Observation
from drivepolicy.world.trajectory import Trajectory

_PATH_STEP = 0.25  # s
_SAME_VIEW = np.radians(5.0)  # nuScenes' own cars differ by less


class LearnedPlanner:
    def __init__(self, policy: Policy, device: str = "cpu") -> None:
        try:
            self.policy, self.device = policy.to(device).eval(), device
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"--device {device} cannot be used ({error}); try cpu") from error
        self.needs, self.trained_on = policy.needs, policy.trained_on
        self.horizon = float(policy.times[-1])
        self.reset(0)

    def reset(self, seed: int) -> None:
        # Held until the next reset: fresh noise for each plan would flip between left and right.
        self.noise = draw_noise(seed, self.policy.head.noise_shape)[None].to(self.device)
        self._before: tuple[float, Trajectory] | None = None
        self._sampled = torch.empty(0)

    def plan(self, observation: Observation) -> Trajectory:
        return plan_together([self], [observation])[0]

    @property
    def candidates(self) -> list[Trajectory]:
        """All that the latest plan was chosen from."""
        return [Trajectory(self.policy.times, plan) for plan in self._sampled.numpy()]

    def decide(self, plans: Tensor, now: float) -> Trajectory:
        """Choose one of [plan, waypoint, 3], and commit to it."""
        chosen = choose(plans[None], self._committed(now))[0] if len(plans) > 1 else plans[0]
        self._sampled = plans
        self._before = now, Trajectory(self.policy.times, chosen.numpy())
        return self._before[1]

    @torch.inference_mode()
    def masks(self, observation: Observation) -> np.ndarray:
        """Chances [mask, row, column] on the encoder's `mask_grid`."""
        encoder = self.policy.encoder
        return encoder.masks(encoder(self.inputs([observation])))[0].sigmoid().cpu().numpy()

    def _committed(self, now: float) -> Tensor | None:
        """The rest of the last plan, as seen from where that plan has taken the car by now."""
        if self._before is None:
            return None
        then, plan = self._before
        rest = plan.at(np.arange(now - then, self.horizon + 1e-6, _PATH_STEP))
        return torch.from_numpy(to_local(rest, rest[0])).float()[None] if len(rest) else None

    def inputs(self, observations: Sequence[Observation]) -> Inputs:
        if not self.policy.encoder.uses_calibration and self.trained_on is not None:
            for observation in observations:
                _check_same_views(observation.rig, self.trained_on.views)
        samples = [inputs_of(observation, self.needs.frames) for observation in observations]
        return Inputs(*(torch.stack(x).to(self.device) for x in zip(*samples, strict=True)))


def plan_together(
    planners: Sequence[LearnedPlanner], observations: Sequence[Observation]
) -> list[Trajectory]:
    """For planners of one policy, each in its own episode. A batch costs little more than one."""
    each = zip(planners, _sample(planners, observations), observations, strict=True)
    return [planner.decide(plans, observation.time) for planner, plans, observation in each]


@torch.inference_mode()
def _sample(planners: Sequence[LearnedPlanner], observations: Sequence[Observation]) -> Tensor:
    noise = torch.cat([planner.noise for planner in planners])
    return planners[0].policy(planners[0].inputs(observations), noise).cpu()


def _check_same_views(rig: Rig, trained: tuple[tuple[float, ...], ...]) -> None:
    for name, view, expected in zip(rig.names, rig.views(), trained, strict=False):
        if np.abs(wrap_angle(view - expected)).max() > _SAME_VIEW:
            now, then = (
                np.degrees(angles).round().astype(int).tolist() for angles in (view, expected)
            )
            raise InputError(
                f"the yaw, pitch and field of view of {name} are {now} degrees, but this policy "
                f"uses no calibration and was trained on {then}; train it on this rig"
            )
