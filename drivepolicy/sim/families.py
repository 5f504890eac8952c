"""The scenario families. Each is one function from a random generator to a stage."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from drivepolicy.sim.places import add_crossing_traffic, any_section, at_junction, on_open_road
from drivepolicy.sim.stage import Stage
from drivepolicy.sim.town.lights import AMBER_TIME
from drivepolicy.sim.traffic.actors import Body, Cue, random_body, random_vehicle
from drivepolicy.world.boxes import Kind
from drivepolicy.world.vehicle import DEFAULT_VEHICLE


def curves(rng: np.random.Generator) -> Stage:
    """Tight bends, a slower vehicle ahead, and one that is parked partly in the lane."""
    section = any_section(rng)
    single = section.lanes == 1  # passing then takes a little of the oncoming lane
    section = replace(section, median=0.0) if single else section
    stage, _ = on_open_road(
        rng, section, lane=0, length=150.0, min_radius=20.0, oncoming=not single
    )
    side, swerve = section.kerb_side, []
    if stage.happens(0.8):
        body, station = random_vehicle(rng), stage.start + rng.uniform(60.0, 115.0)
        edge = rng.uniform(0.3, 0.7)  # m from the lane's middle
        stage.add_prop(body, station, side * (edge + body.width / 2))
        swerve = [
            Cue(past=station - 32.0, offset=side * (edge - 1.8)),
            Cue(past=station + 6.0, offset=0.0),
        ]
    if stage.happens(0.8):
        stage.pace = rng.uniform(0.55, 0.9) * stage.limit
        ahead = rng.uniform(14.0, 22.0) + 0.8 * stage.speed
        stage.add_driver(random_body(rng, Kind.CAR), ahead, stage.pace, *swerve)
    return stage


def lead_brakes(rng: np.random.Generator) -> Stage:
    """The vehicle ahead brakes to a stop and drives on, sometimes twice."""
    stage, road = on_open_road(rng, any_section(rng))
    stage.add_traffic(road.other_lanes, spacing=(50.0, 150.0))
    stage.pace, cues, driving = rng.uniform(0.8, 1.0) * stage.limit, [], rng.uniform(2.0, 6.0)
    for _ in range(rng.choice(3, p=[0.2, 0.55, 0.25])):
        braking = rng.uniform(2.5, 5.5)
        halt = stage.pace / braking + rng.uniform(1.0, 3.5)
        cues += [Cue(after=driving, speed=0.0, braking=braking), Cue(after=halt, speed=stage.pace)]
        stage.delay, driving = stage.delay + halt + 3.0, rng.uniform(3.0, 6.0)
    ahead = rng.uniform(10.0, 18.0) + 1.2 * stage.speed
    stage.add_driver(random_vehicle(rng), ahead, stage.pace, *cues)
    return stage


def fork(rng: np.random.Generator) -> Stage:
    """An obstacle in the middle of three free lanes."""
    stage, _ = on_open_road(rng, any_section(rng, min_lanes=3), lane=1, length=115.0)
    if stage.happens(0.85):
        stage.add_prop(_obstacle(rng), stage.start + rng.uniform(50.0, 85.0))
    return stage


def blocked_lane(rng: np.random.Generator) -> Stage:
    """An obstacle in an outer lane, and traffic in the next."""
    section = any_section(rng, min_lanes=2)
    stage, road = on_open_road(rng, section, lane=int(rng.choice([0, section.lanes - 1])))
    beside = road.offset_of(1 if road.lane == 0 else road.lane - 1)
    ahead, speed = rng.uniform(-5.0, 15.0), rng.uniform(0.8, 1.0) * stage.limit
    for _ in range(rng.integers(1, 4)):
        stage.add_driver(random_vehicle(rng), max(ahead, 4.0 - stage.start), speed, offset=beside)
        ahead -= rng.uniform(16.0, 24.0)
    if stage.happens(0.85):
        stage.add_prop(_obstacle(rng), stage.start + rng.uniform(55.0, 90.0))
        stage.delay = 10.0
    return stage


def cut_in(rng: np.random.Generator) -> Stage:
    """A slow vehicle in the next lane pulls in just ahead."""
    stage, road = on_open_road(rng, any_section(rng, min_lanes=2), length=140.0)
    neighbours = [lane for lane in (road.lane - 1, road.lane + 1) if 0 <= lane < road.section.lanes]
    speed, cues = rng.uniform(0.35, 0.55) * stage.limit, []
    if stage.happens(0.8):
        gap, slow = (rng.uniform(6.0, 10.0), 1.0), rng.uniform(4.0, 6.0)
        merge = Cue(
            ego_within=gap, offset=0.0, shift_length=max(speed * rng.uniform(2.0, 3.0), 10.0)
        )
        cues, stage.delay = [merge, Cue(after=slow, speed=stage.limit)], slow
    body = random_body(rng, Kind.CYCLIST) if stage.happens(0.12) else random_vehicle(rng)
    offset = road.offset_of(int(rng.choice(neighbours)))
    stage.add_driver(body, rng.uniform(32.0, 45.0), speed, *cues, offset=offset)
    return stage


def pedestrian(rng: np.random.Generator) -> Stage:
    """Someone at the kerb walks out as the car nears, at a zebra or anywhere."""
    ahead = rng.uniform(60.0, 90.0)
    crossing = ahead if rng.random() < 0.5 else None
    stage, road = on_open_road(rng, any_section(rng), length=115.0, crossing=crossing)
    station, side = stage.start + ahead, road.section.kerb_side
    stage.clear_props(station, 18.0)
    speed, axis = rng.uniform(1.1, 1.8), -road.section.offset(road.lane)
    kerbs = axis + side * (road.section.half_width + 0.8) * np.array([1, -1])
    # Far enough from the lane that a driver who brakes at the first step can stop.
    start = side * max(side * kerbs[0], 2.8 * speed + DEFAULT_VEHICLE.width / 2)
    cues: tuple[Cue, ...] = ()
    if stage.happens(0.8):
        cues = (Cue(ego_within=(abs(start) * 0.3 + 3.0, abs(start) / speed), speed=speed),)
        stage.delay = 6.0
    body = random_body(rng, Kind.PEDESTRIAN)
    stage.add_walker(body, station, start, kerbs[1] - side * 40.0, *cues)
    return stage


def junction(rng: np.random.Generator) -> Stage:
    """No lights, and a few vehicles in a row are due where their way meets the ego's."""
    stage, approaches = at_junction(rng, signalled=False)
    if stage.happens(0.8):
        stage.delay = 25.0
        taken = add_crossing_traffic(stage, approaches, count=int(rng.integers(2, 5)))
        stage.add_traffic([lane for lane in approaches if lane != taken], spacing=(150.0, 400.0))
    return stage


