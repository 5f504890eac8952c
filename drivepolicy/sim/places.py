"""The two places where families play: an open road, and a junction."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from drivepolicy.geometry.polyline import Polyline
from drivepolicy.sim.speeds import curve_speeds
from drivepolicy.sim.stage import Stage
from drivepolicy.sim.town.builder import Way
from drivepolicy.sim.town.layouts import grid_town, open_road, random_kerb_side
from drivepolicy.sim.town.streets import Section, random_section
from drivepolicy.sim.traffic import population
from drivepolicy.sim.traffic.actors import Actor, random_body, random_vehicle
from drivepolicy.sim.traffic.priority import conflicts_of, gives_way
from drivepolicy.world.boxes import Kind
from drivepolicy.world.roadmap import Paint
from drivepolicy.world.route import route_along
from drivepolicy.world.vehicle import DEFAULT_VEHICLE

OPEN_VIEW = 55.0  # m around a junction at which one must see the others come
_BEHIND, _BEYOND = 60.0, 110.0  # m of road before the start and past the goal


@dataclass(frozen=True)
class Road:
    """The street of an open-road stage.

    Attributes:
        section: Its cross-section.
        lane: The ego's, counted from the kerb from 0.
    """

    section: Section
    lane: int
    way: Way

    @property
    def other_lanes(self) -> list[int]:
        """The map's other lanes that run the ego's way, as `Stage.add_traffic` takes them."""
        return [index for lane, index in enumerate(self.way.lanes) if lane != self.lane]

    def offset_of(self, lane: float) -> float:
        """Returns the metres from the ego's lane to the left to another, counted from the kerb."""
        return self.section.offset(lane) - self.section.offset(self.lane)


def any_section(rng: np.random.Generator, min_lanes: int = 1) -> Section:
    """Returns a random cross-section of a road, with at least `min_lanes` each way."""
    return random_section(rng, random_kerb_side(rng), min_lanes)


def one_lane_section(rng: np.random.Generator) -> Section:
    """One lane each way, with a middle that may be crossed."""
    paint = (None, Paint.WHITE_DASHED, Paint.YELLOW_DASHED)[rng.integers(3)]
    width, shoulder = rng.uniform(3.2, 3.9), rng.uniform(0.3, 0.8)
    section = replace(any_section(rng), lanes=1, median=0.0, centre_paint=paint)
    return replace(section, lane_width=width, shoulder=shoulder)


def on_open_road(
    rng: np.random.Generator,
    section: Section,
    lane: int | None = None,
    length: float = 130.0,
    min_radius: float = 45.0,
    crossing: float | None = None,
    oncoming: bool = True,
) -> tuple[Stage, Road]:
    """Returns a stage on a winding road with parked cars and pedestrians, and that road.

    Args:
        rng: The family's generator.
        section: The road's cross-section.
        lane: The ego's, counted from the kerb from 0. By default it is random.
        length: Metres from the start to the goal.
        min_radius: That of the tightest bend, in metres. With 10,000 the road is all but straight.
        crossing: Puts a zebra crossing this many metres from the start.
        oncoming: Whether traffic comes the other way.
    """
    lane = int(rng.integers(section.lanes)) if lane is None else lane
    zebras = [] if crossing is None else [_BEHIND + crossing]
    town = open_road(rng, section, _BEHIND + length + _BEYOND, min_radius, zebras)
    way, opposite = town.ways
    route = route_along(town.road_map, [way.lanes[lane]])
    # Counted back from the zebra, since a lane is longer or shorter than the street's axis.
    anchor = way.street.axis.point_at(_BEHIND + (crossing or 0.0))
    start = route.path.project(anchor)[0] - (crossing or 0.0)
    stage = Stage(rng, town.road_map, route, start, start + length)
    stage.add_street_life(town)
    if oncoming:
        stage.add_traffic(opposite.lanes, spacing=(50.0, 200.0))
    return stage, Road(section, lane, way)


