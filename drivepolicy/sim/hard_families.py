"""The families of the suite `hard`. Each hazard can be seen in time, and sometimes never comes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from drivepolicy.sim.places import OPEN_VIEW, add_stream, any_section, at_junction, on_open_road
from drivepolicy.sim.stage import Stage
from drivepolicy.sim.town.furniture import with_signs
from drivepolicy.sim.town.hard_layouts import roundabout as roundabout_town
from drivepolicy.sim.town.hard_layouts import slip_road
from drivepolicy.sim.town.streets import Section
from drivepolicy.sim.traffic.actors import Body, Cue, Prop, random_body, random_vehicle
from drivepolicy.sim.traffic.priority import conflicts_of
from drivepolicy.world.boxes import Kind
from drivepolicy.world.roadmap import Paint, Sign
from drivepolicy.world.route import route_along
from drivepolicy.world.vehicle import DEFAULT_VEHICLE


def motorway(rng: np.random.Generator) -> Stage:
    """At 80 to 130 km/h, the vehicle ahead brakes hard to a much lower speed."""
    stage, _ = _on_motorway(rng)
    stage.pace, cues = rng.uniform(0.85, 1.0) * stage.limit, []
    if stage.happens(0.8):
        slow, lasting = rng.uniform(0.2, 0.55) * stage.limit, rng.uniform(5.0, 8.0)
        braking = Cue(after=rng.uniform(2.0, 6.0), speed=slow, braking=rng.uniform(3.0, 6.0))
        cues, stage.delay = [braking, Cue(after=lasting, speed=stage.pace)], lasting + 4.0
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
        cues, stage.delay = [merge, Cue(after=lasting, speed=stage.limit)], lasting
    stage.add_driver(
        random_vehicle(rng, 0.35), rng.uniform(65.0, 85.0), speed, *cues, offset=offset
    )
    return stage


def _on_motorway(rng: np.random.Generator) -> tuple[Stage, float]:
    """Also returns the offset of a neighbouring lane, which has no other traffic."""
    limit = rng.choice([80, 100, 110, 120, 130]) / 3.6
    stage, road = on_open_road(rng, _main_road(rng, limit), length=16 * limit, min_radius=600.0)
    stage.speed, stage.angle = rng.uniform(0.85, 1.0) * limit, stage.angle / 3
    free = rng.choice([i for i in (road.lane - 1, road.lane + 1) if 0 <= i < road.section.lanes])
    stage.add_traffic([i for i in road.other_lanes if i != road.way.lanes[free]], (60.0, 160.0))
    return stage, road.offset_of(free)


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
        times = _times(rng, stage.arrival(joined - 20.0), rng.integers(2, 5), (1.8, 3.2))
        add_stream(stage, [town.ways[0].lanes[0], onward], meeting, times)
        stage.delay = 16.0
    return stage


def roundabout(rng: np.random.Generator) -> Stage:
    """Traffic on the ring has the right of way as the ego arrives. It leaves by any other arm."""
    section = replace(_one_lane(rng), median=rng.uniform(1.5, 3.0), shoulder=rng.uniform(0.3, 0.8))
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
        times = _times(rng, stage.arrival(joined - 4.0), rng.integers(2, 5), (2.2, 3.2))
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
            _add_rivals(stage, rivals, rng.integers(2, 5), late=4.0)
            stage.delay = 24.0
    return stage


def unprotected_turn(rng: np.random.Generator) -> Stage:
    """The ego turns across oncoming traffic, which has green too."""
    stage, rivals = _junction_with(rng, True, lambda stage, rival: not _is_across(stage, rival))
    _give_green(stage)
    if stage.happens(0.8):
        _add_rivals(stage, rivals, rng.integers(2, 6))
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
    add_stream(stage, chain, points[meeting], _times(stage.rng, due, count, (2.0, 3.0)))


def _times(
    rng: np.random.Generator, due: float, count: int, gaps: tuple[float, float]
) -> np.ndarray:
    """Seconds at which vehicles in a row pass a place. The first or second is there at `due`."""
    times = np.cumsum(rng.uniform(*gaps, count))
    return times - times[rng.integers(min(count, 2))] + due + rng.uniform(-0.25, 0.25)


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
    section = replace(_one_lane(rng), speed_limit=rng.choice([30, 40]) / 3.6)
    stage, _ = on_open_road(rng, section, length=120.0, min_radius=300.0, oncoming=False)
    station, side = stage.start + rng.uniform(50.0, 70.0), section.kerb_side
    stage.clear_view(station + np.arange(0.0, 80.0, 15.0), 12.0)
    if stage.happens(0.85):
        body = random_body(rng, Kind.OBJECT) if stage.happens(0.4) else _van(rng)
        stage.add_prop(body, station, side * (body.width / 2 + rng.uniform(-0.2, 0.1)))
        stage.delay = 6.0
        if stage.happens(0.85):
            times = _times(rng, stage.arrival(station), rng.integers(1, 5), (2.0, 3.5))
            add_stream(stage, [1], stage.route.path.point_at(station), times)
            stage.delay = 24.0
    return stage


def narrow_street(rng: np.random.Generator) -> Stage:
    """A one-way street without paint, between parked cars of which some stand well out."""
    gap = rng.uniform(2.9, 3.5)  # m between the two rows
    section = replace(_one_lane(rng), lane_width=gap, shoulder=2.0, speed_limit=30 / 3.6)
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
            stage.add_driver(body, ahead, speed, cue, offset=road.offset_of(lane))
            stage.actors[-1] = replace(stage.actors[-1], has_brake_lights=False)
            ahead += body.length / 2 + rng.uniform(2.2, 4.0) + 1.5 * speed
    stage.pace, stage.delay = 0.9 * stage.limit, (wait + 10.0) * jammed
    return stage


def _one_lane(rng: np.random.Generator) -> Section:
    paint = (None, Paint.WHITE_DASHED, Paint.YELLOW_DASHED)[rng.integers(3)]
    width, shoulder = rng.uniform(3.2, 3.9), rng.uniform(0.3, 0.8)
    section = replace(any_section(rng), lanes=1, median=0.0, centre_paint=paint)
    return replace(section, lane_width=width, shoulder=shoulder)


def _van(rng: np.random.Generator) -> Body:
    return Body(Kind.LORRY, *rng.uniform((5.2, 1.9, 2.2), (6.8, 2.2, 2.9)).tolist())


HARD_FAMILIES: dict[str, Callable[[np.random.Generator], Stage]] = {
    family.__name__.replace("_", "-"): family
    for family in (
        motorway,
        motorway_cut_in,
        merge,
        roundabout,
        stop_sign,
        unprotected_turn,
        right_of_way,
        hidden_pedestrian,
        overtake,
        narrow_street,
        unlit_queue,
    )
}