def traffic_light(rng: np.random.Generator) -> Stage:
    """The light is red, changes on the approach, or stays green."""
    stage, approaches = at_junction(rng, signalled=True)
    assert stage.lights is not None
    line, _, lane, light = stage.route.junctions(stage.road_map)[0]
    due, lights = stage.arrival(line - DEFAULT_VEHICLE.axle_to_front), stage.lights
    stage.add_traffic(approaches, spacing=(60.0, 200.0))
    may_wait_for_gap = stage.road_map.lanes[lane].turns
    if stage.happens(0.25):
        stage.lights = replace(lights, green_time=90.0).turning_green(light, -1.0)
        stage.delay = 15.0 * may_wait_for_gap
        return stage
    # The light is red when an unhindered car arrives, and may have been amber a moment before.
    red_time = lights.period - lights.green_time - AMBER_TIME
    wait = red_time - rng.uniform(0.3, 2.0) if stage.happens(0.35) else rng.uniform(2.0, 9.0)
    stage.lights = lights.turning_green(light, due + wait)
    stage.delay = wait + 3.0 + lights.period * may_wait_for_gap
    return stage


def recovery(rng: np.random.Generator) -> Stage:
    """The car starts well off the lane's middle and askew, but with room to save it."""
    stage, road = on_open_road(rng, any_section(rng), length=100.0, oncoming=False)
    stage.clear_props(stage.start + 10.0, 35.0)
    section, side = road.section, road.section.kerb_side
    kerb = side * road.offset_of(-0.5) + section.shoulder
    middle = side * road.offset_of(section.lanes - 0.5) - (0.0 if section.median else 1.5)
    stage.speed = rng.uniform(0.2, 0.7) * stage.limit
    for _ in range(200 if stage.happens(0.85) else 0):
        offset, angle = rng.uniform(-2.0, 2.0), rng.uniform(-0.4, 0.4)
        swing = np.sin(angle) * (
            DEFAULT_VEHICLE.axle_to_front + 0.5 * stage.speed + abs(angle) * stage.speed**2 / 5
        )
        fits = all(
            middle + DEFAULT_VEHICLE.width / 2 < side * d < kerb - DEFAULT_VEHICLE.width / 2
            for d in (offset, offset + swing)
        )
        if fits and (abs(offset) > 0.8 or abs(angle) > 0.15):
            stage.offset, stage.angle = offset, angle
            break
    return stage


def _obstacle(rng: np.random.Generator) -> Body:
    return random_body(rng, Kind.OBJECT) if rng.random() < 0.35 else random_vehicle(rng, 0.25)


FAMILIES: dict[str, Callable[[np.random.Generator], Stage]] = {
    family.__name__.replace("_", "-"): family
    for family in (
        curves,
        lead_brakes,
        fork,
        blocked_lane,
        cut_in,
        pedestrian,
        junction,
        traffic_light,
        recovery,
    )
}
