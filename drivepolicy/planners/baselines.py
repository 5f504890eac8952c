"""Planners that look at nothing, and the log itself."""

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.poses import to_local
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import BLIND, PrivilegedPlanner
from drivepolicy.world.scene import Moment
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory


class ConstantVelocity:
    needs = BLIND

    def reset(self, seed: int) -> None: ...

    def plan(self, observation: Observation) -> Trajectory:
        return Trajectory(WAYPOINT_TIMES, np.outer(WAYPOINT_TIMES, [observation.speed, 0.0, 0.0]))


class StandStill:
    needs = BLIND

    def reset(self, seed: int) -> None: ...

    def plan(self, observation: Observation) -> Trajectory:
        return Trajectory(WAYPOINT_TIMES, np.zeros((len(WAYPOINT_TIMES), 3)))


class LogReplay(PrivilegedPlanner):
    """What the recorded driver did, from time zero on, so that a car off the log is led back."""

    def plan_knowing(self, moment: Moment) -> Trajectory:
        if moment.log is None:
            raise InputError("the planner 'log' replays recorded drives; name them with --data")
        times = np.linspace(0.0, WAYPOINT_TIMES[-1], 41)
        return Trajectory(times, to_local(moment.log.poses_at(moment.time + times), moment.pose))
