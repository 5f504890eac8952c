"""Episodes on a dataset's maps: a random route among generated traffic."""

from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
import shapely

from drivepolicy.base.choices import Split
from drivepolicy.base.errors import InputError
from drivepolicy.base.progress import progress
from drivepolicy.base.seeds import derive_rng
from drivepolicy.data.dataset import SceneDataset, load_scene
from drivepolicy.data.maps import MapHeader, load_map
from drivepolicy.data.store import SceneHeader
from drivepolicy.sim.roaming import ROUTE_LENGTH, checked_length, random_route, roam
from drivepolicy.sim.scenario import Scenario
from drivepolicy.sim.stage import Stage
from drivepolicy.sim.suite import Pool
from drivepolicy.sim.town.lights import plan_for
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.route import Route
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

_START_RADIUS = 40.0  # m from a logged drive, so that the route stays within the stored map
_ATTEMPTS = 200
_EPISODES_PER_MAP = 50

Place = SceneHeader | MapHeader
_Way = tuple[RoadMap, Route, float]  # with the station of its start


@dataclass(frozen=True)
class Roaming:
    place: Place
    seed: int
    pool: Pool
    vehicle: Vehicle | None = None  # by default a scene's own
    route_length: float = ROUTE_LENGTH

    @property
    def name(self) -> str:
        return self.place.name

    def scenario(self) -> Scenario:
        rng = derive_rng(self.pool, self.name, self.seed)
        stage = _stage(self.place, rng, self.route_length)
        # A map on which this draw finds no route still has the one for which it was chosen.
        stage = stage or _stage(self.place, derive_rng(self.name), self.route_length)
        assert stage is not None
        if isinstance(self.place, MapHeader):
            return stage.scenario(self.vehicle or DEFAULT_VEHICLE)
        scene = load_scene(self.place)
        return replace(stage.scenario(self.vehicle or scene.vehicle), rig=scene.rig)


def roaming_cases(
    dataset: SceneDataset,
    split: Split,
    episodes: int | None,
    seed: int,
    pool: Pool,
    vehicle: Vehicle | None = None,
    route_length: float | None = None,
) -> list[Roaming]:
    """The maps that have such routes, in turn. By default, a scene's map comes once."""
    route_length = checked_length(route_length)
    places = [
        place
        for place in progress(dataset.places(split), "finding routes")
        if _route(place, derive_rng(place.name), route_length)
    ]
    if not places:
        raise InputError(
            f"no map of {dataset.path} has a route of {route_length:g} m; choose other "
            "`data`, or a shorter `route_length`"
        )
    first = seed % len(places)
    episodes = episodes or len(places) * (1 if dataset.headers else _EPISODES_PER_MAP)
    turns = islice(cycle(places), first, first + episodes)
    return [Roaming(place, seed + i, pool, vehicle, route_length) for i, place in enumerate(turns)]


def _route(place: Place, rng: np.random.Generator, length: float) -> _Way | None:
    if isinstance(place, MapHeader):
        road_map = load_map(place)
        nearby = list(range(len(road_map.lanes)))
    elif (scene := load_scene(place)).road_map is not None:
        road_map, drive = scene.road_map, scene.ego.poses[scene.keyframes.frames, :2]
        found = road_map.lane_areas.query(shapely.MultiPoint(drive), "dwithin", _START_RADIUS)
        nearby = sorted(found.tolist())
    else:
        return None
    firsts = [lane for lane in nearby if not road_map.lanes[lane].in_junction]
    way = random_route(road_map, firsts, rng, _ATTEMPTS, length)
    return way and (road_map, *way)


def _stage(place: Place, rng: np.random.Generator, length: float) -> Stage | None:
    if (way := _route(place, rng, length)) is None:
        return None
    stage = roam(rng, *way, length)
    if len(lights := stage.road_map.lights):
        stage.set_lights(plan_for(lights, rng))
    return stage
