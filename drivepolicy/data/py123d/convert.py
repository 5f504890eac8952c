"""From any part of py123d's data folder to drafts of scenes, and to maps that have no logs."""

import math
import os
import re
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import shapely
from py123d.api.map.arrow.arrow_map_api import ArrowMapAPI
from py123d.api.scene.arrow.arrow_scene_api import ArrowSceneAPI

from drivepolicy.base.errors import InputError
from drivepolicy.data.cropping import surroundings
from drivepolicy.data.drafts import (
    Draft,
    Drive,
    Gaps,
    MapDraft,
    Source,
    note_what_is_missing,
    numbered,
)
from drivepolicy.data.logs.keyframes import LONGEST_SCENE, draft_of
from drivepolicy.data.logs.poses import Poses
from drivepolicy.data.py123d.cameras import rig_of, with_photos
from drivepolicy.data.py123d.labels import read_boxes, read_lights, signals_of
from drivepolicy.data.py123d.maps import read_map, read_whole_map
from drivepolicy.world.scene import KEYFRAME_SPACING
from drivepolicy.world.vehicle import Vehicle

_LOG = "sync.arrow"  # every log has one
_LEEWAY = 0.2  # s by which keyframes may be further apart or nearer than they should
_HELD_OUT_MAPS = ("Town05", "Town10HD")
# py123d checks much with assertions, and what a log lacks comes back as None.
_UNREADABLE = (
    OSError,
    ValueError,
    LookupError,
    AssertionError,
    AttributeError,
    pyarrow.ArrowException,
    shapely.GEOSException,
)


def open_py123d(root: Path, gaps: Gaps) -> Source:
    folders, map_files = _find(root.absolute())
    if not folders and not map_files:
        raise InputError(
            f"{root} has nothing that py123d wrote; name its data folder, which holds logs/ or "
            "maps/, or any part of that"
        )
    drives: dict[str, Drive] = {}
    for folder in folders:
        try:
            log = _open(folder)
            pieces, name = _keyframe_iterations(log), folder.name
        except _UNREADABLE as error:
            gaps["unreadable logs: left out"].append(f"{folder}: {str(error)[:100]}")
            continue
        if name in drives:
            raise InputError(
                f"{root} has two logs named {name}; convert one of the folders in logs/ at a time"
            )
        if not pieces:
            gaps["no half second of driving: left out"].append(name)
        scenes = [partial(_draft, folder, numbered(name, i), x) for i, x in enumerate(pieces, 1)]
        drives[name] = Drive(name, scenes)
        # A city's map goes into the scenes of its logs.
        map_files = [x for x in map_files if x.stem != f"{log.dataset}_{log.location}"]
    names = Counter(map(_name_of_map, map_files))
    if twice := [name for name, count in names.items() if count > 1]:
        raise InputError(f"{root} has two maps named {twice[0]}; convert one folder at a time")
    count = sum(len(drive.scenes) for drive in drives.values())
    return Source("py123d", count, drives.values(), [partial(_whole_map, x) for x in map_files])


def _find(root: Path) -> tuple[list[Path], list[Path]]:
    """The folders of logs, and the files of maps that are in none."""
    folders, map_files = [], [root] * (root.suffix == ".arrow" and root.is_file())
    for folder, below, files in os.walk(root, followlinks=True):
        below[:] = sorted(name for name in below if name != "sensors" and not name.startswith("."))
        if _LOG in files:
            folders.append(Path(os.path.normpath(folder)))
        else:
            shared = f"{Path(folder).name}_*.arrow"
            paths = (Path(folder, name) for name in sorted(files))
            map_files += [path for path in paths if path.match(shared) or path.name == "map.arrow"]
    return folders, map_files


def _open(folder: Path) -> ArrowSceneAPI:
    maps = (above.parent / "maps" for above in folder.parents if above.name == "logs")
    return ArrowSceneAPI(folder, maps_root=next(maps, None))


def _keyframe_iterations(log: ArrowSceneAPI) -> list[list[int]]:
    """Those of each scene. A log is cut where it has a gap, and where it is long."""
    times, runs = _times(log), [[0]]
    while (last := runs[-1][-1]) + 1 < len(times):
        due = times[last] + KEYFRAME_SPACING
        around = np.searchsorted(times, due) + np.array([-1, 0])
        nearest = int(min(around.clip(last + 1, len(times) - 1), key=lambda i: abs(times[i] - due)))
        if abs(times[nearest] - due) <= _LEEWAY:
            runs[-1].append(nearest)
        else:
            runs.append([nearest])
    pieces = (x for run in runs for x in np.array_split(run, math.ceil(len(run) / LONGEST_SCENE)))
    return [piece.tolist() for piece in pieces if len(piece) > 1]


