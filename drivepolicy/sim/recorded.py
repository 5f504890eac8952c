"""Scenarios from recorded scenes: their own drive again, or a new one on their map."""

from functools import partial

import numpy as np
import shapely

from drivepolicy.base.seeds import derive_rng
from drivepolicy.control.bicycle import CarState
from drivepolicy.metrics.score import on_road
from drivepolicy.sim.scenario import Scenario
from drivepolicy.sim.stage import Stage
from drivepolicy.sim.traffic.logged import Reactive, Replay
from drivepolicy.world.route import Route, route_along
from drivepolicy.world.scene import Scene

_ROUTE_LENGTH = 120.0  # m
_START_RADIUS = 40.0  # m from the logged drive, so that the route stays within the stored map
_ATTEMPTS = 200
_JUNCTION_DELAY = 12.0  # s
_CYCLING_SPEED = 4.0  # m/s


def replayed(scene: Scene, reactive: bool) -> Scenario:
    log, boxes = scene.ego, scene.boxes
    return Scenario(
        road_map=scene.road_map,
        route=scene.route,
        rig=scene.rig,
        car=CarState(log.poses[0], float(log.speeds[0])),
        station=float(scene.stations[0]),
        goal=float(scene.stations[-1]),
        time_limit=float(log.times[-1]),
        others=partial(Reactive, scene, boxes) if reactive and boxes else partial(Replay, scene),
        log=log,
    )


def has_routes(scene: Scene) -> bool:
    return _random_route(scene, derive_rng(scene.name)) is not None


def on_its_map(scene: Scene, rng: np.random.Generator) -> Scenario:
    """A random route near the logged drive, among generated traffic. Check `has_routes` first."""
    # A map on which this draw finds nothing still has the route that `has_routes` found.
    found = _random_route(scene, rng) or _random_route(scene, derive_rng(scene.name))
    assert found is not None
    assert scene.road_map is not None
    (route, start), road_map = found, scene.road_map
    stage = Stage(rng, road_map, route, start, start + _ROUTE_LENGTH, rig=scene.rig)
    stage.offset = stage.angle = 0.0  # real lanes may leave no room for a bad start
    nearby = road_map.lane_areas.query(shapely.LineString(route.path.points), "dwithin", 60.0)
    lanes = [lane for lane in sorted(nearby.tolist()) if not road_map.lanes[lane].in_junction]
    stage.add_traffic(lanes, spacing=(70.0, 200.0))
    junctions = [line for line, *_ in route.junctions(road_map) if start < line < stage.goal]
    stage.speed = min(
        stage.speed, np.sqrt(3.0 * max(min(junctions, default=np.inf) - start - 5.0, 0.0))
    )
    stage.pace, stage.delay = _CYCLING_SPEED, _JUNCTION_DELAY * min(len(junctions), 3)
    return stage.scenario()


def _random_route(scene: Scene, rng: np.random.Generator) -> tuple[Route, float] | None:
    """One that the car can follow without leaving the road: not every mapped lane allows that."""
    if (road_map := scene.road_map) is None:
        return None
    drive = shapely.MultiPoint(scene.ego.poses[scene.keyframes.frames, :2])
    nearby = sorted(road_map.lane_areas.query(drive, "dwithin", _START_RADIUS).tolist())
    firsts = [lane for lane in nearby if not road_map.lanes[lane].in_junction]
    for first in rng.choice(firsts, _ATTEMPTS).tolist() if firsts else []:
        start = rng.uniform(0.0, max(road_map.lanes[first].centre.length - 8.0, 0.0))
        goal = start + _ROUTE_LENGTH
        lanes = road_map.extend([first], goal + 50.0, lambda options: int(rng.choice(options)))
        route = route_along(road_map, lanes)
        poses = route.path.pose_at(route.path.sample(start, goal))
        if route.path.length > goal + 5.0 and on_road(road_map, poses):
            return route, start
    return None
