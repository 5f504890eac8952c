"""A recorded drive as a scenario."""

from functools import partial

from drivepolicy.base.errors import InputError
from drivepolicy.control.bicycle import CarState
from drivepolicy.sim.scenario import Scenario
from drivepolicy.sim.traffic.logged import Reactive, Replay
from drivepolicy.world.scene import Scene
from drivepolicy.world.vehicle import Vehicle, are_of_one_scale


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
