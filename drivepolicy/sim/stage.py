"""A generated scenario while a family is setting it up."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from drivepolicy.control.bicycle import CarState
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.sim.scenario import Scenario
from drivepolicy.sim.speeds import curve_speeds
from drivepolicy.sim.town.builder import Town
from drivepolicy.sim.town.lights import LightPlan
from drivepolicy.sim.traffic import population
from drivepolicy.sim.traffic.actors import Actor, Body, Cue, Prop
from drivepolicy.sim.traffic.flow import Traffic
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.route import Route, route_through
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

_TIME_MARGIN, _TIME_SPARE = 1.35, 5.0  # times the free-flowing time, plus seconds
_WALKERS_CLEARING = 8.0  # m


@dataclass
class Stage:
    """A road, the ego's start on it, and everyone else. A scenario family returns one.

    Places along the ego's route are stations, in metres, and offsets are metres to its left.

    Attributes:
        rng: The source of all randomness in this scenario.
        road_map: The lanes and surfaces.
        route: The way that the ego is to take.
        start: The station of the ego's rear axle at the start.
        goal: The station that it must reach.
        speed: The ego's speed at the start, in m/s.
        offset: Its offset at the start.
        angle: Its yaw to the left of the route at the start, in radians.
        lights: The timing of the traffic lights, if there are any.
        actors: Everyone who moves.
        props: Everything that does not.
        pace: The speed in m/s to which traffic may hold the ego. The time limit allows for it.
        delay: The seconds that the hazards may cost. The time limit allows for them.
        clearings: x, y and radius of circles in which no scenery may block the view.
    """

    rng: np.random.Generator
    road_map: RoadMap
    route: Route
    start: float
    goal: float
    speed: float = field(default=0.0, init=False)
    offset: float = field(default=0.0, init=False)
    angle: float = field(default=0.0, init=False)
    lights: LightPlan | None = None
    actors: list[Actor] = field(default_factory=list)
    props: list[Prop] = field(default_factory=list)
    pace: float = np.inf
    delay: float = 0.0
    clearings: list[tuple[float, ...]] = field(default_factory=list)

    def __post_init__(self) -> None:
        """Most drives start rolling, and half of them a little off-centre."""
        rng = self.rng
        self.speed = 0.0 if rng.random() < 0.1 else rng.uniform(0.5, 1.0) * self.free_speeds()[0]
        if rng.random() < 0.5:
            self.offset, self.angle = rng.uniform(-0.35, 0.35), rng.uniform(-0.03, 0.03)

    @property
    def limit(self) -> float:
        """The speed limit at the start, in m/s."""
        return population.speed_limit(self.road_map, self.route.lane_at(self.start))

    def free_speeds(self) -> np.ndarray:
        """For each metre from the start to the goal, with nothing in the way."""
        stations = np.arange(self.start, self.goal)
        limits = [population.speed_limit(self.road_map, self.route.lane_at(s)) for s in stations]
        return curve_speeds(self.route.path.heading_at(stations), np.array(limits))

    def arrival(self, station: float) -> float:
        """The seconds that an unhindered ego would take to reach `station`."""
        speeds = np.minimum(self.free_speeds(), self.pace)[: int(station - self.start)]
        reachable = np.sqrt(self.speed**2 + 3.0 * np.arange(0.5, len(speeds)))
        return float((1 / np.minimum(speeds, reachable)).sum())

    def happens(self, chance: float) -> bool:
        """Draws whether something with this probability happens."""
        return self.rng.random() < chance

    def add_driver(
        self, body: Body, ahead: float, speed: float, *cues: Cue, offset: float = 0.0
    ) -> None:
        """Adds a vehicle on the ego's route, `ahead` metres from its start, at `speed` m/s."""
        self.actors.append(
            Actor(body, self.route, self.start + ahead, speed, speed, offset, cues=cues)
        )

    def add_walker(self, body: Body, station: float, start: float, end: float, *cues: Cue) -> None:
        """Adds someone who crosses the route at `station`, from the offset `start` towards `end`.

        They stand until a cue gives them a speed.
        """
        route = route_through(self.route.path.point_at([station] * 2, [start, end]))
        self.actors.append(Actor(body, route, station=0.0, speed=0.0, desired_speed=0.0, cues=cues))
        self.clearings += [(*route.path.point_at(x), _WALKERS_CLEARING) for x in (0.0, 15.0)]

    def add_prop(self, body: Body, station: float, offset: float = 0.0) -> None:
        """Adds something that stands still at `station`, and clears others away from it."""
        self.clear_props(station, 14.0)
        self.props.append(Prop(body, self.route.path.pose_at(station, offset)))

    def clear_props(self, station: float, radius: float) -> None:
        """Removes the props within `radius` metres of `station`."""
        point = self.route.path.point_at(station)
        self.props = [p for p in self.props if np.linalg.norm(p.pose[:2] - point) > radius]

    def clear_view(self, stations: ArrayLike, radius: float) -> None:
        """Keeps buildings, walls, hedges and trees `radius` metres away from `stations`."""
        self.clearings += [(x, y, radius) for x, y in self.route.path.point_at(stations).tolist()]

    def add_traffic(self, lanes: list[int] | range, spacing: tuple[float, float]) -> None:
        """Fills the map's `lanes` with vehicles, at a mean gap in the range `spacing` (m)."""
        ego = self.route.path.point_at(self.start)
        self.actors += [
            actor
            for actor in population.drivers_on(
                self.rng, self.road_map, lanes, self.rng.uniform(*spacing)
            )
            if np.linalg.norm(actor.route.path.point_at(actor.station) - ego) > 15.0
        ]

    def set_lights(self, lights: LightPlan) -> None:
        """Sets their timing, and allows the time for a wait at each one on the way."""
        passages = self.route.junctions(self.road_map)
        met = sum(x.light >= 0 and self.start < x.start < self.goal for x in passages)
        self.lights, self.delay = lights, self.delay + met * lights.period

    def add_street_life(self, town: Town) -> None:
        """Adds parked cars, and people on the pavements."""
        for way in town.ways:
            self.props += population.parked_along(self.rng, way)
            self.actors += population.walkers_along(self.rng, way)

    def scenario(self, vehicle: Vehicle = DEFAULT_VEHICLE) -> Scenario:
        """The stage is set for the default car. Another vehicle starts with its front where that
        car's would be, and reaches no further to the side, so that it meets the same hazards.
        """
        longer = vehicle.axle_to_front - DEFAULT_VEHICLE.axle_to_front
        wider = max(vehicle.width - DEFAULT_VEHICLE.width, 0.0) / 2
        offset = math.copysign(max(abs(self.offset) - wider, 0.0), self.offset)
        angle = self.angle * min(DEFAULT_VEHICLE.axle_to_front / vehicle.axle_to_front, 1.0)
        pose = self.route.path.pose_at(self.start - longer, offset) + np.array([0.0, 0.0, angle])
        road_map = self.road_map
        if clearings := self.clearings + [(*x.pose[:2], x.body.length / 2) for x in self.props]:
            road_map = replace(road_map, clearings=np.array(clearings))
        return Scenario(
            road_map=road_map,
            route=self.route,
            rig=surround_rig(),
            car=CarState(pose, self.speed, vehicle=vehicle),
            station=self.start - longer,
            goal=self.goal - longer,
            time_limit=_TIME_MARGIN * self.arrival(self.goal) + _TIME_SPARE + self.delay,
            others=partial(Traffic, road_map, self.route, self.actors, self.props, self.lights),
        )
