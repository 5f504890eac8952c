"""A video with all that a planner needs beside it, from whatever the user could give."""

import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from drivepolicy.base.errors import InputError
from drivepolicy.base.limits import IMAGE_SIDE
from drivepolicy.base.video import VideoIndex, index_video
from drivepolicy.data.dashcam.camera import Dashcam, camera_in_rig, guessed_camera, pinhole
from drivepolicy.data.dashcam.motion import Moments, along_poses, at_one_speed
from drivepolicy.data.dashcam.odometry import visual_odometry
from drivepolicy.data.logs.rig_file import RigFile

_RANGES = {  # lowest, highest and what to give
    "fov": (10.0, 150.0, "the degrees across the image"),
    "height": (0.05, 5.0, "the camera's metres above the road"),
    "speed": (0.0, 70.0, "m/s"),
    "speed_limit": (0.1, 70.0, "m/s"),
}
_LOWEST_LIMIT = 5.0  # m/s, or a planner that stands could never plan to go

File = str | PathLike[str]


@dataclass(frozen=True)
class Footage:
    video: Path
    index: VideoIndex
    camera: Dashcam
    moments: Moments
    speed_limit: float
    notes: list[str]  # what was assumed, and what was left out


def read_footage(
    video: Path,
    rig: File | None,
    fov: float | None,
    height: float | None,
    poses: File | None,
    speed: float | None,
    start: float | None,
    speed_limit: float | None,
) -> Footage:
    """The arguments are those of `predict`."""
    if (rig is None) == (fov is None) or (fov is None) != (height is None):
        raise InputError("give the camera either as `rig`, or as both `fov` and `height`")
    if (poses is None) == (speed is None):
        raise InputError("give the motion either as `poses`, or as `speed`")
    if start is not None and (poses is None or not math.isfinite(start)):
        raise InputError("`start` is a time in seconds on the clock of `poses`; give both")
    _check_ranges(fov=fov, height=height, speed=speed, speed_limit=speed_limit)
    index, odometry, notes = _index(video), None, []
    camera = None if rig is None else camera_in_rig(Path(rig), video, index.size)

    if poses is not None:  # first, so that a fault in them does not wait for the odometry
        rig_file, own_start = (RigFile(), None) if camera is None else (camera.rig, camera.start)
        start = own_start if start is None else start
        moments, assumed = along_poses(Path(poses), start, rig_file, index.times)

    if fov is not None and height is not None:
        optics = pinhole(fov, index.size)
        odometry = visual_odometry(video, index, optics)
        camera, note = guessed_camera(optics, height, odometry)
        notes.append(note)
    assert camera is not None

    if speed is not None:
        odometry = odometry or visual_odometry(video, index, camera.optics)
        moments, assumed = at_one_speed(speed, odometry, index.times)
    if missing := len(index.times) - len(moments):
        assumed.append(f"{missing} of {len(index.times)} frames have no pose, and so no plan.")

    if speed_limit is None:
        lowest = _LOWEST_LIMIT * camera.rig.vehicle.scale
        speed_limit = max(lowest, *(moment.speed for moment in moments.values()))
        assumed.append(f"The speed limit is taken to be {speed_limit:.1f} m/s.")
    return Footage(video, index, camera, moments, speed_limit, notes + assumed)


def _check_ranges(**given: float | None) -> None:
    for name, value in given.items():
        lowest, highest, unit = _RANGES[name]
        if value is not None and not lowest <= value <= highest:
            raise InputError(f"`{name}` is {value:g}; give {unit}, from {lowest:g} to {highest:g}")


def _index(video: Path) -> VideoIndex:
    if not video.is_file():
        raise InputError(f"{video} does not exist, or is a folder; name a video file")
    if max((index := index_video(video)).size) > IMAGE_SIDE:
        raise InputError(f"{video} has over {IMAGE_SIDE} pixels a side; scale it down")
    return index
