"""Logs in any format, through a reader that a user writes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.base.parallel import Workers
from drivepolicy.data.drafts import Gaps, Source
from drivepolicy.data.logs.cameras import Camera, Optics, lens_of
from drivepolicy.data.logs.image_streams import stream_of_files
from drivepolicy.data.logs.scenes import Log
from drivepolicy.data.logs.source import source_of_logs
from drivepolicy.data.logs.track import in_order, level_track, track_of_matrices
from drivepolicy.data.photos import LensModel
from drivepolicy.geometry.cameras import mount
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle


@dataclass(frozen=True)
class CameraLog:
    """One camera of a `DriveLog`, with the same meanings as in rig.yaml.

    Args:
        times: [image]: seconds, on the clock of the poses.
        files: A JPEG or PNG file for each of those times.
        intrinsics: [3, 3], in pixels.
        position: Metres from the rear axle: forward, left, and above the ground.
        yaw_pitch_roll_deg: Positive is to the left, nose down and right side down.
        distortion: Coefficients in OpenCV's order.
        distortion_model: "plumb_bob", "rational_polynomial" or "equidistant".
    """

    times: ArrayLike
    files: Sequence[str | Path]
    intrinsics: ArrayLike
    position: Sequence[float]
    yaw_pitch_roll_deg: Sequence[float] = (0.0, 0.0, 0.0)
    distortion: Sequence[float] = ()
    distortion_model: LensModel | None = None


@dataclass(frozen=True)
class DriveLog:
    """One drive, as a reader of your own gives it to `convert`.

    Args:
        name: Unique within the source, and without a slash.
        times: [pose]: seconds.
        poses: Of the middle of the rear axle, in metres and radians in any fixed frame. They are
            [pose, 2] for x and y, [pose, 3] with yaw, or `world_from_ego` as [pose, 4, 4].
        cameras: By name.
        vehicle: The one that drove.
    """

    name: str
    times: ArrayLike
    poses: ArrayLike
    cameras: Mapping[str, CameraLog]
    vehicle: Vehicle = DEFAULT_VEHICLE

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name or "/" in self.name:
            raise InputError(f"a drive's name is {self.name!r}; give a text without a slash")
        logs = self.cameras.values() if isinstance(self.cameras, Mapping) else [None]
        if not (all(isinstance(x, CameraLog) for x in logs) and isinstance(self.vehicle, Vehicle)):
            raise InputError(f"the drive {self.name} needs a dict of CameraLog, and a Vehicle")


Reader = Callable[[Path], Iterable[DriveLog]]


def open_own_source(
    read: Reader, root: Path, dataset: Path, workers: Workers, gaps: Gaps
) -> Source:
    try:
        drives = list(read(root.absolute()))
    except Exception as error:
        raise InputError(f"the reader fails on {root}: {summary_of(error)}") from error
    if not drives or not all(isinstance(drive, DriveLog) for drive in drives):
        raise InputError(f"the reader must give one or more drivepolicy.DriveLog for {root}")
    readers = {}
    for drive in drives:
        if drive.name in readers:
            raise InputError(f"the reader names two drives '{drive.name}'; give each its own name")
        readers[drive.name] = partial(_as_log, drive)
    return source_of_logs(f"own reader {root.resolve()}", readers, dataset, workers, gaps)


def _as_log(drive: DriveLog, gaps: Gaps) -> Log:
    place = f"the drive {drive.name}"
    times, poses = np.asarray(drive.times, float), np.asarray(drive.poses, float)
    if times.shape != poses.shape[:1] or poses.shape[1:] not in ((2,), (3,), (4, 4)):
        raise InputError(
            f"{place} has times {list(times.shape)} and poses {list(poses.shape)}; give [n], and "
            "[n, 2], [n, 3] or [n, 4, 4]"
        )
    finite = np.isfinite(times) & np.isfinite(poses).all(axis=tuple(range(1, poses.ndim)))
    if finite.sum() < 2 or not drive.cameras:
        raise InputError(f"{place} needs at least two finite poses, and a camera")
    if not finite.all():
        gaps["poses that are not finite: left out"].append(f"{sum(~finite)} in {drive.name}")
    times, poses = times[finite], poses[finite]
    if poses.ndim == 3:
        track = track_of_matrices(times, poses)
    else:
        track = level_track(
            times, poses[:, 0], poses[:, 1], poses[:, 2] if poses.shape[1] == 3 else None
        )
    cameras = {x: _as_camera(f"{place}, camera {x}", log) for x, log in drive.cameras.items()}
    return Log(place, in_order(track), cameras, vehicle=drive.vehicle)


def _as_camera(place: str, log: CameraLog) -> Camera:
    times, intrinsics = np.asarray(log.times, float), np.asarray(log.intrinsics, float)
    if times.shape != (len(log.files),) or not np.isfinite(times).all():
        raise InputError(f"{place} needs one finite time for each of its {len(log.files)} files")
    if intrinsics.shape != (3, 3) or not len(log.position) == len(log.yaw_pitch_roll_deg) == 3:
        raise InputError(
            f"{place} needs intrinsics [3, 3], and three numbers for position and angles"
        )
    times, rows = np.unique(times, return_index=True)
    files = [Path(log.files[row]) for row in rows]
    if missing := [file for file in files if not file.is_file()]:
        raise InputError(f"{place}: {missing[0]} does not exist")
    lens = lens_of(place, log.distortion, None, log.distortion_model)
    ego_from_camera = mount(log.position, log.yaw_pitch_roll_deg)
    return Camera(Optics(intrinsics, lens), ego_from_camera, stream_of_files(times, files))
