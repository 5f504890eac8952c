"""All that plans for one sample are judged against. NAVSIM calls this its metric cache."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import shapely

from drivepolicy.geometry.areas import Areas, areas_of
from drivepolicy.geometry.poses import interpolate_poses, to_local
from drivepolicy.metrics.collisions import STOPPED
from drivepolicy.metrics.pdm.rollout import STEP, STEPS, Motion
from drivepolicy.world.boxes import Kind
from drivepolicy.world.roadmap import RoadMap, Signal
from drivepolicy.world.route import Route
from drivepolicy.world.scene import Scene, WorldState
from drivepolicy.world.trajectory import WAYPOINT_TIMES

LOOKAHEADS = np.array([0, 3, 6, 9])  # steps, for the time to collision
_MAP_REACH = 100.0  # m, beyond where the present speed leads
_PAST_KEYFRAMES = 3
_BESIDE, _ALIKE = 12.0, np.radians(30.0)  # how near to the route a lane of the same road runs


@dataclass(frozen=True, eq=False)
class Others:
    """Everyone else, as logged. They do not react."""

    rectangles: np.ndarray  # [track, moment, 5]; NaN while it is not there
    is_object: np.ndarray  # [track]
    is_stopped: np.ndarray  # [track]: when it is first seen, which NAVSIM takes for all moments


@dataclass(frozen=True, eq=False)
class Surroundings:
    state: WorldState
    others: Others
    reach: float  # m around the car
    areas: Areas  # the drivable one, and then each lane within reach
    in_junction: np.ndarray  # [lane]
    on_route: np.ndarray  # [lane]
    # Each way through a junction on the route that is ever red, and when [moment]. None where the
    # log has no lights' states.
    red_lights: list[tuple[shapely.Polygon, np.ndarray]] | None
    past: Motion  # as one plan, which may have no moments
    logged: np.ndarray  # [8, 3]: what the driver did, as a plan


def surroundings_of(scene: Scene, keyframe: int) -> Surroundings:
    """The scene must have a map and boxes."""
    state, road_map = scene.state(keyframe), scene.road_map
    assert road_map is not None
    times = state.time + STEP * np.arange(STEPS + LOOKAHEADS[-1] + 1)
    reach = _MAP_REACH + STEPS * STEP * abs(state.speed)
    window = (*(state.pose[:2] - reach), *(state.pose[:2] + reach))
    lanes = np.sort(road_map.lane_areas.query(shapely.box(*window)))
    polygons = np.array([road_map.drivable, *road_map.lane_areas.geometries[lanes]])
    on_route = _lanes_along(road_map, scene.route)
    return Surroundings(
        state,
        _others(scene, times),
        reach,
        areas_of(shapely.clip_by_rect(polygons, *window)),
        np.array([road_map.lanes[lane].in_junction for lane in lanes], bool),
        on_route[lanes],
        _red_lights(scene, road_map, on_route, times[: STEPS + 1]),
        _past(scene, keyframe),
        to_local(scene.ego.poses_at(state.time + WAYPOINT_TIMES), state.pose),
    )


def _others(scene: Scene, times: np.ndarray) -> Others:
    seen = [scene.boxes_at(time) for time in times]
    moments = np.repeat(np.arange(len(times)), [len(boxes.tracks) for boxes in seen])
    tracks, kinds, velocities, rows = (
        np.concatenate([getattr(boxes, name) for boxes in seen])
        for name in ("tracks", "kinds", "velocities", "rectangles")
    )
    _, first, track_of = np.unique(tracks, return_index=True, return_inverse=True)
    rectangles = np.full((len(first), len(times), 5), np.nan)
    rectangles[track_of, moments] = rows
    is_object = kinds[first] == Kind.OBJECT.value
    return Others(rectangles, is_object, is_object | (np.hypot(*velocities[first].T) <= STOPPED))


@lru_cache(maxsize=4)
def _lanes_along(road_map: RoadMap, route: Route) -> np.ndarray:
    """[lane]: the route's own, and those that run beside it. These stand for its roadblocks."""
    shares = np.array([0.1, 0.5, 0.9])
    poses = [lane.centre.pose_at(shares * lane.centre.length) for lane in road_map.lanes]
    points = np.reshape(poses, (-1, 3))
    stations, offsets = route.path.project_all(points)
    is_parallel = np.cos(points[:, 2] - route.path.heading_at(stations)) > np.cos(_ALIKE)
    beside = (is_parallel & (np.abs(offsets) < _BESIDE)).reshape(-1, len(shares))
    along = beside.sum(axis=1) >= 2
    along[route.lanes] = True
    return np.asarray(along)


def _red_lights(
    scene: Scene, road_map: RoadMap, on_route: np.ndarray, times: np.ndarray
) -> list[tuple[shapely.Polygon, np.ndarray]] | None:
    if (scene.keyframes.signals == Signal.UNKNOWN.value).all():
        return None
    is_red = np.array([scene.signals_at(time) for time in times]) == Signal.RED.value
    return [
        (road_map.lane_areas.geometries[through], is_red[:, lane.light])
        for lane in road_map.lanes
        if lane.light >= 0 and is_red[:, lane.light].any()
        for through in lane.successors
        if on_route[through]
    ]


def _past(scene: Scene, keyframe: int) -> Motion:
    """The last 1.5 s, between its keyframes. Like NAVSIM's, it ends two steps before now."""
    states = [scene.state(k) for k in range(max(keyframe - _PAST_KEYFRAMES, 0), keyframe + 1)]
    known = np.array([state.time for state in states])
    times = known[0] + STEP * np.arange(round((known[-1] - known[0]) / STEP) - 1)
    poses = np.array([state.pose for state in states])
    poses = interpolate_poses(known, poses, times) if len(times) else poses[:0]
    signals = np.array([(x.speed, x.acceleration, x.speed * x.yaw_rate, 0.0) for x in states])
    return Motion(poses[None], *(np.interp(times, known, signal)[None] for signal in signals.T))
