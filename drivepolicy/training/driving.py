"""The policy in training drives generated episodes: to be validated, or to be corrected."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from drivepolicy.base.errors import InputError, NotFiniteError
from drivepolicy.control.execution import Execution
from drivepolicy.evaluation.closed_loop import check_drivable
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.render.sources import ImageSource
from drivepolicy.sim.rollout import Episode, roll_out
from drivepolicy.sim.suite import Generated
from drivepolicy.training.module import PolicyModule
from drivepolicy.training.processes import take_from_first
from drivepolicy.world.scene import WorldState


def check_can_drive(
    module: PolicyModule, cases: Sequence[Generated], execution: Execution, setting: str
) -> None:
    """Refuses now what would otherwise fail hours later. `setting` counts the episodes."""
    if module.policy.scale < 1:
        raise InputError(
            f"generated roads are full size, and this policy is for a model car; set `{setting}=0`"
        )
    check_drivable(module.planner(), "this policy", cases, None, execution)


def current_planner(module: PolicyModule, device: str | None = None) -> TorchPlanner:
    """With the batch statistics that would be saved, which are the first process's."""
    planner = module.planner(str(module.device))
    take_from_first(planner.policy.state_dict().values())
    return planner if device is None else TorchPlanner(planner.policy, device)


def drive_batch(
    planner: TorchPlanner,
    cases: Sequence[Generated],
    images: ImageSource,
    execution: Execution,
    give_up: Callable[[Sequence[WorldState]], bool] | None = None,
) -> list[Episode]:
    """In the vehicle that the policy is trained for."""
    assert planner.trained_on is not None
    vehicle = planner.trained_on.vehicles[0]
    starts = [(replace(case, vehicle=vehicle).scenario(), case.seed) for case in cases]
    episodes = roll_out(
        planner, starts, images, execution, give_up, planner.policy.scorer is not None
    )
    for case, episode in zip(cases, episodes, strict=True):
        # Early in training a plan may overflow. Any other fault would recur at every step.
        if episode.error and not isinstance(episode.error.__cause__, NotFiniteError):
            raise InputError(f"the policy cannot drive {case.name}: {episode.error}")
    return episodes
