"""Which lanes the car is in, as nuPlan assigns them. Its lane connectors are our junction lanes."""

import math
from collections.abc import Sequence

import numpy as np
import shapely

from drivepolicy.geometry.boxes import corners
from drivepolicy.world.roadmap import RoadMap

_JUNCTION_REACH = 5.0  # m: a car this near to its way through a junction still counts as on it


def lanes_holding(road_map: RoadMap, points: np.ndarray) -> list[list[int]]:
    """For each of points [point, 2], every lane that holds it, in the map's order."""
    holding: list[list[int]] = [[] for _ in range(len(points))]
    pairs = road_map.lane_areas.query(shapely.points(points))  # [point or lane, pair]
    areas = road_map.lane_areas.geometries[pairs[1]]
    shapely.prepare(areas)  # many times faster than the query's own test
    for point, lane in pairs.T[shapely.contains_xy(areas, points[pairs[0]])].tolist():
        holding[point].append(lane)
    return [sorted(lanes) for lanes in holding]


def lanes_before(road_map: RoadMap, lane: int) -> list[int]:
    return [i for i, other in enumerate(road_map.lanes) if lane in other.successors]


def in_junction(road_map: RoadMap, point: np.ndarray) -> bool:
    return any(road_map.lanes[lane].in_junction for lane in lanes_holding(road_map, point[None])[0])


def driven_lanes(road_map: RoadMap, footprints: np.ndarray) -> list[list[int]]:
    """At each centre of footprints [moment, 5]: one lane, some ways through a junction or none."""
    centres, yaws = footprints[:, :2], footprints[:, 2]
    driven: list[list[int]] = []
    lanes: list[int] = []
    for centre, yaw, holding in zip(centres, yaws, lanes_holding(road_map, centres), strict=True):
        before, lanes = lanes, _kept(road_map, lanes, holding)
        if not lanes:
            lanes = _found(road_map, centre, yaw, holding)
            if len(driven) > 1 and all(
                are_junction_lanes(road_map, each) for each in (before, lanes)
            ):
                gaps = shapely.distance(
                    road_map.lane_areas.geometries[before], shapely.Point(centre)
                )
                lanes = np.array(before)[gaps < _JUNCTION_REACH].tolist() or lanes
        driven.append(lanes)
    # Ways through a junction start together, so only hindsight tells which one was taken.
    for i in reversed(range(len(driven) - 1)):
        lanes, after = driven[i], driven[i + 1]
        if len(lanes) > 1:
            if set(after) < set(lanes):
                driven[i] = after
            elif after and not are_junction_lanes(road_map, after):
                driven[i] = [k for k in lanes if after[0] in road_map.lanes[k].successors] or lanes
    return driven


def within_lane(road_map: RoadMap, footprints: np.ndarray) -> list[bool]:
    """For each of a drive's footprints [moment, 5], whether one lane or connected ones hold it."""
    points = corners(footprints).reshape(-1, 2)
    holding, within = lanes_holding(road_map, points), []
    touched: list[int] = []
    for state, yaw in enumerate(footprints[:, 2]):
        lanes = [
            set(
                _kept(road_map, touched, holding[i]) or _found(road_map, points[i], yaw, holding[i])
            )
            for i in range(4 * state, 4 * state + 4)
        ]
        touched = sorted(set.union(*lanes))
        within.append(all(lanes) and _connected(road_map, *lanes))
    return within


def _kept(road_map: RoadMap, before: Sequence[int], holding: Sequence[int]) -> list[int]:
    """A point stays with the lanes of the moment before, or goes on from a single one."""
    kept = [lane for lane in before if lane in holding]
    if not kept and len(before) == 1:
        return [lane for lane in road_map.lanes[before[0]].successors if lane in holding]
    return kept


def _found(road_map: RoadMap, point: np.ndarray, yaw: float, holding: list[int]) -> list[int]:
    """An ordinary lane comes before junction lanes.

    nuPlan refuses ordinary lanes that overlap, as ours do on a single track that runs both ways.
    There, the nearest that runs the car's way counts.
    """

    def misfit(lane: int) -> tuple[bool, float]:
        line = road_map.lanes[lane].centre
        station, offset = line.project(point)
        return math.cos(line.heading_at(station) - yaw) < 0, abs(offset)

    ordinary = [lane for lane in holding if not road_map.lanes[lane].in_junction]
    return [min(ordinary, key=misfit)] if ordinary else holding


def are_junction_lanes(road_map: RoadMap, lanes: Sequence[int]) -> bool:
    return bool(lanes) and road_map.lanes[lanes[0]].in_junction


def _connected(
    road_map: RoadMap,
    front_left: set[int],
    back_left: set[int],
    back_right: set[int],
    front_right: set[int],
) -> bool:
    """Whether some lane holds, or is next in line to, the lanes of each corner."""
    if front_left & back_left & back_right & front_right:
        return True
    from_left, from_right = (
        lanes.union(*(road_map.lanes[lane].successors for lane in lanes))
        for lanes in (back_left, back_right)
    )
    if not (back_left & from_right or back_right & from_left):
        return False
    reached = ({lane, *road_map.lanes[lane].successors} for lane in from_left & from_right)
    return any(lanes & front_left and lanes & front_right for lanes in reached)
