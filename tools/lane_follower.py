"""A planner that follows its lane perfectly and ignores all traffic and lights.

It shows how much of the suite can be passed without reacting to anything:

    drivepolicy drive tools.lane_follower:LaneFollower
"""

from dataclasses import replace

import numpy as np

from drivepolicy.sim.expert.planner import Expert
from drivepolicy.world.boxes import Boxes
from drivepolicy.world.roadmap import Signal
from drivepolicy.world.scene import Moment
from drivepolicy.world.trajectory import Trajectory


class LaneFollower(Expert):
    def plan_knowing(self, moment: Moment) -> Trajectory:
        green = np.full_like(moment.signals, Signal.GREEN)
        return super().plan_knowing(replace(moment, boxes=Boxes.none(), signals=green))
