"""The hard families in ordinary streets."""

from dataclasses import replace

import numpy as np

from drivepolicy.sim.places import (
    add_stream,
    any_section,
    on_open_road,
    one_lane_section,
    stream_times,
)
from drivepolicy.sim.stage import Stage
from drivepolicy.sim.traffic.actors import Body, Cue, Prop, random_body, random_vehicle
from drivepolicy.world.boxes import Kind


def hidden_pedestrian(rng: np.random.Generator) -> Stage:
    """Someone walks out from behind a parked van."""
    section = replace(any_section(rng), lane_width=rng.uniform(3.2, 4.0), shoulder=2.5)
    stage, road = on_open_road(rng, section, lane=0, length=115.0, min_radius=90.0)
    station, side = stage.start + rng.uniform(55.0, 85.0), section.kerb_side
    van, edge = _van(rng), section.lane_width / 2 + 0.15
    stage.add_prop(van, station, side * (edge + van.width / 2))
    stage.clear_view([station + van.length / 2], 25.0)  # always, or a gap would give them away
    stage.delay = 4.0
    if stage.happens(0.8):
        speed, start = rng.uniform(1.1, 1.6), edge + van.width - 0.5
        seconds = (start - 0.3) / speed + 0.3  # until they are in the middle of the lane
        steps_out = Cue(ego_within=(rng.uniform(2.0, 4.0), seconds), speed=speed)
        across = -side * 40.0 - section.offset(road.lane)
        walker = random_body(rng, Kind.PEDESTRIAN)
        stage.add_walker(walker, station + van.length / 2 + 1.0, side * start, across, steps_out)
        stage.delay = 10.0
    return stage


def overtake(rng: np.random.Generator) -> Stage:
    """The only lane is blocked, and the way past is through oncoming traffic."""
    section = replace(one_lane_section(rng), speed_limit=rng.choice([30, 40]) / 3.6)
    stage, _ = on_open_road(rng, section, length=120.0, min_radius=300.0, oncoming=False)
    station, side = stage.start + rng.uniform(50.0, 70.0), section.kerb_side
    stage.clear_view(station + np.arange(0.0, 80.0, 15.0), 12.0)
    if stage.happens(0.85):
        body = random_body(rng, Kind.OBJECT) if stage.happens(0.4) else _van(rng)
        stage.add_prop(body, station, side * (body.width / 2 + rng.uniform(-0.2, 0.1)))
        stage.delay = 6.0
        if stage.happens(0.85):
            times = stream_times(rng, stage.arrival(station), int(rng.integers(1, 5)), (2.0, 3.5))
            add_stream(stage, [1], stage.route.path.point_at(station), times)
            stage.delay = 24.0
    return stage


def narrow_street(rng: np.random.Generator) -> Stage:
    """A one-way street without paint, between parked cars of which some stand well out."""
    gap = rng.uniform(2.9, 3.5)  # m between the two rows
    section = replace(one_lane_section(rng), lane_width=gap, shoulder=2.0, speed_limit=30 / 3.6)
    section = replace(section, centre_paint=None, edge_paint=None).one_way()
    stage, _ = on_open_road(rng, section, length=120.0, min_radius=60.0, oncoming=False)
    stage.offset, stage.angle, stage.pace = stage.offset / 2, stage.angle / 2, 5.5
    count = rng.integers(1, 3) if stage.happens(0.8) else 0
    narrows = stage.start + rng.uniform(35.0, 45.0) + rng.uniform(45.0, 55.0) * np.arange(count)
    sides = rng.choice([-1, 1], count)
    for station, side in zip(narrows, sides, strict=True):
        body = random_vehicle(rng)
        stage.add_prop(body, station, side * (body.width / 2 + rng.uniform(0.3, 0.7)))
    for side in (-1, 1):
        station = rng.uniform(5.0, 15.0)
        while station < stage.goal + 50.0:
            body = random_body(rng, Kind.CAR)
            if (np.abs(narrows - station) > np.where(sides == side, 8.0, 22.0)).all():
                pose = stage.route.path.pose_at(station, side * (gap + body.width) / 2)
                stage.props.append(Prop(body, pose))
            station += 5.8 + rng.exponential(2.0)
    return stage


def unlit_queue(rng: np.random.Generator) -> Stage:
    """A queue stands or crawls in every lane, and not one brake lamp shows."""
    stage, road = on_open_road(rng, any_section(rng), length=130.0, min_radius=70.0)
    jammed, tail, wait = stage.happens(0.8), rng.uniform(55.0, 80.0), rng.uniform(2.0, 6.0)
    speed = rng.choice([0.0, 0.0, 1.5]) if jammed else 0.9 * stage.limit
    cue = Cue(after=stage.arrival(stage.start + tail) + wait, speed=0.9 * stage.limit)
    for lane in range(road.section.lanes):
        ahead = tail + rng.uniform(-3.0, 3.0)
        for _ in range(rng.integers(2, 5)):
            body = random_vehicle(rng)
            ahead += body.length / 2
            stage.add_driver(body, ahead, float(speed), cue, offset=road.offset_of(lane))
            stage.actors[-1] = replace(stage.actors[-1], has_brake_lights=False)
            ahead += body.length / 2 + rng.uniform(2.2, 4.0) + 1.5 * speed
    stage.pace, stage.delay = 0.9 * stage.limit, (wait + 10.0) * jammed
    return stage


def _van(rng: np.random.Generator) -> Body:
    return Body(Kind.LORRY, *rng.uniform((5.2, 1.9, 2.2), (6.8, 2.2, 2.9)).tolist())
