"""The camera of a video: from a rig.yaml, or from a field of view and a height."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.data.dashcam.odometry import Odometry
from drivepolicy.data.drafts import Gaps
from drivepolicy.data.logs.cameras import Optics, check_optics
from drivepolicy.data.logs.rig_file import RigFile, read_named_rig
from drivepolicy.geometry.cameras import Size, mount

_AHEAD = 1.7  # m from the rear axle to a car's windscreen
_FEWEST_STEPS = 3
_MOST_ASKEW = 30.0  # degrees: a heading beyond this is that of passing traffic


@dataclass(frozen=True)
class Dashcam:
    name: str
    optics: Optics
    ego_from_camera: np.ndarray
    rig: RigFile  # for the vehicle, and the origin of its poses
    start: float | None  # of the video, on the clock of the poses


def camera_in_rig(path: Path, video: Path, size: Size) -> Dashcam:
    """The one that the video is named after, or the only one."""
    rig = read_named_rig(path)
    names = list(rig.cameras) if len(rig.cameras) == 1 else [video.stem]
    if (entry := rig.cameras.get(names[0])) is None:
        raise InputError(
            f"{path} has the cameras {', '.join(rig.cameras) or 'none'}; name the video after the "
            f"one that took it, in place of {video.stem}"
        )
    optics, ego_from_camera = entry.calibrated()
    optics = check_optics(entry.place, optics, ego_from_camera, size, Gaps(list))
    return Dashcam(names[0], optics, ego_from_camera, rig, entry.start)


def pinhole(fov: float, size: Size) -> Optics:
    """`fov` is in degrees, across the image."""
    (height, width), focal = size, size[1] / 2 / math.tan(math.radians(fov) / 2)
    matrix = [[focal, 0.0, (width - 1) / 2], [0.0, focal, (height - 1) / 2], [0.0, 0.0, 1.0]]
    return Optics(np.array(matrix), size=size)


def mount_angles(odometry: Odometry) -> tuple[float, float] | None:
    """The camera's yaw and pitch in degrees, from the direction in which it mostly travels."""
    right, down, forward = odometry.headings.T
    angles = np.degrees([np.arctan2(right, np.hypot(down, forward)), np.arctan2(-down, forward)])
    if (plausible := np.hypot(*angles) < _MOST_ASKEW).sum() < _FEWEST_STEPS:
        return None
    yaws, pitches = angles[:, plausible]
    turns = np.abs(odometry.turns[plausible])  # in a turn, all ahead of the axle moves sideways
    return float(np.median(yaws[turns <= np.median(turns)])), float(np.median(pitches))


def guessed_camera(optics: Optics, height: float, odometry: Odometry) -> tuple[Dashcam, str]:
    """With a sentence on what was assumed."""
    yaw, pitch = (found := mount_angles(odometry)) or (0.0, 0.0)
    ego_from_camera = mount((_AHEAD, 0.0, height), (yaw, pitch, 0.0))
    tilt, side = "down" if pitch >= 0 else "up", "left" if yaw >= 0 else "right"
    angles = f"looks {abs(pitch):.1f}° {tilt} and {abs(yaw):.1f}° {side}, as found from the video"
    if found is None:
        angles = "is taken to look straight ahead, since the video shows too little motion to tell"
    note = (
        f"The camera {angles}. It is taken to have no distortion or roll, and to sit in the "
        f"middle of the car, {_AHEAD:g} m ahead of the rear axle."
    )
    return Dashcam("front", optics, ego_from_camera, RigFile(), None), note
