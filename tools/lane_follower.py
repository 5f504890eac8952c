"""A planner that follows its lane perfectly and ignores all traffic and lights.

It shows how much of the suite can be passed without reacting to anything:

    drivepolicy drive tools.lane_follower:LaneFollower
"""

from dataclasses import replace

import numpy as np

from drivepolicy.sim.expert.planner import Expert
from drivepolicy.world.boxes import Boxes
from drivepolicy.world.roadmap import Signal
from drivepolicy.world.scene import WorldState
from drivepolicy.world.trajectory import Trajectory


class LaneFollower(Expert):
    def plan_from_state(self, state: WorldState) -> Trajectory:
        green = np.full_like(state.signals, Signal.GREEN)
        return super().plan_from_state(replace(state, boxes=Boxes.none(), signals=green))
