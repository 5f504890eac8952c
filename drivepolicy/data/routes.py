"""Finds the route of a recorded drive: the lanes that it follows, and 50 m more."""

import math

import numpy as np
import shapely

from drivepolicy.geometry.polyline import Polyline
from drivepolicy.geometry.poses import direction, to_world, wrap_angle
from drivepolicy.world.navigation import EXTENSION
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.route import Route, route_along, route_through
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

_SPACING = 2.0  # m between the poses that are matched
_MAX_OFFSET = 4.0  # m
_MAX_ANGLE = np.radians(60.0)
_MAX_UNMATCHED = 5  # poses in a row
_ANGLE_COST = 20.0  # m² for each rad²
_LANE_CHANGE_COST = 30.0  # m²
_LANE_CHANGE_LENGTH = 20.0  # m


def find_route(
    poses: np.ndarray, road_map: RoadMap | None, vehicle: Vehicle = DEFAULT_VEHICLE
) -> Route:
    """Where no lanes match, the logged path itself is the route."""
    poses = _thin(poses, _SPACING * vehicle.scale)  # a model car has tighter bends
    if road_map is not None and (matches := _match(poses, road_map)):
        return _join(matches, road_map)
    beyond = to_world(np.array([EXTENSION, 0.0]), poses[-1])
    return route_through(np.vstack([poses[:, :2], beyond]))


def _thin(poses: np.ndarray, spacing: float) -> np.ndarray:
    """By distance, so that waiting neither outweighs driving nor leaves a knot in the path."""
    kept = [poses[0]]
    for pose in poses:
        if math.dist(pose[:2], kept[-1][:2]) >= spacing and _is_ahead(pose, kept[-1]):
            kept.append(pose)
    if len(kept) > 1 and _is_ahead(poses[-1], kept[-2]):
        kept[-1] = poses[-1]
    return np.array(kept)


def _is_ahead(pose: np.ndarray, earlier: np.ndarray) -> bool:
    """A route goes forwards only, so reversing is no part of it."""
    return bool((pose[:2] - earlier[:2]) @ direction(pose[2]) > 0)


def _match(poses: np.ndarray, road_map: RoadMap) -> list[tuple[int, float]]:
    """The cheapest sequence of (lane, station on it), by Viterbi; empty if none fits."""
    best: dict[int, tuple[float, list[tuple[int, float]]]] = {}
    unmatched = 0
    for pose in poses:
        step = {}
        for lane, station, cost in _candidates(pose, road_map):
            ways = [
                (total + _LANE_CHANGE_COST * (not _link(road_map, before, lane)), path)
                for before, (total, path) in best.items()
            ]
            total, path = min(ways, default=(0.0, []), key=lambda way: way[0])
            step[lane] = (total + cost, [*path, (lane, station)])
        best, unmatched = (step, 0) if step else (best, unmatched + 1)
        if unmatched > _MAX_UNMATCHED:
            return []
    return min(best.values(), default=(0.0, []), key=lambda way: way[0])[1]


def _candidates(pose: np.ndarray, road_map: RoadMap) -> list[tuple[int, float, float]]:
    found = []
    for lane in road_map.lane_areas.query(shapely.Point(pose[:2]), "dwithin", _MAX_OFFSET):
        centre = road_map.lanes[lane].centre
        station = float(np.clip(centre.project(pose)[0], 0.0, centre.length))
        nearest = centre.pose_at(station)
        distance, angle = np.linalg.norm(nearest[:2] - pose[:2]), wrap_angle(nearest[2] - pose[2])
        if distance < _MAX_OFFSET and abs(angle) < _MAX_ANGLE:
            found.append((int(lane), station, float(distance**2 + _ANGLE_COST * angle**2)))
    return found


def _link(road_map: RoadMap, start: int, end: int) -> list[int]:
    """The lanes from `start` to `end`, with a short one between if need be; empty if not joined."""
    successors = road_map.lanes[start].successors
    if start == end:
        return [start]
    if end in successors:
        return [start, end]
    for between in successors:
        lane = road_map.lanes[between]
        if end in lane.successors and lane.centre.length < _MAX_UNMATCHED * _SPACING:
            return [start, between, end]
    return []


def _join(matches: list[tuple[int, float]], road_map: RoadMap) -> Route:
    # Each run is a chain of joined lanes, with where it is entered and left.
    runs: list[tuple[list[int], float, float]] = []
    for lane, station in matches:
        if runs and (link := _link(road_map, runs[-1][0][-1], lane)):
            runs[-1] = (runs[-1][0] + link[1:], runs[-1][1], station)
        else:
            runs.append(([lane], station, station))

    pieces, lanes, lane_starts = [], [], []
    for i, (chain, entry, exit_) in enumerate(runs):
        exit_ += sum(road_map.lanes[lane].centre.length for lane in chain[:-1])
        last = i == len(runs) - 1
        run = route_along(road_map, road_map.extend(chain, exit_ + EXTENSION) if last else chain)
        # Leaving out the ends that meet another run turns a sideways jump into a slant.
        trim = min(_LANE_CHANGE_LENGTH / 2, (exit_ - entry) / 2)
        start, end = entry + trim * (i > 0), exit_ + EXTENSION if last else exit_ - trim
        pieces.append(run.path.point_at(run.path.sample(start, end)))
        so_far = np.linalg.norm(np.diff(np.vstack(pieces), axis=0), axis=1).sum() - (end - start)
        used = slice(run.index_at(start), run.index_at(end) + 1)
        lanes.append(run.lanes[used])
        lane_starts.append(so_far + np.maximum(run.lane_starts[used] - start, 0.0))
    return Route(Polyline(np.vstack(pieces)), np.concatenate(lanes), np.concatenate(lane_starts))
