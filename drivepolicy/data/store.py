"""One self-contained HDF5 file for each drive. docs/data.md describes the layout."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import shapely

from drivepolicy.base.errors import InputError, NewerFormatError
from drivepolicy.base.files import atomic_path
from drivepolicy.geometry.cameras import Rig
from drivepolicy.geometry.polyline import Polyline
from drivepolicy.world.boxes import BoxLog
from drivepolicy.world.roadmap import Lane, Marking, Paint, RoadMap
from drivepolicy.world.route import Route
from drivepolicy.world.scene import EgoLog, Keyframes, Scene
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

FORMAT_VERSION = 1
_OPTIONAL = ("ego_from_lidar", "advice", "start_time")
_FILTERED_MOTION = "filtered_motion"  # beside `ego`, whose keys are fixed in this format
_SURFACES = ("drivable", "walkways", "crossings")


@dataclass(frozen=True, eq=False)
class SceneHeader:
    """Enough to list a scene's samples without reading the rest."""

    path: Path
    version: tuple[int, int]  # the file's time stamp and size
    name: str
    split: str
    cameras: tuple[str, ...]
    tokens: tuple[str, ...]
    has_photo: np.ndarray  # [keyframe, camera]
    time_left: np.ndarray  # [keyframe]: seconds until the drive ends
    has_advice: bool
    has_map: bool
    has_boxes: bool
    start_time: float | None  # as in `Scene`
    stamp: str | None  # of all that a converter made it from


def write_scene(
    path: Path, scene: Scene, photos: Mapping[tuple[int, int], bytes], stamp: str | None = None
) -> None:
    """`photos` holds a JPEG for each (keyframe, camera) that has one."""
    with atomic_path(path) as partial, h5py.File(partial, "w") as file:
        file.attrs.update(format_version=FORMAT_VERSION, name=scene.name, split=scene.split)
        if stamp is not None:
            file.attrs["stamp"] = stamp
        for name, columns in _groups(scene):
            _write(file, name, columns)
        for name, array in _optional_arrays(scene).items():
            file[name] = array
        for (keyframe, camera), jpeg in photos.items():
            file[f"photos/{keyframe}/{camera}"] = np.frombuffer(jpeg, np.uint8)


def fingerprint(scene: Scene) -> str:
    """Equal for scenes that would be stored alike."""
    digest = hashlib.sha256(repr((scene.name, scene.split)).encode())
    for columns in (*dict(_groups(scene)).values(), _optional_arrays(scene)):
        for key, value in columns.items():
            digest.update(key.encode() + np.asarray(value).tobytes())
    return digest.hexdigest()


def _optional_arrays(scene: Scene) -> dict[str, Any]:
    arrays = {name: getattr(scene, name) for name in _OPTIONAL}
    arrays[_FILTERED_MOTION] = scene.ego.filtered_motion
    return {name: array for name, array in arrays.items() if array is not None}


def _groups(scene: Scene) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for name in ("ego", "keyframes", "rig", "boxes"):
        if (part := getattr(scene, name)) is not None:
            keys = (key for key in part.__dataclass_fields__ if key != _FILTERED_MOTION)
            yield name, {key: getattr(part, key) for key in keys}
    if scene.vehicle != DEFAULT_VEHICLE:
        yield "vehicle", asdict(scene.vehicle)
    route = scene.route
    yield (
        "route",
        {"points": route.path.points, "lanes": route.lanes, "lane_starts": route.lane_starts},
    )
    if scene.road_map is not None:
        yield "map", _map_columns(scene.road_map)


def read_scene(path: Path) -> Scene:
    with _open(path) as file:
        route = _read(file["route"])
        return Scene(
            name=file.attrs["name"],
            split=file.attrs["split"],
            ego=EgoLog(**_read(file["ego"]), filtered_motion=_optional(file, _FILTERED_MOTION)),
            keyframes=Keyframes(**_read(file["keyframes"])),
            rig=Rig(**_read(file["rig"])),
            route=Route(Polyline(route.pop("points")), **route),
            road_map=_map_from_columns(_read(file["map"])) if "map" in file else None,
            boxes=BoxLog(**_read(file["boxes"])) if "boxes" in file else None,
            vehicle=Vehicle(**_read(file["vehicle"])) if "vehicle" in file else DEFAULT_VEHICLE,
            **{name: _optional(file, name) for name in _OPTIONAL},
        )


