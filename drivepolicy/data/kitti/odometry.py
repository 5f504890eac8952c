"""A sequence of KITTI's odometry benchmark: the poses of its first camera, and images."""

from pathlib import Path

import numpy as np

from drivepolicy.data.drafts import Gaps
from drivepolicy.data.kitti.files import CAMERAS, VEHICLE, camera_of, downloaded, read_calibration
from drivepolicy.data.logs.scenes import Log
from drivepolicy.data.logs.track import track_of_matrices
from drivepolicy.geometry.cameras import mount
from drivepolicy.geometry.poses import matrix_from_parts

_FIRST_CAMERA = (1.03, 0.0, 1.65)  # m from the rear axle, by KITTI's drawing of the car


def read_sequence(folder: Path, gaps: Gaps) -> Log | None:
    file = folder.parents[1] / "poses" / f"{folder.name}.txt"
    if not file.is_file():
        gaps["sequences without a file in poses/, as 11 to 21 are: left out"].append(folder.name)
        return None
    times, rows = np.loadtxt(folder / "times.txt", ndmin=1), np.loadtxt(file).reshape(-1, 3, 4)
    count = min(len(times), len(rows))
    start_from_camera = matrix_from_parts(rows[:count, :, :3], rows[:count, :, 3])
    ego_from_first = mount(_FIRST_CAMERA, (0.0, _pitch_of(start_from_camera), 0.0))
    # The world is the first ego frame, which is as level as the road was there.
    track = track_of_matrices(
        times[:count], ego_from_first @ start_from_camera @ np.linalg.inv(ego_from_first)
    )
    calibration = read_calibration(folder / "calib.txt")
    cameras = {
        name: camera_of(calibration[f"P{i}"], ego_from_first, folder / f"image_{i}", times, gaps)
        for i, name in enumerate(CAMERAS)
    }
    return Log(f"{file}", track, downloaded(cameras), vehicle=VEHICLE)


def _pitch_of(start_from_camera: np.ndarray) -> float:
    """Degrees by which the camera looks below where the car goes. No file of a sequence says."""
    steps = np.linalg.inv(start_from_camera[:-1]) @ start_from_camera[1:]
    _, down, forward = steps[:, :3, 3].sum(axis=0)
    return float(np.degrees(np.arctan2(-down, forward)))
