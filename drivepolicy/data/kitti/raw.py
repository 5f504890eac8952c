"""A synchronised drive of KITTI's raw data: GPS and IMU packets, images and tracklets."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from drivepolicy.data.drafts import Gaps
from drivepolicy.data.kitti.files import (
    CAMERAS,
    VEHICLE,
    by_frame,
    camera_of,
    downloaded,
    read_calibration,
)
from drivepolicy.data.labels import box_log
from drivepolicy.data.logs.poses import Poses
from drivepolicy.data.logs.scenes import Log
from drivepolicy.data.logs.track import Track, from_geodetic
from drivepolicy.geometry.poses import matrix_from_parts
from drivepolicy.world.boxes import BoxLog, Kind

# From the rear axle on the ground, by KITTI's drawing of the car.
EGO_FROM_IMU = matrix_from_parts(np.eye(3), (-0.05, 0.32, 0.93))
_KINDS = {
    "Car": Kind.CAR,
    "Van": Kind.CAR,
    "Truck": Kind.LORRY,
    "Tram": Kind.LORRY,
    "Cyclist": Kind.CYCLIST,
    "Pedestrian": Kind.PEDESTRIAN,
    "Person (sitting)": Kind.PEDESTRIAN,
}


def read_raw_drive(drive: Path, gaps: Gaps) -> Log:
    times = _read_times(drive / "oxts/timestamps.txt")
    packets = by_frame(sorted((drive / "oxts/data").glob("[!.]*.txt")), times, gaps)
    frames, track = _track(drive, times, packets, gaps)

    day = drive.parent
    lidar_from_imu = _rigid(day / "calib_imu_to_velo.txt")
    calibration, rectify = read_calibration(day / "calib_cam_to_cam.txt"), np.eye(4)
    rectify[:3, :3] = calibration["R_rect_00"].reshape(3, 3)
    first_from_imu = rectify @ _rigid(day / "calib_velo_to_cam.txt") @ lidar_from_imu
    ego_from_first, cameras = EGO_FROM_IMU @ np.linalg.inv(first_from_imu), {}
    labelled = times[frames]
    for i, name in enumerate(CAMERAS):
        stamps = drive / f"image_0{i}/timestamps.txt"
        fired = _read_times(stamps) if stamps.exists() else np.empty(0)
        projection = calibration[f"P_rect_0{i}"]
        cameras[name] = camera_of(projection, ego_from_first, stamps.parent / "data", fired, gaps)
        # A frame's sensors are milliseconds apart. Its labels must not come after its keyframe.
        labelled = np.fmin(labelled, np.append(fired, np.full(len(times), np.nan))[frames])

    boxes = None
    if (file := drive / "tracklet_labels.xml").exists() and len(frames) > 1:
        world_from_lidar = Poses(track.times, track.matrices()).at(labelled) @ np.linalg.inv(
            lidar_from_imu
        )
        boxes = _tracklets(file, frames, labelled, world_from_lidar)
    else:
        gaps["no boxes: no traffic to render, and no collision figures"].append(drive.name)
    return Log(f"{drive / 'oxts'}", track, downloaded(cameras), EGO_FROM_IMU, VEHICLE, boxes)


def _read_times(path: Path) -> np.ndarray:
    """Seconds for each frame. A dropped frame has an empty line, and NaN."""
    stamps = np.array(
        [x.strip() for x in path.read_text("utf-8-sig").splitlines()], "datetime64[ns]"
    )
    return np.where(np.isnat(stamps), np.nan, stamps.astype(np.int64) / 1e9)


def _track(
    drive: Path, times: np.ndarray, packets: dict[int, Path], gaps: Gaps
) -> tuple[np.ndarray, Track]:
    """The frames that have a whole packet, and the IMU's poses at them."""
    rows = {}
    for frame, path in packets.items():
        values = np.array(path.read_bytes().split(), float)
        if len(values) > 6 and np.isfinite(values[:6]).all() and values[:2].any():
            rows[frame] = values[:6]
        else:
            gaps["poses with a missing value: left out"].append(str(path))
    frames = np.array(list(rows), int)
    latitude, longitude, altitude, roll, pitch, yaw = np.reshape(list(rows.values()), (-1, 6)).T
    positions, angles = np.c_[longitude, latitude, altitude], np.c_[yaw, pitch, roll]
    return frames, from_geodetic(f"{drive}", Track(times[frames], positions, angles), gaps)


def _rigid(path: Path) -> np.ndarray:
    calibration = read_calibration(path)
    return matrix_from_parts(calibration["R"].reshape(3, 3), calibration["T"])


def _tracklets(
    path: Path, frames: np.ndarray, times: np.ndarray, world_from_lidar: np.ndarray
) -> BoxLog:
    """A tracklet's poses are in the lidar's frame, of the middle of its box's bottom."""
    step_of, labels = {frame: step for step, frame in enumerate(frames.tolist())}, []
    for number, tracklet in enumerate(ElementTree.parse(path).iterfind("tracklets/item")):
        size = [float(tracklet.findtext(key, "")) for key in "lwh"]
        first, category = int(tracklet.findtext("first_frame", "")), tracklet.findtext("objectType")
        for frame, pose in enumerate(tracklet.iterfind("poses/item"), first):
            if frame in step_of:
                place = [float(pose.findtext(key, "")) for key in ("tx", "ty", "tz", "rz")]
                labels.append((step_of[frame], f"{number}", f"{category}", place + size))
    labels.sort(key=lambda label: label[0])
    steps = np.array([label[0] for label in labels], int)
    centres, yaws, sizes = np.hsplit(np.reshape([label[3] for label in labels], (-1, 7)), [3, 4])
    centres[:, 2] += sizes[:, 2] / 2
    turns = Rotation.from_rotvec(yaws * (0, 0, 1)).as_matrix() if labels else np.empty((0, 3, 3))
    return box_log(
        times,
        steps,
        [label[1] for label in labels],
        [label[2] for label in labels],
        lambda category: _KINDS.get(category, Kind.OBJECT),
        world_from_lidar[steps] @ matrix_from_parts(turns, centres),
        sizes,
    )
