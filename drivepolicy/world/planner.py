"""The contract between planners and everything that runs them."""

from dataclasses import dataclass
from typing import Protocol

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.cameras import Rig, Size
from drivepolicy.world.observation import ImageKind, Observation
from drivepolicy.world.scene import Moment
from drivepolicy.world.trajectory import Trajectory


class Planner(Protocol):
    """May also have the attributes `needs`, a `Needs`, and `trained_on`, a `TrainedOn`."""

    def reset(self, seed: int) -> None:
        """Forget everything. Called before each episode, and before each open-loop sample."""

    def plan(self, observation: Observation) -> Trajectory: ...


class PrivilegedPlanner:
    """Is given the world itself in place of an observation. Results say so."""

    def reset(self, seed: int) -> None:
        """Forget everything."""

    def plan_knowing(self, moment: Moment) -> Trajectory:
        raise NotImplementedError


AnyPlanner = Planner | PrivilegedPlanner


@dataclass(frozen=True)
class Needs:
    """The images that a planner wants. Nothing else is rendered or decoded."""

    cameras: tuple[str, ...] | None = None  # None for all, () for none
    image_size: Size = (128, 352)

    def rig(self, full: Rig) -> Rig:
        chosen = full if self.cameras is None else full.select(self.cameras)
        return chosen.fitted(self.image_size)


BLIND = Needs(cameras=())


@dataclass(frozen=True)
class TrainedOn:
    """Lets results warn of other images or speeds, and of scenes that a policy has seen."""

    images: ImageKind
    scenes: tuple[str, ...]
    top_speed: float  # m/s


def needs_of(planner: AnyPlanner) -> Needs:
    return BLIND if isinstance(planner, PrivilegedPlanner) else getattr(planner, "needs", Needs())


def checked(plan: object) -> Trajectory:
    """A checked copy of what a planner returned, which it may have changed or yet change."""
    if not isinstance(plan, Trajectory):
        raise InputError(f"a planner must return a Trajectory, not {type(plan).__name__}")
    return Trajectory(plan.times, plan.poses)
