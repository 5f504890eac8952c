"""Fills lanes, shoulders and pavements at random."""

from collections.abc import Iterable, Sequence

import numpy as np

from drivepolicy.sim.town.builder import Way
from drivepolicy.sim.town.streets import PARKING_WIDTH
from drivepolicy.sim.traffic.actors import Actor, Body, Prop, random_body, random_vehicle
from drivepolicy.world.boxes import Kind
from drivepolicy.world.observation import limit_or_default
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.route import route_along, route_through

_ROUTE_LENGTH = 500.0  # m

_MIN_SPACING = 20.0  # m between vehicles in a lane
_NO_CYCLING = 16.0  # m/s of speed limit
_END_CLEARANCE = 8.0  # m
_JUNCTION_SIGHT = 25.0  # m at each end of a street are free of parked cars


def speed_limit(road_map: RoadMap, lane: int) -> float:
    return limit_or_default(float(road_map.lanes[lane].speed_limit))


def driver_on(
    rng: np.random.Generator,
    road_map: RoadMap,
    lanes: Sequence[int],
    station: float,
    body: Body,
    distance: float = _ROUTE_LENGTH,
) -> Actor:
    """Starts along `lanes`, and turns at random for `distance` metres."""

    def choose(successors: Sequence[int]) -> int:
        if body.kind == Kind.LORRY or rng.random() < 0.4:  # a lorry would cut the corners
            return road_map.straightest(successors)
        return successors[int(rng.integers(len(successors)))]

    route = route_along(road_map, road_map.extend(lanes, station + distance, choose))
    passages = route.junctions(road_map)
    if body.kind == Kind.LORRY and any(road_map.lanes[passage.lane].turns for passage in passages):
        body = random_body(rng, Kind.CAR)
    if body.kind == Kind.CYCLIST:
        desired = rng.uniform(4.0, 6.0)
    else:
        desired = rng.uniform(0.8, 1.0) * speed_limit(road_map, lanes[0])
    # Slow enough to stop at the first junction.
    line = passages[0].start if passages else np.inf
    speed = min(desired, np.sqrt(3.0 * max(line - station - body.length, 0.0)))
    return Actor(body, route, station, speed, desired, headway=rng.uniform(1.1, 1.8))


def drivers_on(
    rng: np.random.Generator,
    road_map: RoadMap,
    lanes: Iterable[int],
    spacing: float,
    distance: float = _ROUTE_LENGTH,
) -> list[Actor]:
    """Cars, lorries and cyclists, `spacing` metres apart on average."""
    actors = []
    for lane in lanes:
        end = road_map.lanes[lane].centre.length - _END_CLEARANCE
        station = _END_CLEARANCE + rng.exponential(spacing - _MIN_SPACING)
        while station < end:
            cycles = rng.random() < 0.07 and speed_limit(road_map, lane) < _NO_CYCLING
            body = random_body(rng, Kind.CYCLIST) if cycles else random_vehicle(rng)
            actors.append(driver_on(rng, road_map, [lane], station, body, distance))
            station += _MIN_SPACING + rng.exponential(spacing - _MIN_SPACING)
    return actors


def parked_along(rng: np.random.Generator, way: Way) -> list[Prop]:
    axis, section = way.street.axis, way.street.section
    props, station, gap = [], _JUNCTION_SIGHT, rng.uniform(3.0, 40.0)
    while section.shoulder >= PARKING_WIDTH:
        body = random_body(rng, Kind.CAR)
        station += body.length + 2.0 + rng.exponential(gap)
        if station > axis.length - _JUNCTION_SIGHT:
            break
        offset = section.kerb_side * (section.half_width - body.width / 2 - 0.1)
        props.append(Prop(body, axis.pose_at(station, offset)))
    return props


def walkers_along(rng: np.random.Generator, way: Way) -> list[Actor]:
    """People who keep to the pavement, walking either way or standing."""
    axis, section = way.street.axis, way.street.section
    walkers = []
    for _ in range(rng.poisson(axis.length / 90.0) if section.pavement else 0):
        offset = section.half_width + rng.uniform(0.8, section.pavement - 0.4)
        points = axis.point_at(axis.stations[::3], section.kerb_side * offset)
        route = route_through(points[:: rng.choice([-1, 1])])
        speed = rng.uniform(1.0, 1.7) * (rng.random() < 0.8)
        station = rng.uniform(0.0, 0.8 * route.path.length)
        walkers.append(Actor(random_body(rng, Kind.PEDESTRIAN), route, station, speed, speed))
    return walkers
