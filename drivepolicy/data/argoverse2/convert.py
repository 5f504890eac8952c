"""From any part of an Argoverse 2 download to drafts of scenes."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import shapely
from scipy.spatial.transform import Rotation

from drivepolicy.base.errors import InputError
from drivepolicy.data.argoverse2.boxes import TYPICAL_SIZES, kind_of, typical_sizes
from drivepolicy.data.argoverse2.maps import read_map
from drivepolicy.data.drafts import Draft, Drive, Gaps, Source, note_what_is_missing
from drivepolicy.data.labels import box_log
from drivepolicy.data.logs.image_streams import stream_of_files
from drivepolicy.data.logs.keyframes import draft_of, keyframe_times
from drivepolicy.data.logs.poses import Poses
from drivepolicy.geometry.cameras import Rig, surround_rig
from drivepolicy.geometry.poses import matrix_from_parts, matrix_from_pose
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.vehicle import Vehicle

_POSES = "city_SE3_egovehicle.feather"
_POSE_COLUMNS = ["qx", "qy", "qz", "qw", "tx_m", "ty_m", "tz_m"]
_AXLE_HEIGHT = 0.33  # m: Argoverse's origin is the axle itself, and ours the ground below it
_VEHICLE = Vehicle(4.869, 1.852, 2.85, 1.096)  # a Ford Fusion Hybrid, without its mirrors
_RING = (
    "front_left",
    "front_center",
    "front_right",
    "side_left",
    "side_right",
    "rear_left",
    "rear_right",
)
_STEP = 0.1  # s, of forecasting scenarios
_TRIMMED = 5  # steps at either end of a scenario, where smoothing has bent its tracks
_UNREADABLE = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    pyarrow.ArrowException,
    shapely.GEOSException,
)


def open_argoverse2(root: Path) -> Source:
    if not (logs := {log.name: log for log in _find_logs(root)}):
        raise InputError(
            f"{root} has no Argoverse 2 logs; name a folder with {_POSES} or scenario_*.parquet "
            "somewhere below it"
        )
    drives = (Drive(name, [partial(_draft, log)]) for name, log in logs.items())
    return Source("argoverse2", len(logs), drives)


def _find_logs(root: Path) -> Iterator[Path]:
    for folder, below, files in os.walk(root.absolute(), followlinks=True):
        below.sort()
        if any(file == _POSES or Path(file).match("scenario_*.parquet") for file in files):
            below.clear()
            yield Path(os.path.normpath(folder))


def _draft(log: Path, gaps: Gaps) -> Draft | None:
    split = log.parent.name
    if split not in ("train", "val", "test"):
        split = "train"
        gaps["not in a folder train, val or test: counted as train"].append(log.name)
    try:
        road_map = read_map(min([*log.glob("log_map*.json"), *log.glob("map/log_map*.json")]))
    except _UNREADABLE:
        road_map = None
    try:
        read = _sensor_log if (log / _POSES).exists() else _scenario
        draft = read(log, split, road_map, gaps)
    except _UNREADABLE as error:
        gaps["unreadable logs: left out"].append(f"{log}: {str(error)[:100]}")
        return None
    note_what_is_missing(draft.scene, "no readable map", gaps)
    return draft


def _sensor_log(log: Path, split: str, road_map: RoadMap | None, gaps: Gaps) -> Draft:
    table = _finite(pd.read_feather(log / _POSES), _POSE_COLUMNS, log / _POSES, gaps)
    table = table.drop_duplicates("timestamp_ns").sort_values("timestamp_ns")
    start = int(table["timestamp_ns"].iloc[0])
    axle = Poses((table["timestamp_ns"].to_numpy() - start) / 1e9, _matrices(table))
    axle_from_ego = np.eye(4)
    axle_from_ego[2, 3] = -_AXLE_HEIGHT
    poses = Poses(axle.times, axle.world_from_ego @ axle_from_ego)

    rig, streams = surround_rig(), []
    if (log / "calibration/intrinsics.feather").exists():  # the Lidar set has no cameras
        rig = _rig(log / "calibration")
        rig = replace(rig, ego_from_camera=np.linalg.inv(axle_from_ego) @ rig.ego_from_camera)
        for name in rig.names:
            paths = sorted((log / "sensors/cameras" / name).glob("[0-9]*.jpg"))
            fired = np.array([(int(path.stem) - start) / 1e9 for path in paths])
            streams.append(stream_of_files(fired, paths))

    if not (file := log / "annotations.feather").exists():
        keyframes = keyframe_times(poses.times, [stream.times for stream in streams])
        return draft_of(log.name, split, keyframes, poses, rig, streams, road_map, None, _VEHICLE)
    rows = _finite(pd.read_feather(file), _POSE_COLUMNS, file, gaps)
    rows = rows.sort_values("timestamp_ns", kind="stable")
    stamps, steps = np.unique(rows["timestamp_ns"], return_inverse=True)
    sweeps = (stamps - start) / 1e9
    # On the lidar's sweeps, so that each keyframe has its own labels.
    keyframes = keyframe_times(sweeps, [sweeps])
    boxes = box_log(
        sweeps,
        steps,
        rows["track_uuid"].tolist(),
        rows["category"].tolist(),
        kind_of,
        axle.at(sweeps)[steps] @ _matrices(rows),
        rows[["length_m", "width_m", "height_m"]].to_numpy(float),
        rows["num_interior_pts"].to_numpy(int),
    )
    return draft_of(log.name, split, keyframes, poses, rig, streams, road_map, boxes, _VEHICLE)


def _rig(folder: Path) -> Rig:
    """The ring cameras. Their photos come undistorted, though coefficients are listed."""
    names = [f"ring_{name}" for name in _RING]
    lenses, mounts = (
        pd.read_feather(folder / f"{table}.feather").set_index("sensor_name").loc[names]
        for table in ("intrinsics", "egovehicle_SE3_sensor")
    )
    pinholes = lenses[["fx_px", "cx_px", "fy_px", "cy_px"]].to_numpy(float)
    return Rig(
        tuple(names),
        lenses[["height_px", "width_px"]].to_numpy(int),
        np.array([[[fx, 0, cx], [0, fy, cy], [0, 0, 1]] for fx, cx, fy, cy in pinholes]),
        _matrices(mounts),
    )


def _scenario(log: Path, split: str, road_map: RoadMap | None, gaps: Gaps) -> Draft:
    """It has no cameras of its own, so it gets those of generated drives."""
    file, columns = min(log.glob("scenario_*.parquet")), ["position_x", "position_y", "heading"]
    table = _finite(pd.read_parquet(file), columns, file, gaps).sort_values(
        "timestep", kind="stable"
    )
    last = table["timestep"].max() - _TRIMMED
    table = table[table["timestep"].between(_TRIMMED, last)]
    table = table.assign(step=table["timestep"] - _TRIMMED)
    own = table[table["track_id"] == "AV"]
    poses = Poses(_STEP * own["step"].to_numpy(), matrix_from_pose(own[columns].to_numpy(float)))

    rows = table[(table["track_id"] != "AV") & table["object_type"].isin(list(TYPICAL_SIZES))]
    track_ids, categories = list(map(str, rows["track_id"])), rows["object_type"].tolist()
    sizes = typical_sizes(categories, track_ids)
    world_from_box = matrix_from_pose(rows[columns].to_numpy(float))
    world_from_box[:, 2, 3] = sizes[:, 2] / 2
    boxes = box_log(
        _STEP * np.arange(last - _TRIMMED + 1),
        rows["step"].to_numpy(int),
        track_ids,
        categories,
        kind_of,
        world_from_box,
        sizes,
    )
    keyframes = keyframe_times(poses.times, [])
    return draft_of(
        log.name, split, keyframes, poses, surround_rig(), [], road_map, boxes, _VEHICLE
    )


def _finite(table: pd.DataFrame, columns: list[str], file: Path, gaps: Gaps) -> pd.DataFrame:
    if not (finite := np.isfinite(table[columns].to_numpy(float)).all(axis=1)).all():
        gaps["poses that are not finite: left out"] += [
            f"{file}, row {i}" for i in table.index[~finite]
        ]
    return table[finite]


def _matrices(table: pd.DataFrame) -> np.ndarray:
    values = table[_POSE_COLUMNS].to_numpy(float)
    return matrix_from_parts(Rotation.from_quat(values[:, :4].copy()).as_matrix(), values[:, 4:])
