"""Keeps a planner's faults from spoiling anything but its own plan."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.base.limits import PLAN_METRES, PLAN_SECONDS, PLANNING_SECONDS, WAYPOINTS
from drivepolicy.base.time_limit import OutOfTime, time_limit
from drivepolicy.world.trajectory import Trajectory

_SHORTEST_STEP = 1e-6  # s


class PlannerError(InputError):
    """The planner raised, exited, hung or returned no sound plan."""


class PlannerHangError(PlannerError):
    """It did not return in time."""


@contextmanager
def guarded(plans: int = 1) -> Iterator[None]:
    """Around calls to a planner. A lack of memory is the machine's fault, and ends the run."""
    try:
        with time_limit(plans * PLANNING_SECONDS):
            yield
    except OutOfTime:
        raise PlannerHangError(f"it did not return within {PLANNING_SECONDS:g} s") from None
    except (Exception, SystemExit) as error:
        if _is_out_of_memory(error):
            raise InputError(
                f"planning ran out of memory ({summary_of(error)[:200]}); use fewer `workers`, or "
                "a smaller batch in training"
            ) from error
        raise PlannerError(summary_of(error)) from error


def _is_out_of_memory(error: BaseException) -> bool:
    """PyTorch and ONNX Runtime tell of it only in their messages."""
    phrases = ("out of memory", "can't allocate memory", "failed to allocate memory")
    return isinstance(error, MemoryError) or any(x in str(error).lower() for x in phrases)


def checked(plan: object) -> Trajectory:
    """A checked copy of what a planner returned, which it may have changed or yet change."""
    if not isinstance(plan, Trajectory):
        raise InputError(f"a planner must return a Trajectory, not {type(plan).__name__}")
    plan = Trajectory(plan.times, plan.poses)
    if len(plan.times) > WAYPOINTS or plan.times[-1] > PLAN_SECONDS:
        raise InputError(
            f"a plan has {len(plan.times)} waypoints over {plan.times[-1]:g} s, and the limits are "
            f"{WAYPOINTS} and {PLAN_SECONDS:g} s"
        )
    if np.abs(plan.poses).max() > PLAN_METRES or np.diff(plan.anchored()[0]).min() < _SHORTEST_STEP:
        raise InputError(
            f"a plan must stay within {PLAN_METRES:g} m, with its times a microsecond or more apart"
        )
    return plan
