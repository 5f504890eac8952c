"""Scenarios from recorded scenes: their own drive again, or a new one on their map."""

from dataclasses import replace
from functools import partial

import numpy as np
import shapely

from drivepolicy.base.errors import InputError
from drivepolicy.base.seeds import derive_rng
from drivepolicy.control.bicycle import CarState
from drivepolicy.sim.roaming import random_route, roam
from drivepolicy.sim.scenario import Scenario
from drivepolicy.sim.traffic.logged import Reactive, Replay
from drivepolicy.world.route import Route
from drivepolicy.world.scene import Scene
from drivepolicy.world.vehicle import Vehicle, are_of_one_scale

_START_RADIUS = 40.0  # m from the logged drive, so that the route stays within the stored map
_ATTEMPTS = 200


def replayed(scene: Scene, reactive: bool, vehicle: Vehicle | None = None) -> Scenario:
    log, boxes, vehicle = scene.ego, scene.boxes, vehicle or scene.vehicle
    if scene.road_map is None and not are_of_one_scale([scene.scale, vehicle.scale]):
        raise InputError(
            f"{scene.name} was driven by a vehicle of {scene.vehicle}, and has no map; give a "
            "`vehicle` of about that scale"
        )
    return Scenario(
        road_map=scene.road_map,
        route=scene.route,
        rig=scene.rig,
        car=CarState(log.poses[0], max(float(log.speeds[0]), 0.0), vehicle=vehicle),
        station=float(scene.stations[0]),
        goal=float(scene.stations[-1]),
        time_limit=float(log.times[-1]),
        others=partial(Reactive, scene, boxes) if reactive and boxes else partial(Replay, scene),
        log=log,
        # Without a map, only the strip that the logged vehicle swept is known to be road.
        corridor=scene.vehicle.width if scene.road_map is None else Scenario.corridor,
    )


def has_routes(scene: Scene) -> bool:
    return _random_route(scene, derive_rng(scene.name)) is not None


def on_its_map(scene: Scene, rng: np.random.Generator, vehicle: Vehicle | None = None) -> Scenario:
    """A random route near the logged drive, among generated traffic. Check `has_routes` first."""
    # A map on which this draw finds nothing still has the route that `has_routes` found.
    found = _random_route(scene, rng) or _random_route(scene, derive_rng(scene.name))
    assert found is not None
    assert scene.road_map is not None
    return replace(
        roam(rng, scene.road_map, *found).scenario(vehicle or scene.vehicle), rig=scene.rig
    )


def _random_route(scene: Scene, rng: np.random.Generator) -> tuple[Route, float] | None:
    if (road_map := scene.road_map) is None:
        return None
    drive = shapely.MultiPoint(scene.ego.poses[scene.keyframes.frames, :2])
    nearby = sorted(road_map.lane_areas.query(drive, "dwithin", _START_RADIUS).tolist())
    firsts = [lane for lane in nearby if not road_map.lanes[lane].in_junction]
    return random_route(road_map, firsts, rng, _ATTEMPTS)
