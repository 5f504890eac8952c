"""What the expert would have done in another driver's place."""

from collections.abc import Sequence

import numpy as np

from drivepolicy.control.bicycle import STEP
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.world.scene import WorldState

_PATIENCE = round(4.0 / STEP)  # steps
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
    """Whether the car has long stood where it should drive on. More of that would teach nothing."""
    recent = states[-_PATIENCE:]
    if len(recent) < _PATIENCE or any(state.speed > _STANDING for state in recent):
        return False
    return bool((relabel([recent[0], recent[-1]])[:, -1, 0] > _GOING).all())
