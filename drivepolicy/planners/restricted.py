"""A planner that is given less than it asks for: `--cameras` and `--command none`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from drivepolicy.base.errors import InputError
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import AnyPlanner, Needs, Planner, PrivilegedPlanner, needs_of
from drivepolicy.world.trajectory import Trajectory


class Restricted:
    """It is the planner in all but its `needs`."""

    def __init__(self, planner: Planner, needs: Needs) -> None:
        self._planner, self.needs = planner, needs

    def reset(self, seed: int) -> None:
        self._planner.reset(seed)

    def plan(self, observation: Observation) -> Trajectory:
        return self._planner.plan(observation)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._planner, name)


def restrict(planner: AnyPlanner, cameras: Sequence[str] | None, no_command: bool) -> AnyPlanner:
    """A planner that is blind or privileged stays so."""
    needs = needs_of(planner)
    if cameras and needs.cameras != ():
        if not getattr(planner, "uses_calibration", True) and tuple(cameras) != needs.cameras:
            raise InputError(
                "this policy uses no calibration, and needs exactly the cameras "
                f"{', '.join(needs.cameras or ())}; leave out --cameras"
            )
        needs = needs.only(tuple(dict.fromkeys(cameras)))
    needs = replace(needs, command="none") if no_command else needs
    if isinstance(planner, PrivilegedPlanner) or needs == needs_of(planner):
        return planner
    return Restricted(planner, needs)
