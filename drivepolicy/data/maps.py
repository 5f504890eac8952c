"""Maps that come without logs. Each is one HDF5 file in a dataset's folder `maps`."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from drivepolicy.data.columns import map_columns, map_from_columns
from drivepolicy.data.store import read_attributes, read_columns, write_columns
from drivepolicy.world.roadmap import RoadMap

FOLDER = "maps"


@dataclass(frozen=True)
class MapHeader:
    path: Path
    version: tuple[int, int]  # the file's time stamp and size
    name: str
    split: str


def write_map(path: Path, name: str, split: str, road_map: RoadMap) -> None:
    write_columns(path, map_columns(road_map), {"name": name, "split": split})


def map_headers(dataset: Path) -> list[MapHeader]:
    headers = []
    for path in sorted((dataset / FOLDER).glob("[!.]*.h5")):
        status, attributes = path.stat(), read_attributes(path)
        version = status.st_mtime_ns, status.st_size
        headers.append(MapHeader(path, version, attributes["name"], attributes["split"]))
    return sorted(headers, key=lambda header: header.name)


@lru_cache(16)
def load_map(header: MapHeader) -> RoadMap:
    return map_from_columns(read_columns(header.path))
