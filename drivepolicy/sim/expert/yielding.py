"""Whether the expert may enter the next junction. It cannot know where others will turn."""

import math
from functools import lru_cache

import numpy as np

from drivepolicy.geometry.polyline import Polyline
from drivepolicy.geometry.poses import wrap_angle
from drivepolicy.sim.expert.sight import RANGE, Seen
from drivepolicy.sim.traffic.gates import YIELD_BRAKING
from drivepolicy.sim.traffic.priority import CLEARANCE, conflicts_of, gives_way
from drivepolicy.world.roadmap import RoadMap, Signal
from drivepolicy.world.route import route_along
from drivepolicy.world.scene import WorldState

_LINE_GAP = 1.2  # m
_AMBER_BRAKING = 3.0  # m/s²: with more needed, it drives on
_LAST_BRAKING = 6.5  # m/s²: with more needed, stopping would only block the junction
_TURNING = 0.25  # rad: until then, one who must give way to turn is taken to go straight
_COURTESY = 1.0  # s


def stop_station(state: WorldState, seen: Seen) -> float:
    """Where the front of the car must stop; inf if nowhere."""
    if (road_map := state.road_map) is None:
        return math.inf
    for start, _, lane, light in state.route.junctions(road_map):
        distance = start - state.station - state.vehicle.axle_to_front
        if not 0 < distance < RANGE - 20.0:
            continue
        needed = state.speed**2 / (2 * distance)
        signal = Signal.GREEN if light < 0 else state.signals[light]
        if signal == Signal.RED or (signal == Signal.AMBER and needed < _AMBER_BRAKING):
            return start - _LINE_GAP
        if needed < _LAST_BRAKING and _must_yield(state, road_map, seen, lane, distance):
            return start - _LINE_GAP
    return math.inf


def _must_yield(
    state: WorldState, road_map: RoadMap, seen: Seen, lane: int, distance: float
) -> bool:
    vehicles = ~seen.on_foot & ~seen.parked
    boxes, speeds = seen.rectangles[vehicles], seen.speeds[vehicles]
    if not len(boxes):
        return False
    # The time to reach the line, pulling away from a standstill or else as fast as now.
    time = min(math.sqrt(distance / 0.7), distance / max(0.7 * state.speed, 0.1)) + _COURTESY
    for rival, path, line, clear, light in _rivals(road_map, lane):
        stations, offsets = path.project_all(boxes)
        aligned = np.abs(wrap_angle(path.heading_at(stations) - boxes[:, 2])) < 0.5
        on_it = aligned & (np.abs(offsets) < 1.2) & (stations - boxes[:, 3] / 2 < clear)
        to_line = line - stations - boxes[:, 3] / 2
        # Its own green tells a driver that the crossing street has red.
        if light >= 0 and state.signals[light] == Signal.RED:
            threat = to_line < 0
        elif gives_way(road_map.lanes[rival], road_map.lanes[lane]):
            turned = np.abs(wrap_angle(boxes[:, 2] - path.heading_at(line))) > _TURNING
            threat = turned & (to_line < 0)
        else:
            then = to_line - (speeds > 0.3) * (speeds * time + 0.5 * time**2)
            threat = then < speeds**2 / (2 * YIELD_BRAKING)
        if (on_it & threat).any():
            return True
    return False


@lru_cache(16)
def _rivals(road_map: RoadMap, lane: int) -> list[tuple[int, Polyline, float, float, int]]:
    """Each conflicting lane, its path with the approach, its line, where it is clear, its light."""
    before, rivals = road_map.predecessors, []
    for rival in conflicts_of(road_map).of(lane):
        chain, line = [rival], 0.0
        while line < RANGE and before[chain[0]]:
            chain.insert(0, road_map.straightest(before[chain[0]]))
            line += road_map.lanes[chain[0]].centre.length
        centre, own = road_map.lanes[rival].centre, road_map.lanes[lane].centre
        close = np.abs(own.project_all(centre.points)[1]) < CLEARANCE + 1.0
        clear = line + centre.stations[close].max(initial=0.0)
        light = road_map.lanes[chain[-2]].light if len(chain) > 1 else -1
        rivals.append((rival, route_along(road_map, chain).path, line, clear, light))
    return rivals
