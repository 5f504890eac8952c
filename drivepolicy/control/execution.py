"""When to ask for a plan, and which plans to follow."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drivepolicy.base.choices import Mode, check_choice
from drivepolicy.base.errors import InputError
from drivepolicy.control.bicycle import STEP, CarState
from drivepolicy.control.reference import Reference
from drivepolicy.geometry.poses import direction
from drivepolicy.world.trajectory import Trajectory

ENSEMBLE_DECAY = 0.01
_TICK = 1e-6  # s: absorbs rounding in sums of steps


@dataclass(frozen=True)
class Execution:
    mode: Mode = "receding"
    period: float = 0.5  # s between plans; `chunk` waits for each plan's end instead
    latency: float = 0.0  # s from an observation until its plan can be followed

    def __post_init__(self) -> None:
        check_choice("execution", self.mode, Mode)
        steps = self.period / STEP
        if not (1 - _TICK <= steps < math.inf and abs(steps - round(steps)) < _TICK):
            raise InputError(f"`replan` is {self.period}; choose a multiple of {STEP} seconds")
        if not 0 <= self.latency < math.inf:
            raise InputError(f"`latency` is {self.latency}; choose zero or more seconds")

    def check_covered_by(self, horizon: float, planner: str) -> None:
        """Refuse plans of `horizon` seconds if each would run out before the next arrives."""
        period = STEP if self.mode == "chunk" else self.period
        if horizon < period + self.latency - _TICK:
            raise InputError(
                f"{planner} plans {horizon:g} s ahead, but a plan has to last {period:g} s after "
                f"a latency of {self.latency:g} s; lower `replan` or `latency`, or train with more "
                "waypoints or a wider spacing"
            )


class PlanQueue:
    """The plans of one episode: those under way, and those that the car may follow."""

    def __init__(self, execution: Execution, car: CarState) -> None:
        self.execution = execution
        self._next_request = 0.0
        self._under_way: deque[Reference] = deque()
        # Until the first plan arrives, the car rolls on as it is.
        wait = execution.latency + _TICK / 2
        rolling = Trajectory(np.array([wait]), np.array([[car.speed * wait, 0.0, 0.0]]))
        self._current: Reference | None = Reference.of(rolling, 0.0, car.pose)
        self._arrived = [self._current]

    def wants_plan(self, time: float) -> bool:
        return time >= self._next_request - _TICK

    def submit(self, plan: Reference) -> None:
        self._under_way.append(plan)
        if self.execution.mode == "chunk":
            # Early enough for the next chunk to arrive in the step where this one runs out.
            self._next_request = plan.times[-1] - self.execution.latency - STEP + 2 * _TICK
        else:
            self._next_request = plan.times[0] + self.execution.period

    def clear(self) -> None:
        self._under_way.clear()
        self._next_request, self._arrived, self._current = 0.0, [], None

    def reference(self, time: float) -> Reference | None:
        """What to follow now; None if no plan that has arrived covers `time`."""
        plans = list(self._arrived)
        while (
            self._under_way and self._under_way[0].times[0] + self.execution.latency < time + _TICK
        ):
            plans.append(self._under_way.popleft())
        if self.execution.mode != "ensemble":
            plans = plans[-1:]
        plans = [plan for plan in plans if plan.times[-1] > time + _TICK]
        if plans != self._arrived:
            self._arrived = plans
            self._current = blend(plans, time) if len(plans) > 1 else next(iter(plans), None)
        return self._current


def blend(plans: Sequence[Reference], start: float) -> Reference:
    """ACT's temporal ensembling, of plans given oldest first, in the world and at equal times."""
    ends = np.array([plan.times[-1] for plan in plans])
    times = np.append(np.arange(start, ends.max() - _TICK, STEP), ends.max())
    covers = times <= ends[:, None] + _TICK  # [plan, time]
    weights = (covers * np.exp(-ENSEMBLE_DECAY * (np.cumsum(covers, axis=0) - 1)))[..., None]
    poses = np.array([plan.poses_at(times) for plan in plans])
    vectors = np.concatenate([poses[..., :2], direction(poses[..., 2])], axis=-1)
    x, y, cos, sin = ((weights * vectors).sum(axis=0) / weights.sum(axis=0)).T
    return Reference(times, np.column_stack([x, y, np.arctan2(sin, cos)]), plans[-1].scale)
