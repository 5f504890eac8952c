"""A planner that follows its lane perfectly and ignores all traffic, lights, signs and scenery.

It shows how much of the suite can be passed without reacting to anything:

    drivepolicy drive tools.lane_follower:LaneFollower
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from drivepolicy.sim.expert.planner import Expert
from drivepolicy.world.boxes import Boxes
from drivepolicy.world.roadmap import RoadMap, Sign, Signal
from drivepolicy.world.scene import WorldState
from drivepolicy.world.trajectory import Trajectory


class LaneFollower(Expert):
    def plan_from_state(self, state: WorldState) -> Trajectory:
        green = np.full_like(state.signals, Signal.GREEN)
        bare = state.road_map and _without_signs_and_scenery(state.road_map)
        blind = replace(state, boxes=Boxes.none(), signals=green, road_map=bare)
        return super().plan_from_state(blind)


@lru_cache(1)
def _without_signs_and_scenery(road_map: RoadMap) -> RoadMap:
    lanes = tuple(replace(lane, sign=Sign.NONE) for lane in road_map.lanes)
    return replace(road_map, lanes=lanes, scenery=np.empty((0, 8)))
