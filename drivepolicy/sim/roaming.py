"""A random route among ordinary traffic: on a real map, or through a generated district."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import shapely

from drivepolicy.base.errors import InputError
from drivepolicy.base.limits import ROUTE_METRES
from drivepolicy.geometry.boxes import corners
from drivepolicy.geometry.polyline import Polyline
from drivepolicy.sim.stage import Stage
from drivepolicy.sim.town.builder import Way
from drivepolicy.sim.town.district import district
from drivepolicy.sim.traffic.actors import Actor, Body, Prop, random_body, random_vehicle
from drivepolicy.world.boxes import Kind
from drivepolicy.world.navigation import EXTENSION
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.route import Route, route_along
from drivepolicy.world.vehicle import DEFAULT_VEHICLE

ROUTE_LENGTH = 120.0  # m

_OVERPASS_CLEARANCE = 15.0  # m
_CLUTTER_CLEARANCE = 0.9  # m
_PAST_GOAL = 5.0  # m of lane, at the least
_LEAD = 200.0  # m before the ego gets to them, others enter
_JUNCTION_DELAY, _DELAYS_PER_LEG = 12.0, 3  # s; the most in each `ROUTE_LENGTH`
_CYCLING_SPEED = 4.0  # m/s
_UNRULY = 0.4  # share of the drivers


def checked_length(route_length: float | None) -> float:
    if route_length is not None and route_length > ROUTE_METRES:
        raise InputError(f"`route_length` is {route_length:g} m, and the limit is {ROUTE_METRES}")
    return route_length or ROUTE_LENGTH


def random_route(
    road_map: RoadMap,
    firsts: Sequence[int],
    rng: np.random.Generator,
    attempts: int,
    length: float = ROUTE_LENGTH,
) -> tuple[Route, float] | None:
    """With its start. The car can follow it on the road, which not every mapped lane allows."""
    for first in rng.choice(firsts, attempts).tolist() if firsts else []:
        start = rng.uniform(0.0, max(road_map.lanes[first].centre.length - 8.0, 0.0))
        goal = start + length
        if (lanes := _random_lanes(road_map, first, goal, rng)) is None:
            continue
        route = route_along(road_map, lanes)
        if _can_follow(road_map, route.path, start, goal):
            return route, start
    return None


def _random_lanes(
    road_map: RoadMap, first: int, goal: float, rng: np.random.Generator
) -> list[int] | None:
    """From `first` to past the station `goal`, turning back wherever the way does not go on."""
    chain, dead_ends, lanes = [first], set[int](), road_map.lanes
    while chain and (covered := sum(lanes[i].centre.length for i in chain)) < goal + _PAST_GOAL:
        if options := [i for i in lanes[chain[-1]].successors if i not in dead_ends]:
            centre = lanes[following := int(rng.choice(options))].centre
            if _can_follow(road_map, centre, 0.0, min(centre.length, goal - covered)):
                chain.append(following)
            else:
                dead_ends.add(following)
        else:
            dead_ends.add(chain.pop())
    return road_map.extend(chain, goal + EXTENSION) if chain else None


def _can_follow(road_map: RoadMap, path: Polyline, start: float, end: float) -> bool:
    """Whether the car stays on the road and away from overpasses between two stations."""
    poses = path.pose_at(path.sample(start, max(end, start + 0.1)))
    if road_map.overpasses.dwithin(shapely.LineString(poses[:, :2]), _OVERPASS_CLEARANCE):
        return False
    # The nose of a car on a lane's last metres is over the next lane, whichever that will be.
    within = poses if end < path.length else poses[: -int(DEFAULT_VEHICLE.axle_to_front)]
    return bool(road_map.contains_vehicle(within, DEFAULT_VEHICLE).all())


def roam(
    rng: np.random.Generator,
    road_map: RoadMap,
    route: Route,
    start: float,
    length: float = ROUTE_LENGTH,
    closed: Collection[int] = (),
) -> Stage:
    """Traffic starts in every lane near the route, but for those that are `closed`.

    Further along, it enters a little before the ego gets there, or it would be gone by then.
    """
    stage = Stage(rng, road_map, route, start, start + length)
    stage.offset = stage.angle = 0.0  # real lanes may leave no room for a bad start
    filled: dict[int, float] = {}  # for each lane, the latest leg that passed near it
    for leg in np.arange(start, stage.goal, ROUTE_LENGTH).tolist():
        way = route.path.point_at(route.path.sample(leg, leg + ROUTE_LENGTH + EXTENSION, 5.0))
        nearby = sorted(
            road_map.lane_areas.query(shapely.LineString(way), "dwithin", 60.0).tolist()
        )
        lanes = [i for i in nearby if not road_map.lanes[i].in_junction and i not in closed]
        fresh = [i for i in lanes if filled.get(i, -np.inf) < leg - 2.5 * ROUTE_LENGTH]
        filled |= dict.fromkeys(lanes, leg)
        known = len(stage.actors)
        stage.add_traffic(fresh, spacing=(70.0, 200.0))
        stage.actors[known:] = [_entering(x, leg, start) for x in stage.actors[known:]]
    junctions = [line for line, *_ in route.junctions(road_map) if start < line < stage.goal]
    stage.speed = min(
        stage.speed, np.sqrt(3.0 * max(min(junctions, default=np.inf) - start - 5.0, 0.0))
    )
    delays = min(len(junctions), _DELAYS_PER_LEG * length / ROUTE_LENGTH)
    stage.pace, stage.delay = _CYCLING_SPEED, _JUNCTION_DELAY * delays
    return stage


def _entering(actor: Actor, station: float, start: float) -> Actor:
    """In time for an ego that goes from `start` to `station`."""
    return replace(actor, enters_at=station - _LEAD) if station - _LEAD > start else actor


def town(rng: np.random.Generator, tight: bool = False, length: float = ROUTE_LENGTH) -> Stage:
    """Through a district like a real one. It is for training, and no part of the suite."""
    found = None
    while found is None:
        place = district(rng, tight, length)
        found = random_route(place.road_map, place.ways[0].lanes, rng, 10, length)
    wrong_ways = [way for way in place.ways[1::2] if way.street.section.is_one_way]
    stage = roam(rng, place.road_map, *found, length, [x for way in wrong_ways for x in way.lanes])
    stage.set_lights(place.lights)
    known = len(stage.actors)
    stage.add_street_life(place)
    stage.actors[known:] = [
        _entering(walker, stage.route.path.project(walker.route.path.points[0])[0], stage.start)
        for walker in stage.actors[known:]
        if not _meets_a_lane(walker, place.road_map)
    ]
    clutter = [x for way in place.ways if stage.happens(0.3) for x in _clutter(rng, way)]
    # Where streets meet, one's kerbside is another's lane, and a turning car swings wide.
    parked = _clear_of_lanes(stage.props, place.road_map, 0.0)
    stage.props = parked + _clear_of_lanes(clutter, place.road_map, _CLUTTER_CLEARANCE)
    return stage


def unruly_town(rng: np.random.Generator, length: float = ROUTE_LENGTH) -> Stage:
    """Some drivers give way to nobody, as none do in a replayed log."""
    stage = town(rng, length=length)
    stage.actors = [replace(x, yields=not stage.happens(_UNRULY)) for x in stage.actors]
    return stage


def _meets_a_lane(walker: Actor, road_map: RoadMap) -> bool:
    way = shapely.LineString(walker.route.path.points)
    return bool(road_map.lane_areas.query(way, "dwithin", _CLUTTER_CLEARANCE).size)


def _clear_of_lanes(props: Sequence[Prop], road_map: RoadMap, margin: float) -> list[Prop]:
    rows = [[*prop.pose, prop.body.length, prop.body.width] for prop in props]
    outlines = shapely.polygons(corners(np.reshape(rows, (-1, 5))))
    near = set(road_map.lane_areas.query(outlines, "dwithin", margin)[0].tolist())
    return [prop for i, prop in enumerate(props) if i not in near]


def _clutter(rng: np.random.Generator, way: Way) -> list[Prop]:
    """A row of cones, barriers or vehicles beyond the kerb."""
    axis, section = way.street.axis, way.street.section
    cone, barrier = Body(Kind.OBJECT, 0.4, 0.4, 0.8), Body(Kind.OBJECT, 2.2, 0.6, 1.0)
    kind, beyond = rng.integers(4), rng.uniform(0.2, 3.0)
    props, station = [], rng.uniform(0.0, axis.length / 2)
    for _ in range(rng.integers(2, 12)):
        body = (cone, barrier, random_vehicle(rng), random_body(rng, Kind.CAR))[kind]
        along, across, turn = body.length, body.width, 0.0
        if kind == 3:  # nose in
            along, across, turn = across, along, np.pi / 2
        if (station := station + along + rng.uniform(0.7, 4.0)) < axis.length:
            offset = section.kerb_side * (section.half_width + beyond + across / 2)
            props.append(Prop(body, axis.pose_at(station, offset) + np.array([0.0, 0.0, turn])))
    return props
