"""A scene as named arrays. The names are those of the scene file, and never change."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np
import shapely

from drivepolicy.geometry.cameras import Rig
from drivepolicy.geometry.polyline import Polyline
from drivepolicy.world.boxes import BoxLog
from drivepolicy.world.roadmap import Lane, Marking, Paint, RoadMap, Sign
from drivepolicy.world.route import Route
from drivepolicy.world.scene import EgoLog, Keyframes, Scene
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

Columns = dict[str, Any]  # arrays, numbers and tuples of strings, by "group/key" or "key"

_STORED_KEYS = {
    "ego": "times world_from_ego speeds first_speed_is_late",
    "keyframes": "tokens frames has_photo ego_from_photo signals",
    "rig": "names sizes intrinsics ego_from_camera",
    "route": "lanes lane_starts",
    "boxes": "times track_ids track_categories track_kinds step track world_from_box sizes "
    "lidar_points radar_points braking",
    "vehicle": "length width wheelbase rear_overhang",
}
# A field that is renamed gets a row here, and keeps its stored key.
_FIELD_OF_KEY = {"keyframes/tokens": "sample_ids"}
_SURFACES = ("drivable", "walkways", "crossings")


def columns_of(scene: Scene) -> Columns:
    groups = {
        group: {key: getattr(part, _field_name(group, key)) for key in keys.split()}
        for group, keys in _STORED_KEYS.items()
        if (part := getattr(scene, group)) is not None
    }
    groups["route"]["points"] = scene.route.path.points
    if scene.road_map is not None:
        groups["map"] = map_columns(scene.road_map)
    if scene.vehicle == DEFAULT_VEHICLE:
        del groups["vehicle"]
    optional = {
        "ego_from_lidar": scene.ego_from_lidar,
        "advice": scene.dagger_labels,
        "candidates": scene.dagger_candidates,
        "start_time": scene.start_time,
        "filtered_motion": scene.ego.filtered_motion,
        "commands": scene.route.commands,
    }
    columns = {f"{group}/{key}": x for group, own in groups.items() for key, x in own.items()}
    return columns | {key: value for key, value in optional.items() if value is not None}


def scene_of(columns: Columns, name: str, split: str, drive_id: str | None) -> Scene:
    groups: dict[str, Columns] = {}
    for path, value in columns.items():
        group, _, key = path.rpartition("/")
        groups.setdefault(group, {})[_field_name(group, key)] = value
    route, boxes = groups["route"], BoxLog(**groups["boxes"]) if "boxes" in groups else None
    road_map = map_from_columns(groups["map"]) if "map" in groups else None
    if road_map and boxes and road_map.scenery is None:
        road_map = replace(road_map, clearings=_clearings(boxes))
    return Scene(
        name=name,
        split=split,
        ego=EgoLog(**groups["ego"], filtered_motion=columns.get("filtered_motion")),
        keyframes=Keyframes(**groups["keyframes"]),
        rig=Rig(**groups["rig"]),
        route=Route(Polyline(route.pop("points")), **route, commands=columns.get("commands")),
        road_map=road_map,
        boxes=boxes,
        ego_from_lidar=columns.get("ego_from_lidar"),
        dagger_labels=columns.get("advice"),
        dagger_candidates=columns.get("candidates"),
        vehicle=Vehicle(**groups["vehicle"]) if "vehicle" in groups else DEFAULT_VEHICLE,
        start_time=columns.get("start_time"),
        drive_id=drive_id,
    )


def _clearings(boxes: BoxLog) -> np.ndarray:
    """Logged people and cars are often off the road, and must not be inside a building."""
    return np.column_stack([boxes.world_from_box[:, :2, 3], boxes.sizes[:, 0] / 2 + 0.5])


def _field_name(group: str, key: str) -> str:
    return _FIELD_OF_KEY.get(f"{group}/{key}", key)


def map_columns(road_map: RoadMap) -> dict[str, np.ndarray]:
    lanes, markings = road_map.lanes, road_map.markings
    surfaces = _SURFACES + ("overpasses",) * (not road_map.overpasses.is_empty)
    optional = {} if road_map.scenery is None else {"scenery": road_map.scenery}
    if len(road_map.signs):
        optional |= {"signs": road_map.signs, "lane_signs": np.array([x.sign for x in lanes], int)}
    return {
        **optional,
        **_ragged("lane_points", [lane.centre.points for lane in lanes], np.empty((0, 2))),
        **_ragged("lane_successors", [lane.successors for lane in lanes], np.empty(0, int)),
        "lane_widths": np.array([lane.width for lane in lanes]),
        "lane_speed_limits": np.array([lane.speed_limit for lane in lanes]),
        "lane_in_junction": np.array([lane.in_junction for lane in lanes], bool),
        "lane_lights": np.array([lane.light for lane in lanes], int),
        **_ragged("marking_points", [mark.line.points for mark in markings], np.empty((0, 2))),
        "marking_paints": np.array([mark.paint for mark in markings], int),
        "lights": road_map.lights,
        **{name: np.frombuffer(getattr(road_map, name).wkb, np.uint8) for name in surfaces},
    }


def map_from_columns(columns: dict[str, np.ndarray]) -> RoadMap:
    lanes = map(
        Lane,
        map(Polyline, _rows(columns, "lane_points")),
        columns["lane_widths"].tolist(),
        (tuple(row.tolist()) for row in _rows(columns, "lane_successors")),
        columns["lane_speed_limits"].tolist(),
        columns["lane_in_junction"].tolist(),
        columns["lane_lights"].tolist(),
        map(Sign, columns.get("lane_signs", repeat(Sign.NONE))),
    )
    lines = map(Polyline, _rows(columns, "marking_points"))
    markings = map(Marking, lines, map(Paint, columns["marking_paints"]))
    stored = _SURFACES + ("overpasses",) * ("overpasses" in columns)
    surfaces = {name: shapely.from_wkb(columns[name].tobytes()) for name in stored}
    tables = {name: columns[name] for name in ("lights", "signs", "scenery") if name in columns}
    return RoadMap(tuple(lanes), tuple(markings), **tables, **surfaces)


def _ragged(name: str, rows: Sequence[Any], empty: np.ndarray) -> dict[str, np.ndarray]:
    """Rows of different lengths, end to end, with the index at which each one ends."""
    values = np.concatenate([empty, *(np.asarray(row, empty.dtype) for row in rows)])
    return {name: values, f"{name}_ends": np.cumsum([len(row) for row in rows], dtype=int)}


def _rows(columns: dict[str, np.ndarray], name: str) -> list[np.ndarray]:
    return np.split(columns[name], columns[f"{name}_ends"])[:-1]