def read_header(path: Path) -> SceneHeader:
    with _open(path) as file:
        cameras, tokens, has_photo = (
            _value(file[key]) for key in ("rig/names", "keyframes/tokens", "keyframes/has_photo")
        )
        name, split, times = file.attrs["name"], file.attrs["split"], file["ego/times"][()]
        time_left = times[-1] - times[file["keyframes/frames"][()]]
        status = path.stat()
        return SceneHeader(
            path,
            (status.st_mtime_ns, status.st_size),
            name,
            split,
            cameras,
            tokens,
            has_photo,
            time_left,
            "advice" in file,
            "map" in file,
            "boxes" in file,
            _optional(file, "start_time"),
            file.attrs.get("stamp"),
        )


def read_jpegs(path: Path, keyframe: int, cameras: Sequence[int]) -> list[np.ndarray]:
    with _open(path) as file:
        return [file[f"photos/{keyframe}/{camera}"][()] for camera in cameras]


@contextmanager
def _open(path: Path) -> Iterator[h5py.File]:
    try:
        # Files are replaced whole and never changed, so locks would only trouble network drives.
        with h5py.File(path, "r", locking=False) as file:
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise NewerFormatError(
                    f"{path} has scene format {version}, but this drivepolicy reads up to "
                    f"{FORMAT_VERSION}; upgrade drivepolicy"
                )
            yield file
    except (OSError, KeyError) as error:
        raise InputError(
            f"{path} is not a readable scene file ({error}); "
            "delete it, and convert or generate again"
        ) from error


def _write(file: h5py.File, name: str, columns: Mapping[str, Any]) -> None:
    group = file.create_group(name)
    for key, value in columns.items():
        if isinstance(value, tuple):
            group.create_dataset(key, data=list(value), dtype=h5py.string_dtype())
        else:
            large = np.size(value) > 2000
            group.create_dataset(key, data=value, compression="gzip" if large else None)


def _read(group: h5py.Group) -> dict[str, Any]:
    return {key: _value(column) for key, column in group.items()}


def _optional(file: h5py.File, name: str) -> Any:
    return file[name][()] if name in file else None


def _value(column: h5py.Dataset) -> Any:
    return tuple(column.asstr()[()]) if column.dtype == object else column[()]


def _map_columns(road_map: RoadMap) -> dict[str, np.ndarray]:
    lanes, markings = road_map.lanes, road_map.markings
    return {
        **_ragged("lane_points", [lane.centre.points for lane in lanes], np.empty((0, 2))),
        **_ragged("lane_successors", [lane.successors for lane in lanes], np.empty(0, int)),
        "lane_widths": np.array([lane.width for lane in lanes]),
        "lane_speed_limits": np.array([lane.speed_limit for lane in lanes]),
        "lane_in_junction": np.array([lane.in_junction for lane in lanes], bool),
        "lane_lights": np.array([lane.light for lane in lanes], int),
        **_ragged("marking_points", [mark.line.points for mark in markings], np.empty((0, 2))),
        "marking_paints": np.array([mark.paint for mark in markings], int),
        "lights": road_map.lights,
        **{name: np.frombuffer(getattr(road_map, name).wkb, np.uint8) for name in _SURFACES},
    }


def _map_from_columns(columns: dict[str, np.ndarray]) -> RoadMap:
    lanes = map(
        Lane,
        map(Polyline, _rows(columns, "lane_points")),
        columns["lane_widths"].tolist(),
        (tuple(row.tolist()) for row in _rows(columns, "lane_successors")),
        columns["lane_speed_limits"].tolist(),
        columns["lane_in_junction"].tolist(),
        columns["lane_lights"].tolist(),
    )
    lines = map(Polyline, _rows(columns, "marking_points"))
    markings = map(Marking, lines, map(Paint, columns["marking_paints"]))
    surfaces = {name: shapely.from_wkb(columns[name].tobytes()) for name in _SURFACES}
    return RoadMap(tuple(lanes), tuple(markings), lights=columns["lights"], **surfaces)


def _ragged(name: str, rows: Sequence[Any], empty: np.ndarray) -> dict[str, np.ndarray]:
    """Rows of different lengths, end to end, with the index at which each one ends."""
    values = np.concatenate([empty, *(np.asarray(row, empty.dtype) for row in rows)])
    return {name: values, f"{name}_ends": np.cumsum([len(row) for row in rows], dtype=int)}


def _rows(columns: dict[str, np.ndarray], name: str) -> list[np.ndarray]:
    return np.split(columns[name], columns[f"{name}_ends"])[:-1]