def at_junction(rng: np.random.Generator, signalled: bool) -> tuple[Stage, list[int]]:
    """Returns a stage whose route crosses one junction, and the other arms' lanes into it."""
    town = grid_town(rng, 1, 1, signalled=float(signalled))
    lanes = town.road_map.lanes
    ways_in = [way for way in town.ways if lanes[way.lanes[0]].successors]
    way = ways_in[rng.integers(len(ways_in))]
    by_exit: dict[Way, list[tuple[int, int, int]]] = {}
    for lane in way.lanes:
        for through in lanes[lane].successors:
            out = lanes[through].successors[0]
            exit_ = next(other for other in town.ways if out in other.lanes)
            by_exit.setdefault(exit_, []).append((lane, through, out))
    choices = list(by_exit.values())[rng.integers(len(by_exit))]
    route = route_along(town.road_map, choices[rng.integers(len(choices))])
    _, line, end = route.lane_starts
    stage = Stage(rng, town.road_map, route, line - rng.uniform(45.0, 75.0), end + 25.0)
    stage.lights = town.lights
    if not signalled:
        stage.clear_view([(line + end) / 2], OPEN_VIEW)
    stage.add_street_life(town)
    return stage, [lane for other in ways_in if other is not way for lane in other.lanes]


def add_crossing_traffic(stage: Stage, approaches: list[int], count: int) -> int | None:
    """Time a row of vehicles to meet an unhindered ego in its junction. Returns their lane."""
    rng, road_map, lanes = stage.rng, stage.road_map, stage.road_map.lanes
    [(line, _, own, _)] = stage.route.junctions(road_map)
    rivals = [
        (lane, through)
        for lane in approaches
        for through in lanes[lane].successors
        if through in conflicts_of(road_map).of(own) and not gives_way(lanes[through], lanes[own])
    ]
    if not rivals:
        return None
    rivals = [rival for rival in rivals if not lanes[rival[1]].turns] or rivals
    approach, through = rivals[rng.integers(len(rivals))]
    centre = lanes[through].centre
    along, aside = lanes[own].centre.project_all(centre.points)
    meeting = np.argmax(np.abs(aside) < np.abs(aside).min() + 1.0)
    due = stage.arrival(line + along[meeting] - DEFAULT_VEHICLE.axle_to_centre)

    speed = rng.uniform(0.85, 1.0) * lanes[approach].speed_limit
    path = route_along(road_map, [approach, through]).path
    end = lanes[approach].centre.length + centre.stations[meeting]
    # Whoever comes after the ego can give way to it, so the hazard is the first or second in line.
    headway = rng.uniform(2.0, 2.6)
    first = due - rng.uniform(0.0, 0.5) - headway * rng.integers(2)
    for seconds in first + headway * np.arange(count):
        station = _station_before(path, end, speed, seconds)
        if 0 < station < lanes[approach].centre.length - 15.0:
            actor = population.driver_on(
                rng, road_map, [approach, through], station, random_vehicle(rng)
            )
            stage.actors.append(replace(actor, speed=speed, desired_speed=speed, headway=0.5))
    return approach


def add_stream(
    stage: Stage, lanes: Sequence[int], point: np.ndarray, times: Iterable[float]
) -> None:
    """Adds cars that drive along `lanes`, give way to nobody, and pass `point` at `times`.

    The first that would have to start beyond the end of the map starts there, and is the last.
    """
    rng, route = stage.rng, route_along(stage.road_map, lanes)
    speed = rng.uniform(0.85, 1.0) * stage.road_map.lanes[lanes[0]].speed_limit
    end, behind = route.path.project(point)[0], np.inf
    for seconds in times:
        station = _station_before(route.path, end, speed, max(seconds, 0.0))
        if station < behind - 9.0:
            body, behind = random_body(rng, Kind.CAR), station
            stage.actors.append(
                Actor(body, route, station, speed, speed, headway=0.4, yields=False)
            )


def stream_times(
    rng: np.random.Generator, due: float, count: int, gaps: tuple[float, float]
) -> np.ndarray:
    """Seconds at which vehicles in a row pass a place. The first or second is there at `due`."""
    times = np.cumsum(rng.uniform(*gaps, count))
    return times - times[rng.integers(min(count, 2))] + due + rng.uniform(-0.25, 0.25)


def _station_before(path: Polyline, end: float, speed: float, seconds: float) -> float:
    """Where a driver is that long before it reaches the station `end`."""
    stations = np.arange(0.0, end)
    seconds_to_go = np.cumsum(1 / curve_speeds(path.heading_at(stations), speed)[::-1])
    return float(np.interp(seconds, seconds_to_go, stations[::-1]))
