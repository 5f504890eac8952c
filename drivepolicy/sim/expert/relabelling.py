"""What the expert would have done in another driver's place."""

from collections.abc import Sequence

import numpy as np

from drivepolicy.control.bicycle import STEP
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.world.scene import WorldState

_PATIENCE = round(4.0 / STEP)  # steps
_LONGEST_WAIT = round(25.0 / STEP)  # steps: more than any red light takes
_STANDING, _GOING = 0.2, 2.0  # m/s; m in a whole plan


def relabel(states: Sequence[WorldState]) -> np.ndarray:
    """Poses [moment, waypoint, 3].

    Where an obstacle leaves a choice, the expert takes the side to which this driver leant. A
    label for the other side would pull a learner back to the middle, where the obstacle is.
    """
    offsets = [now.route.path.project(now.pose, now.station, reach=5.0)[1] for now in states]
    expert = Expert(favourite_side=1 if max(offsets, key=abs) > 0 else -1)
    return np.array([expert.plan_from_state(state).poses for state in states])


def is_stuck(states: Sequence[WorldState]) -> bool:
    """Whether the car has stood where it should drive on, or where nobody could, such as too near
    an obstacle to pass it. More of that would teach it to stall.
    """
    if not _has_stood(states, _PATIENCE):
        return False
    if _has_stood(states, _LONGEST_WAIT):
        return True
    return bool((relabel([states[-_PATIENCE], states[-1]])[:, -1, 0] > _GOING).all())


def _has_stood(states: Sequence[WorldState], steps: int) -> bool:
    return len(states) >= steps and all(x.speed <= _STANDING for x in reversed(states[-steps:]))
