"""Planners that look at nothing, and the log itself."""

from collections.abc import Callable

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.poses import direction, to_local
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import Needs, Planner, PrivilegedPlanner
from drivepolicy.world.scene import WorldState
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory

_FINE_TIMES = np.linspace(0.0, WAYPOINT_TIMES[-1], 41)


class StandStill:
    needs = Needs(cameras=(), ego_state=False, command="none")

    def reset(self, seed: int) -> None: ...

    def plan(self, observation: Observation) -> Trajectory:
        return Trajectory(WAYPOINT_TIMES, np.zeros((len(WAYPOINT_TIMES), 3)))


class ConstantVelocity:
    needs = Needs(cameras=(), command="none")

    def reset(self, seed: int) -> None: ...

    def plan(self, observation: Observation) -> Trajectory:
        return Trajectory(WAYPOINT_TIMES, np.outer(WAYPOINT_TIMES, [observation.speed, 0.0, 0.0]))


class ConstantTurn(ConstantVelocity):
    """Constant turn rate and acceleration (CTRA). A car that brakes to a stop stays there."""

    def plan(self, observation: Observation) -> Trajectory:
        speed, acceleration = observation.speed, observation.acceleration
        times = _FINE_TIMES.clip(max=-speed / acceleration) if acceleration < 0 else _FINE_TIMES
        middles = (times[1:] + times[:-1]) / 2
        lengths = (speed + acceleration * middles) * np.diff(times)
        points = np.cumsum(lengths[:, None] * direction(observation.yaw_rate * middles), axis=0)
        yaws = observation.yaw_rate * times[1:]
        return Trajectory(_FINE_TIMES[1:], np.column_stack([points, yaws]))


class LogReplay(PrivilegedPlanner):
    """What the recorded driver did, from time zero on, so that a car off the log is led back."""

    def plan_from_state(self, state: WorldState) -> Trajectory:
        if state.log is None:
            raise InputError("the planner 'log' replays recorded drives; name them with `data`")
        poses = state.log.poses_at(state.time + _FINE_TIMES)
        return Trajectory(_FINE_TIMES, to_local(poses, state.pose))


BASELINES: dict[str, Callable[[], Planner]] = {
    "constant-turn": ConstantTurn,
    "constant-velocity": ConstantVelocity,
    "stand-still": StandStill,
}
