"""Finds the drives in a user's folder, and reads each as a log."""

from functools import partial
from pathlib import Path

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.parallel import Workers
from drivepolicy.data.drafts import Gaps, Source
from drivepolicy.data.folder.poses import READERS
from drivepolicy.data.logs.cameras import Camera
from drivepolicy.data.logs.image_streams import stream_of_timed_files, stream_of_video
from drivepolicy.data.logs.rig_file import RIG, CameraEntry, find_rig, read_rig
from drivepolicy.data.logs.scenes import Log
from drivepolicy.data.logs.source import drive_name, source_of_logs, visible

_POSES = " or ".join(READERS)
_VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv")


def open_folder(root: Path, dataset: Path, workers: Workers, gaps: Gaps) -> Source:
    if not root.is_dir():
        raise InputError(f"{root} is no folder; name one that holds {_POSES}, or drives that do")
    folders = [root] if _pose_files(root) else list(filter(Path.is_dir, visible(root)))
    if not (drives := list(filter(_pose_files, folders))):
        raise InputError(f"{root} has no {_POSES}, and nor has any folder in it")
    for folder in sorted({*folders} - {*drives}):
        gaps["folders without poses: left out"].append(drive_name(folder))
    readers = {drive_name(drive): partial(read_drive, drive.absolute()) for drive in drives}
    return source_of_logs(f"folder {root.resolve()}", readers, dataset, workers, gaps)


def _pose_files(folder: Path) -> list[Path]:
    return [folder / name for name in READERS if (folder / name).exists()]


def read_drive(drive: Path, gaps: Gaps) -> Log:
    poses, *unread = _pose_files(drive)
    track, commands = READERS[poses.name](poses, gaps)
    if (file := find_rig(drive)) is None:
        raise InputError(f"{drive} has no {RIG}, and nor has the folder above it")
    if not (rig := read_rig(file)).cameras:
        raise InputError(f"{file} must have 'cameras:', with at least one by name")

    found = [x for x in visible(drive) if x.is_dir() or x.suffix.lower() in _VIDEO_SUFFIXES]
    images = {name: _images_of(name, drive, found) for name in rig.cameras}
    for path in [*unread, *(path for path in found if path not in images.values())]:
        gaps[f"further poses, or images that {RIG} does not name: left out"].append(str(path))
    cameras = {name: _camera(entry, images[name], gaps) for name, entry in rig.cameras.items()}
    has_video = any(path.is_file() for path in images.values())  # a track often outlasts its video
    origin = np.eye(4) if rig.ego_from_origin is None else rig.ego_from_origin
    return Log(f"{poses}", track, cameras, origin, rig.vehicle, None, has_video, commands)


def _images_of(camera: str, drive: Path, found: list[Path]) -> Path:
    """Its folder if there is one, else its video."""
    videos = [path for path in found if path.stem == camera and path.is_file()]
    return videos[0] if videos and not (drive / camera).is_dir() else drive / camera


def _camera(entry: CameraEntry, images: Path, gaps: Gaps) -> Camera:
    optics, ego_from_camera = entry.calibrated()
    if not images.is_file():
        return Camera(optics, ego_from_camera, stream_of_timed_files(images, gaps))
    if entry.start is None:
        raise InputError(
            f"{entry.place}: 'start' is missing; give the time of the first frame of "
            f"{images.name}, on the clock of the poses"
        )
    return Camera(optics, ego_from_camera, stream_of_video(images, entry.start))
