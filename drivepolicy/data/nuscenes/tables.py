"""One scene's records as arrays. nuScenes' own conventions end here."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from drivepolicy.data.labels import box_log
from drivepolicy.data.logs.poses import speeds_between, without_creep
from drivepolicy.data.nuscenes.metadata import Metadata
from drivepolicy.geometry.cameras import Rig, surround_rig
from drivepolicy.geometry.poses import matrix_from_parts
from drivepolicy.world.boxes import BoxLog, Kind
from drivepolicy.world.scene import EgoLog

_CAN_LIFETIME = 0.1  # s: messages come at 50 Hz, so an older one means a gap
_KINDS = {  # by the first prefix that fits
    "vehicle.bicycle": Kind.CYCLIST,
    "vehicle.motorcycle": Kind.CYCLIST,
    "vehicle.car": Kind.CAR,
    "vehicle.emergency.police": Kind.CAR,
    "vehicle": Kind.LORRY,
    "human": Kind.PEDESTRIAN,
    "animal": Kind.PEDESTRIAN,
    "": Kind.OBJECT,
}


def chain(tables: Metadata, table: str, token: str) -> Iterator[dict]:
    while token:
        yield (record := tables.get(table, token))
        token = record["next"]


def matrices(records: Sequence[dict]) -> np.ndarray:
    """[record, 4, 4] from translations, and quaternions in nuScenes' order w, x, y, z."""
    if not records:
        return np.empty((0, 4, 4))
    turns = Rotation.from_quat(np.roll([record["rotation"] for record in records], -1, axis=1))
    return matrix_from_parts(turns.as_matrix(), [record["translation"] for record in records])


def is_finite(record: dict) -> bool:
    values = np.array([*record["translation"], *record["rotation"], *record.get("size", ())], float)
    return bool(np.isfinite(values).all() and values[3:7].any())


def has_pose(tables: Metadata, recording: dict) -> bool:
    return is_finite(tables.get("ego_pose", recording["ego_pose_token"]))


def ego_poses(tables: Metadata, recordings: Sequence[dict]) -> np.ndarray:
    return matrices([tables.get("ego_pose", record["ego_pose_token"]) for record in recordings])


def calibration(tables: Metadata, recording: dict) -> dict:
    return dict(tables.get("calibrated_sensor", recording["calibrated_sensor_token"]))


def camera_recordings(tables: Metadata, sample: dict) -> list[dict]:
    return [tables.get("sample_data", sample["data"][name]) for name in surround_rig().names]


def rig(tables: Metadata, sample: dict) -> Rig:
    recordings = camera_recordings(tables, sample)
    sensors = [calibration(tables, recording) for recording in recordings]
    return Rig(
        tuple(recording["channel"] for recording in recordings),
        np.array([[recording["height"], recording["width"]] for recording in recordings]),
        np.array([sensor["camera_intrinsic"] for sensor in sensors], float),
        matrices(sensors),
    )


def can_speeds(root: Path, scene: str) -> np.ndarray:
    """[message, 2]: microseconds and m/s. Empty where the scene has no CAN data."""
    path = root / "can_bus" / f"{scene}_pose.json"
    messages = json.loads(path.read_bytes()) if path.is_file() else []
    rows = np.array([(x["utime"], x["vel"][0]) for x in messages], float).reshape(-1, 2)
    return rows[np.isfinite(rows).all(axis=1)]


def ego_log(tables: Metadata, sweeps: Sequence[dict], can: np.ndarray) -> EgoLog:
    """Speed is the last CAN message, else the last step's. Neither looks ahead."""
    stamps = np.array([sweep["timestamp"] for sweep in sweeps])
    times, world_from_ego = (stamps - stamps[0]) / 1e6, ego_poses(tables, sweeps)
    speeds = speeds_between(world_from_ego[:-1], world_from_ego[1:], np.diff(times))
    speeds = np.append(np.nan, speeds)
    if len(can):
        last = np.searchsorted(can[:, 0], stamps, "right") - 1
        fresh = (last >= 0) & (stamps - can[last, 0] < _CAN_LIFETIME * 1e6)
        speeds[fresh] = without_creep(can[last[fresh], 1])
    if late := bool(np.isnan(speeds[0])):
        speeds[0] = speeds[1]
    return EgoLog(times, world_from_ego, speeds, late)


def labelled_boxes(labels: Sequence[Sequence[dict]], times: np.ndarray) -> BoxLog:
    """From each keyframe's annotations."""
    rows = [row for keyframe in labels for row in keyframe]
    width_length_height = np.array([row["size"] for row in rows]).reshape(-1, 3)
    return box_log(
        times,
        np.repeat(np.arange(len(labels)), [len(keyframe) for keyframe in labels]),
        [row["instance_token"] for row in rows],
        [row["category_name"] for row in rows],
        lambda name: next(kind for prefix, kind in _KINDS.items() if name.startswith(prefix)),
        matrices(rows),
        width_length_height[:, [1, 0, 2]],
        np.array([row["num_lidar_pts"] for row in rows], int),
        np.array([row["num_radar_pts"] for row in rows], int),
    )
