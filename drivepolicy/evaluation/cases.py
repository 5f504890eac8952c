"""The episodes that a closed-loop run is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from drivepolicy.base.choices import Split, TrafficMode
from drivepolicy.base.errors import InputError
from drivepolicy.data.dataset import Sample, SceneDataset, load_scene
from drivepolicy.data.roaming import Roaming, roaming_cases
from drivepolicy.data.store import SceneHeader
from drivepolicy.render.reproject import PhotoStore
from drivepolicy.sim.recorded import replayed
from drivepolicy.sim.scenario import Scenario
from drivepolicy.sim.suite import Generated, Pool
from drivepolicy.world.planner import Needs
from drivepolicy.world.vehicle import Vehicle


@dataclass(frozen=True)
class Recorded:
    header: SceneHeader
    seed: int
    reactive: bool  # whether its traffic brakes for the ego
    vehicle: Vehicle | None = None  # in place of the scene's own

    @property
    def name(self) -> str:
        return self.header.name

    def scenario(self) -> Scenario:
        scene = load_scene(self.header)
        photo_store = PhotoStore(
            scene, lambda k, cameras: Sample(self.header, k).whole_photos(cameras)
        )
        return replace(replayed(scene, self.reactive, self.vehicle), photo_store=photo_store)

    def has_photos(self, needs: Needs) -> bool:
        keyframes = (Sample(self.header, k) for k in range(len(self.header.sample_ids)))
        return any(keyframe.has_photos_for(needs) for keyframe in keyframes)


Case = Generated | Recorded | Roaming


def scene_of(case: Case) -> SceneHeader | None:
    """The recorded scene in which it plays, if any."""
    if isinstance(case, Roaming) and isinstance(case.place, SceneHeader):
        return case.place
    return case.header if isinstance(case, Recorded) else None


def dataset_cases(
    dataset: SceneDataset,
    split: Split,
    traffic: TrafficMode | None,
    episodes: int | None,
    seed: int,
    pool: Pool,
    vehicle: Vehicle | None = None,
    route_length: float | None = None,
) -> Sequence[Recorded | Roaming]:
    """Each scene once, or the first `episodes`. With generated traffic, the maps in turn."""
    if traffic == "generated" or (traffic is None and not dataset.headers):
        return roaming_cases(dataset, split, episodes, seed, pool, vehicle, route_length)
    if route_length is not None:
        raise InputError("a replay keeps its own route; `route_length` needs `traffic='generated'`")
    headers = dataset.scenes(split)[:episodes]
    if dataset.maps and not dataset.is_whole:
        raise InputError(f"{dataset.maps[0].name} has no log to replay; give `traffic='generated'`")
    return [Recorded(header, seed, traffic == "reactive", vehicle) for header in headers]
