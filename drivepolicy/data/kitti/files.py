"""What KITTI's two layouts share: calibration files, and images that are named by frame number."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from drivepolicy.data.drafts import Gaps
from drivepolicy.data.logs.cameras import Camera, Optics
from drivepolicy.data.logs.image_streams import image_files, stream_of_files
from drivepolicy.world.vehicle import Vehicle

VEHICLE = Vehicle(4.775, 1.82, 2.709, 1.05)  # a Volkswagen Passat B6 estate
CAMERAS = ("left_grey", "right_grey", "left_colour", "right_colour")  # KITTI's 0 to 3


def read_calibration(path: Path) -> dict[str, np.ndarray]:
    pairs = (line.split(":", 1) for line in path.read_text("utf-8-sig").splitlines() if ":" in line)
    return {key: np.array(text.split(), float) for key, text in pairs if key != "calib_time"}


def by_frame(paths: list[Path], times: np.ndarray, gaps: Gaps) -> dict[int, Path]:
    """The files whose frame has a time, in order."""
    found = {}
    for path in paths:
        if path.stem.isdecimal() and np.isfinite(times[int(path.stem) :][:1]).any():
            found[int(path.stem)] = path
        else:
            gaps["files without a time stamp: left out"].append(str(path))
    return dict(sorted(found.items()))


def camera_of(
    projection: np.ndarray, ego_from_first: np.ndarray, folder: Path, times: np.ndarray, gaps: Gaps
) -> Camera:
    """`projection` takes points in the rectified frame of the first camera to this one's pixels."""
    intrinsics, shift = np.hsplit(projection.reshape(3, 4), [3])
    first_from_camera = np.eye(4)
    first_from_camera[:3, 3:] = -np.linalg.solve(intrinsics, shift)
    images = by_frame(image_files(folder), times, gaps)
    stream = stream_of_files(times[list(images)], list(images.values()))
    return Camera(Optics(intrinsics), ego_from_first @ first_from_camera, stream)


def downloaded(cameras: Mapping[str, Camera]) -> dict[str, Camera]:
    """Those that have images. Without any, all stay, for blind planners and rendered views."""
    return {name: x for name, x in cameras.items() if len(x.stream.times)} or dict(cameras)
