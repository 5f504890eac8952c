"""A planner that is given less than it asks for: fewer cameras, or no command."""

from dataclasses import dataclass, replace
from typing import Any

from drivepolicy.base.errors import InputError
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import (
    AnyPlanner,
    Needs,
    Planner,
    PrivilegedPlanner,
    episodes_per_batch,
    needs_of,
)
from drivepolicy.world.trajectory import Trajectory


class Restricted:
    """It is the planner in all but its `needs`."""

    def __init__(self, planner: Planner, needs: Needs) -> None:
        self._planner, self.needs = planner, needs

    def reset(self, seed: int) -> None:
        self._planner.reset(seed)

    def plan(self, observation: Observation) -> Trajectory:
        return self._planner.plan(observation)

    @property
    def episodes_per_batch(self) -> int:
        """The forks are the planner's own, since a rollout reads `needs` from this object alone."""
        return episodes_per_batch(self._planner)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._planner, name)


@dataclass(frozen=True)
class Restriction:
    cameras: tuple[str, ...] = ()  # if any are given, it gets only these
    no_command: bool = False

    @property
    def words(self) -> list[str]:
        """For the planner's name in results."""
        cameras = [f"cameras={'+'.join(self.cameras)}"] if self.cameras else []
        return [*cameras, "command=none"] if self.no_command else cameras

    def apply(self, planner: AnyPlanner) -> AnyPlanner:
        """A planner that is blind or privileged stays so."""
        needs = needs_of(planner)
        if self.cameras and needs.cameras != ():
            if not getattr(planner, "uses_calibration", True) and self.cameras != needs.cameras:
                raise InputError(
                    "this policy uses no calibration, and needs exactly the cameras "
                    f"{', '.join(needs.cameras or ())}; leave out `cameras`"
                )
            needs = _with_only(needs, tuple(dict.fromkeys(self.cameras)))
        if self.no_command and "route" in needs.extras:
            raise InputError(
                "this planner's route input would still tell each turn; leave out `command`"
            )
        needs = replace(needs, command="none") if self.no_command else needs
        if isinstance(planner, PrivilegedPlanner) or needs == needs_of(planner):
            return planner
        return Restricted(planner, needs)


def _with_only(needs: Needs, cameras: tuple[str, ...]) -> Needs:
    own = dict(zip(needs.cameras or (), needs.own_rig, strict=False))
    own_rig = tuple(own[name] for name in cameras) if own.keys() >= set(cameras) else ()
    return replace(needs, cameras=cameras, own_rig=own_rig, any_rig=False)
