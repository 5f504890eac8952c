"""The hard families at junctions, where the others give way to nobody."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from drivepolicy.sim.places import (
    OPEN_VIEW,
    add_stream,
    at_junction,
    one_lane_section,
    stream_times,
)
from drivepolicy.sim.stage import Stage
from drivepolicy.sim.town.furniture import with_signs
from drivepolicy.sim.town.hard_layouts import roundabout as roundabout_town
from drivepolicy.sim.traffic.priority import conflicts_of
from drivepolicy.world.roadmap import Paint, Sign
from drivepolicy.world.route import route_along
from drivepolicy.world.vehicle import DEFAULT_VEHICLE


def roundabout(rng: np.random.Generator) -> Stage:
    """Traffic on the ring has the right of way as the ego arrives. It leaves by any other arm."""
    section = replace(
        one_lane_section(rng), median=rng.uniform(1.5, 3.0), shoulder=rng.uniform(0.3, 0.8)
    )
    town = roundabout_town(rng, section)
    lanes, arms = town.road_map.lanes, len(town.ways) // 2

    def way_round(arm: int, exits: int) -> list[int]:
        chain = [town.ways[2 * arm + 1].lanes[0]]
        while following := lanes[chain[-1]].successors:
            exits -= len(following) > 1
            chain.append(following[0 if exits == 0 else -1])
        return chain

    route = route_along(town.road_map, way_round(0, int(rng.integers(1, arms))))
    line, joined = route.lane_starts[1:3]
    start = line - rng.uniform(40.0, 65.0)
    stage = Stage(rng, town.road_map, route, start, route.lane_starts[-1] + 25.0)
    stage.clearings.append((0.0, 0.0, OPEN_VIEW))
    stage.add_street_life(town)
    if stage.happens(0.8):
        times = stream_times(rng, stage.arrival(joined - 4.0), int(rng.integers(2, 5)), (2.2, 3.2))
        add_stream(stage, way_round(arms - 1, 2), route.path.point_at(joined), times)
        stage.delay = 18.0
    return stage


def stop_sign(rng: np.random.Generator) -> Stage:
    """The ego must stop, and then cross or join a street whose traffic does not."""
    stage, rivals = _junction_with(rng, False, _is_across)
    if stage.happens(0.85):
        _put_signs(stage, Sign.STOP, on_egos_street=True)
        stage.delay = 8.0
        if stage.happens(0.7):
            _add_rivals(stage, rivals, int(rng.integers(2, 5)), late=4.0)
            stage.delay = 24.0
    return stage


def unprotected_turn(rng: np.random.Generator) -> Stage:
    """The ego turns across oncoming traffic, which has green too."""
    stage, rivals = _junction_with(rng, True, lambda stage, rival: not _is_across(stage, rival))
    _give_green(stage)
    if stage.happens(0.8):
        _add_rivals(stage, rivals, int(rng.integers(2, 6)))
        stage.delay = 22.0
    return stage


def right_of_way(rng: np.random.Generator) -> Stage:
    """Someone from the side drives through a red light or a stop sign without slowing."""
    signalled = rng.random() < 0.5
    stage, rivals = _junction_with(rng, signalled, _crosses_straight)
    stage.speed = max(stage.speed, 0.6 * stage.limit)
    if signalled:
        _give_green(stage)
    else:
        _put_signs(stage, Sign.STOP, on_egos_street=False)
    _add_rivals(stage, rivals, 1)
    if stage.happens(0.8):
        stage.delay = 10.0
    else:
        stage.actors[-1] = replace(stage.actors[-1], yields=True)
    return stage


def _junction_with(
    rng: np.random.Generator, signalled: bool, suits: Callable[[Stage, int], bool]
) -> tuple[Stage, list[int]]:
    """Also returns the straight lanes that conflict with the ego's and suit: one or more."""
    while True:
        stage, _ = at_junction(rng, signalled)
        lanes, own = stage.road_map.lanes, int(stage.route.lanes[1])
        conflicts = conflicts_of(stage.road_map).of(own)
        if rivals := [i for i in conflicts if not lanes[i].turns and suits(stage, i)]:
            stage.clear_view([stage.route.lane_starts[1]], OPEN_VIEW)
            return stage, rivals


def _is_across(stage: Stage, lane: int) -> bool:
    own = stage.route.path.heading_at(stage.route.lane_starts[1])
    return bool(abs(np.sin(stage.road_map.lanes[lane].centre.heading_at(0.0) - own)) > 0.6)


def _crosses_straight(stage: Stage, lane: int) -> bool:
    return _is_across(stage, lane) and not stage.road_map.lanes[stage.route.lanes[1]].turns


def _put_signs(stage: Stage, sign: Sign, on_egos_street: bool) -> None:
    inside = [i for i, lane in enumerate(stage.road_map.lanes) if lane.in_junction]
    guarded = [i for i in inside if _is_across(stage, i) != on_egos_street]
    markings = tuple(x for x in stage.road_map.markings if x.paint != Paint.STOP_LINE)
    stage.road_map = with_signs(replace(stage.road_map, markings=markings), guarded, sign)


def _give_green(stage: Stage) -> None:
    assert stage.lights is not None
    light = stage.route.junctions(stage.road_map)[0].light
    stage.lights = replace(stage.lights, green_time=120.0).turning_green(light, -1.0)


def _add_rivals(stage: Stage, lanes: Sequence[int], count: int, late: float = 0.0) -> None:
    """In one of the junction `lanes`, timed for an ego that comes `late` seconds after its best."""
    road_map, lane = stage.road_map, int(stage.rng.choice(lanes))
    points, line = road_map.lanes[lane].centre.points, stage.route.lane_starts[1]
    along, aside = stage.route.path.project_all(points)
    meeting = np.argmax(np.abs(aside) < np.abs(aside).min() + 1.0)
    due = stage.arrival(max(along[meeting], line) - DEFAULT_VEHICLE.axle_to_centre) + late
    chain = road_map.extend([road_map.predecessors[lane][0], lane], 400.0)
    add_stream(stage, chain, points[meeting], stream_times(stage.rng, due, count, (2.0, 3.0)))
