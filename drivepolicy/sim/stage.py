"""A generated scenario while a family is setting it up."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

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
from drivepolicy.world.route import Route

_TIME_MARGIN, _TIME_SPARE = 1.35, 5.0  # times the free-flowing time, plus seconds


@dataclass
class Stage:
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
    pace: float = np.inf  # m/s to which the traffic ahead may hold the ego
    delay: float = 0.0  # s that the hazards may cost

    def __post_init__(self) -> None:
        """Most drives start rolling, and half of them a little off-centre."""
        rng = self.rng
        self.speed = 0.0 if rng.random() < 0.1 else rng.uniform(0.5, 1.0) * self.free_speeds()[0]
        if rng.random() < 0.5:
            self.offset, self.angle = rng.uniform(-0.35, 0.35), rng.uniform(-0.03, 0.03)

    @property
    def limit(self) -> float:
        return population.speed_limit(self.road_map, self.route.lane_at(self.start))

    def free_speeds(self) -> np.ndarray:
        """For each metre from the start to the goal, with nothing in the way."""
        stations = np.arange(self.start, self.goal)
        limits = [population.speed_limit(self.road_map, self.route.lane_at(s)) for s in stations]
        return curve_speeds(self.route.path.heading_at(stations), np.array(limits))

    def arrival(self, station: float) -> float:
        """When an unhindered car would get there."""
        speeds = np.minimum(self.free_speeds(), self.pace)[: int(station - self.start)]
        reachable = np.sqrt(self.speed**2 + 3.0 * np.arange(0.5, len(speeds)))
        return float((1 / np.minimum(speeds, reachable)).sum())

    def happens(self, chance: float) -> bool:
        return self.rng.random() < chance

    def add_driver(
        self, body: Body, ahead: float, speed: float, *cues: Cue, offset: float = 0.0
    ) -> None:
        """On the ego's own route, `ahead` metres from its start."""
        self.actors.append(
            Actor(body, self.route, self.start + ahead, speed, speed, offset, cues=cues)
        )

    def add_prop(self, body: Body, station: float, offset: float = 0.0) -> None:
        self.clear_props(station, 14.0)
        self.props.append(Prop(body, self.route.path.pose_at(station, offset)))

    def clear_props(self, station: float, radius: float) -> None:
        point = self.route.path.point_at(station)
        self.props = [p for p in self.props if np.linalg.norm(p.pose[:2] - point) > radius]

    def add_traffic(self, lanes: list[int] | range, spacing: tuple[float, float]) -> None:
        """Leaves the ego room to start in."""
        ego = self.route.path.point_at(self.start)
        self.actors += [
            actor
            for actor in population.drivers_on(
                self.rng, self.road_map, lanes, self.rng.uniform(*spacing)
            )
            if np.linalg.norm(actor.route.path.point_at(actor.station) - ego) > 15.0
        ]

    def add_street_life(self, town: Town) -> None:
        for way in town.ways:
            self.props += population.parked_along(self.rng, way)
            self.actors += population.walkers_along(self.rng, way)

    def scenario(self) -> Scenario:
        pose = self.route.path.pose_at(self.start, self.offset) + np.array([0.0, 0.0, self.angle])
        return Scenario(
            road_map=self.road_map,
            route=self.route,
            rig=surround_rig(),
            car=CarState(pose, self.speed),
            station=self.start,
            goal=self.goal,
            time_limit=_TIME_MARGIN * self.arrival(self.goal) + _TIME_SPARE + self.delay,
            others=partial(
                Traffic, self.road_map, self.route, self.actors, self.props, self.lights
            ),
        )
