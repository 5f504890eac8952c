"""Maps that come without logs. Each is one HDF5 file in a dataset's folder `maps`."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from drivepolicy.base.errors import InputError, NewerFormatError
from drivepolicy.data.columns import map_columns, map_from_columns
from drivepolicy.data.store import checksum_of, read_attributes, read_columns, write_columns
from drivepolicy.world.roadmap import RoadMap

FOLDER = "maps"


@dataclass(frozen=True)
class MapHeader:
    path: Path
    version: tuple[int, int]  # the file's time stamp and size
    name: str
    split: str
    content: str  # its checksum


def write_map(path: Path, name: str, split: str, road_map: RoadMap) -> bool:
    """Returns False, and writes nothing, if another map is stored there."""
    columns = map_columns(road_map)
    try:
        return checksum_of(read_columns(path)) == checksum_of(columns)
    except NewerFormatError:
        raise
    except InputError:  # there is none yet, or it is damaged
        write_columns(path, columns, {"name": name, "split": split})
    return True


def map_headers(dataset: Path) -> list[MapHeader]:
    headers = []
    for path in sorted((dataset / FOLDER).glob("[!.]*.h5")):
        status, attributes = path.stat(), read_attributes(path)
        version = status.st_mtime_ns, status.st_size
        fields = (attributes[key] for key in ("name", "split", "checksum"))
        headers.append(MapHeader(path, version, *fields))
    return sorted(headers, key=lambda header: header.name)


@lru_cache(16)
def load_map(header: MapHeader) -> RoadMap:
    return map_from_columns(read_columns(header.path))
