"""The episodes that a closed-loop run is made of."""

from dataclasses import dataclass, replace
from itertools import cycle, islice

from drivepolicy.base.choices import Split, TrafficMode
from drivepolicy.base.errors import InputError
from drivepolicy.base.progress import progress
from drivepolicy.base.seeds import derive_rng
from drivepolicy.data.dataset import Sample, SceneDataset, load_scene
from drivepolicy.data.store import SceneHeader
from drivepolicy.render.reproject import PhotoStore
from drivepolicy.sim.recorded import has_routes, on_its_map, replayed
from drivepolicy.sim.scenario import Scenario
from drivepolicy.sim.suite import Generated, Pool
from drivepolicy.world.planner import Needs
from drivepolicy.world.vehicle import Vehicle


@dataclass(frozen=True)
class Recorded:
    header: SceneHeader
    seed: int
    traffic: TrafficMode
    pool: Pool
    vehicle: Vehicle | None = None  # in place of the scene's own

    @property
    def name(self) -> str:
        return self.header.name

    def scenario(self) -> Scenario:
        scene = load_scene(self.header)
        if self.traffic == "generated":
            return on_its_map(scene, derive_rng(self.pool, self.name, self.seed), self.vehicle)
        photo_store = PhotoStore(
            scene, lambda k, cameras: Sample(self.header, k).whole_photos(cameras)
        )
        return replace(
            replayed(scene, self.traffic == "reactive", self.vehicle), photo_store=photo_store
        )

    def has_photos(self, needs: Needs) -> bool:
        keyframes = (Sample(self.header, k) for k in range(len(self.header.sample_ids)))
        return self.traffic != "generated" and any(k.has_photos_for(needs) for k in keyframes)


Case = Generated | Recorded


def recorded_cases(
    dataset: SceneDataset,
    split: Split,
    traffic: TrafficMode,
    episodes: int | None,
    seed: int,
    pool: Pool,
    vehicle: Vehicle | None = None,
) -> list[Recorded]:
    """Each scene once, or the first `episodes`. With generated traffic, the mapped ones in turn."""
    headers = dataset.scenes(split)
    if traffic != "generated":
        return [Recorded(header, seed, traffic, pool, vehicle) for header in headers[:episodes]]
    mapped = [h for h in progress(headers, "finding routes") if has_routes(load_scene(h))]
    if not mapped:
        raise InputError(
            f"no scene of {dataset.path} has a map with routes; use `traffic='replay'`"
        )
    turns = islice(
        cycle(mapped), seed % len(mapped), seed % len(mapped) + (episodes or len(mapped))
    )
    return [Recorded(header, seed + i, traffic, pool, vehicle) for i, header in enumerate(turns)]
