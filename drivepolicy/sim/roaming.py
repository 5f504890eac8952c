"""A random route among ordinary traffic: on a real map, or through a generated district."""

from collections.abc import Collection, Sequence

import numpy as np
import shapely

from drivepolicy.geometry.boxes import corners
from drivepolicy.sim.stage import Stage
from drivepolicy.sim.town.builder import Way
from drivepolicy.sim.town.district import district
from drivepolicy.sim.traffic.actors import Body, Prop, random_body, random_vehicle
from drivepolicy.world.boxes import Kind
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.route import Route, route_along
from drivepolicy.world.vehicle import DEFAULT_VEHICLE

ROUTE_LENGTH = 120.0  # m

_OVERPASS_CLEARANCE = 15.0  # m
_JUNCTION_DELAY = 12.0  # s
_CYCLING_SPEED = 4.0  # m/s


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
        lanes = road_map.extend([first], goal + 50.0, lambda options: int(rng.choice(options)))
        route = route_along(road_map, lanes)
        poses = route.path.pose_at(route.path.sample(start, goal))
        if (
            route.path.length > goal + 5.0
            and not road_map.overpasses.dwithin(shapely.LineString(poses), _OVERPASS_CLEARANCE)
            and road_map.contains_vehicle(poses, DEFAULT_VEHICLE).all()
        ):
            return route, start
    return None


def roam(
    rng: np.random.Generator,
    road_map: RoadMap,
    route: Route,
    start: float,
    length: float = ROUTE_LENGTH,
    closed: Collection[int] = (),
) -> Stage:
    """Traffic starts in every lane near the route, but for those that are `closed`."""
    stage = Stage(rng, road_map, route, start, start + length)
    stage.offset = stage.angle = 0.0  # real lanes may leave no room for a bad start
    nearby = road_map.lane_areas.query(shapely.LineString(route.path.points), "dwithin", 60.0)
    lanes = [lane for lane in sorted(nearby.tolist()) if not road_map.lanes[lane].in_junction]
    stage.add_traffic([lane for lane in lanes if lane not in closed], spacing=(70.0, 200.0))
    junctions = [line for line, *_ in route.junctions(road_map) if start < line < stage.goal]
    stage.speed = min(
        stage.speed, np.sqrt(3.0 * max(min(junctions, default=np.inf) - start - 5.0, 0.0))
    )
    stage.pace, stage.delay = _CYCLING_SPEED, _JUNCTION_DELAY * min(len(junctions), 3)
    return stage


def town(rng: np.random.Generator, tight: bool = False, length: float = ROUTE_LENGTH) -> Stage:
    """Through a district like a real one. It is for training, and no part of the suite."""
    found = None
    while found is None:
        place = district(rng, tight)
        found = random_route(place.road_map, place.ways[0].lanes, rng, attempts=10)
    wrong_ways = [way for way in place.ways[1::2] if way.street.section.is_one_way]
    stage = roam(rng, place.road_map, *found, closed=[x for way in wrong_ways for x in way.lanes])
    stage.lights = place.lights
    stage.add_street_life(place)
    for way in place.ways:
        if stage.happens(0.3):
            stage.props += _clutter(rng, way)
    # Where streets meet, one's kerbside is another's lane.
    rows = [[*prop.pose, prop.body.length, prop.body.width] for prop in stage.props]
    outlines = shapely.polygons(corners(np.reshape(rows, (-1, 5))))
    in_a_lane = place.road_map.lane_areas.query(outlines, "intersects")[0]
    stage.props = [prop for i, prop in enumerate(stage.props) if i not in in_a_lane]
    return stage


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