def _times(log: ArrowSceneAPI) -> np.ndarray:
    """Of each iteration, in seconds from the first."""
    microseconds = np.array([stamp.time_us for stamp in log.get_all_iteration_timestamps()])
    return np.asarray((microseconds - microseconds[0]) / 1e6)


def _draft(folder: Path, name: str, keyframes: list[int], gaps: Gaps) -> Draft | None:
    try:
        draft = _read(folder, name, keyframes)
    except InputError:
        raise
    except _UNREADABLE as error:
        gaps["unreadable logs: left out"].append(f"{folder}: {str(error)[:100]}")
        return None
    note_what_is_missing(draft.scene, "no map", gaps)
    return draft


def _read(folder: Path, name: str, keyframes: list[int]) -> Draft:
    log = _open(folder)
    times, car = _times(log), log.get_ego_state_se3_metadata()
    imu_from_ego = _imu_from_ego(car)
    first = int(np.searchsorted(times, times[keyframes[0]] - 1.0))  # for the speed at the start
    states = {i: log.get_ego_state_se3_at_iteration(i) for i in range(first, keyframes[-1] + 1)}
    world_from_imu = {
        i: x.imu_se3.transformation_matrix for i, x in states.items() if x is not None
    }
    iterations = [i for i, pose in world_from_imu.items() if np.isfinite(pose).all()]
    poses = Poses(
        times[iterations], np.array([world_from_imu[i] @ imu_from_ego for i in iterations])
    )

    lights, road_map = read_lights(log, keyframes), None
    if (source := log.get_map_api()) is not None:
        region = surroundings(poses.world_from_ego[:, :2, 3])
        road_map, index = read_map(source, region, {key for known in lights for key in known})
        road_map = None if road_map.drivable.is_empty else road_map
    boxes = read_boxes(log, iterations, poses.times, poses.world_from_ego)
    rig, split = rig_of(log, np.linalg.inv(imu_from_ego)), _split_of(log.split)
    draft = draft_of(name, split, times[keyframes], poses, rig, [], road_map, boxes, _vehicle(car))
    scene = replace(draft.scene, start_time=log.get_timestamp_at_iteration(keyframes[0]).time_s)
    if road_map is not None:
        signals = signals_of(lights, road_map, index, scene.route)
        scene = replace(scene, keyframes=replace(scene.keyframes, signals=signals))
    return with_photos(Draft(scene), log, folder, keyframes)


def _imu_from_ego(car: Any) -> np.ndarray:
    """Some sources put the rear axle at its true height. Ours is on the ground, under the body."""
    axle_from_ego = np.eye(4)
    axle_from_ego[2, 3] = car.rear_axle_to_center_vertical - car.height / 2
    return np.asarray(car.rear_axle_to_imu_se3.transformation_matrix @ axle_from_ego)


def _vehicle(car: Any) -> Vehicle:
    overhang = car.length / 2 - car.rear_axle_to_center_longitudinal
    if car.wheel_base + overhang > car.length:
        raise ValueError(f"it does not say where the rear axle of {car.vehicle_name} is")
    return Vehicle(car.length, car.width, car.wheel_base, overhang)


def _split_of(name: str) -> str:
    """py123d's splits are named like nuplan-mini_val."""
    found = re.search(r"_(val|test)", name)
    return found[1] if found else "train"


def _name_of_map(file: Path) -> str:
    """py123d writes LOG/map.arrow, or DATASET/DATASET_LOCATION.arrow."""
    folder = file.parent.name
    return folder if file.stem == "map" else file.stem.removeprefix(f"{folder}_")


def _whole_map(file: Path, gaps: Gaps) -> MapDraft | None:
    try:
        source = ArrowMapAPI(file)
        about = source.get_map_metadata()
        road_map = read_whole_map(source)
    except _UNREADABLE as error:
        gaps["unreadable maps: left out"].append(f"{file}: {str(error)[:100]}")
        return None
    name = _name_of_map(file)
    split = "test" if name in _HELD_OUT_MAPS else _split_of(about.split or "")
    return MapDraft(name, split, road_map)
