"""The hard families on motorways and main roads."""

from dataclasses import replace

import numpy as np

from drivepolicy.sim.places import add_stream, any_section, on_open_road, stream_times
from drivepolicy.sim.stage import Stage
from drivepolicy.sim.town.hard_layouts import slip_road
from drivepolicy.sim.town.streets import Section
from drivepolicy.sim.traffic.actors import Cue, random_vehicle
from drivepolicy.world.roadmap import Paint
from drivepolicy.world.route import route_along

_SECONDS = 24.0  # at the limit: long enough that driving at a town's speed runs out of time


def motorway(rng: np.random.Generator) -> Stage:
    """At 80 to 130 km/h, the vehicle ahead brakes hard to a much lower speed."""
    stage, _ = _on_motorway(rng)
    stage.pace, cues = rng.uniform(0.85, 1.0) * stage.limit, []
    if stage.happens(0.8):
        slow, lasting = rng.uniform(0.2, 0.55) * stage.limit, rng.uniform(5.0, 8.0)
        braking = Cue(after=rng.uniform(2.0, 6.0), speed=slow, braking=rng.uniform(3.0, 6.0))
        cues = [braking, Cue(after=lasting, speed=stage.pace)]
        stage.delay = lasting * (1 - slow / stage.limit)
    ahead = 8.0 + rng.uniform(1.3, 1.9) * stage.speed
    stage.add_driver(random_vehicle(rng), ahead, stage.pace, *cues)
    return stage


def motorway_cut_in(rng: np.random.Generator) -> Stage:
    """At 80 to 130 km/h, a slower vehicle pulls into the ego's lane."""
    stage, offset = _on_motorway(rng)
    speed, cues = rng.uniform(0.55, 0.75) * stage.limit, []
    if stage.happens(0.8):
        closing = stage.limit - speed
        gap = 6.0 + closing * rng.uniform(1.5, 2.2) + closing**2 / 10.0
        length, lasting = speed * rng.uniform(2.5, 3.5), rng.uniform(5.0, 8.0)
        merge = Cue(ego_within=(gap, 0.0), offset=0.0, shift_length=length)
        cues = [merge, Cue(after=lasting, speed=stage.limit)]
        stage.delay = lasting * (1 - speed / stage.limit)
    stage.add_driver(
        random_vehicle(rng, 0.35), rng.uniform(65.0, 85.0), speed, *cues, offset=offset
    )
    return stage


def _on_motorway(rng: np.random.Generator) -> tuple[Stage, float]:
    """Also returns the offset of a neighbouring lane, which has no other traffic."""
    limit = rng.choice([80, 100, 110, 120, 130]) / 3.6
    stage, road = on_open_road(
        rng, _main_road(rng, limit), length=_SECONDS * limit, min_radius=600.0
    )
    stage.speed, stage.angle = rng.uniform(0.85, 1.0) * limit, stage.angle / 3
    free = rng.choice([i for i in (road.lane - 1, road.lane + 1) if 0 <= i < road.section.lanes])
    stage.add_traffic([i for i in road.other_lanes if i != road.way.lanes[free]], (60.0, 160.0))
    return stage, road.offset_of(int(free))


def _main_road(rng: np.random.Generator, limit: float) -> Section:
    return replace(
        any_section(rng, min_lanes=2),
        lane_width=rng.uniform(3.5, 3.9),
        median=rng.uniform(2.0, 8.0),
        shoulder=rng.uniform(0.6, 2.2),
        pavement=0.0,
        speed_limit=limit,
        edge_paint=Paint.WHITE_SOLID,
    )


def merge(rng: np.random.Generator) -> Stage:
    """A slip road ends beside a stream of traffic that makes no room."""
    section = _main_road(rng, rng.choice([60, 70, 80]) / 3.6)
    town = slip_road(
        rng, replace(section, shoulder=0.4, edge_paint=Paint.WHITE_DASHED), 380.0, 220.0
    )
    ramp, onward = range(len(town.road_map.lanes))[-2:]
    route = route_along(town.road_map, [ramp, onward])
    joined = route.lane_starts[1]
    stage = Stage(rng, town.road_map, route, rng.uniform(10.0, 40.0), joined + 70.0)
    stage.speed = rng.uniform(0.5, 0.8) * stage.limit
    stage.clear_view(np.arange(0.0, joined, 20.0), 30.0)
    stage.add_traffic([*town.ways[0].lanes[1:], *town.ways[1].lanes], spacing=(70.0, 200.0))
    if stage.happens(0.8):
        meeting = route.path.point_at(joined - 20.0)
        times = stream_times(rng, stage.arrival(joined - 20.0), int(rng.integers(2, 5)), (1.8, 3.2))
        add_stream(stage, [town.ways[0].lanes[0], onward], meeting, times)
        stage.delay = 16.0
    return stage
