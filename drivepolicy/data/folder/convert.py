"""From one drive, or a folder of drives, to drafts of scenes."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.limits import DRIVE_HOURS, IMAGE_SIDE
from drivepolicy.base.progress import progress
from drivepolicy.data.dataset import scene_files
from drivepolicy.data.drafts import Draft, Gaps, Source, numbered
from drivepolicy.data.folder.rig import Camera, read_rig
from drivepolicy.data.folder.table import read_poses
from drivepolicy.data.folder.units import check_units, milestones, without_held_fixes
from drivepolicy.data.logs import Film, Poses, draft_of, keyframe_times
from drivepolicy.data.photos import image_size
from drivepolicy.data.store import read_header
from drivepolicy.geometry.cameras import Rig
from drivepolicy.geometry.poses import matrix_from_pose

_POSES, _RIG = "poses.csv", "rig.yaml"
_SUFFIXES = (".jpg", ".jpeg", ".png")
_GAP = 0.75  # s without a pose, or two and a half periods: nobody knows where the car was
_JUMP = (5.0, 100.0)  # m and m/s: from one pose to the next, more than both is a new fix
_LURCH = 2.0  # m/s from one frame to the next
_LONGEST_SCENE = 240  # keyframes, so that no drive's photos have to fit in memory at once
_VAL_EVERY = 5  # drives; of a single drive, the last fifth
_MIN_DIVIDED = 40  # keyframes
_PROBED = 7  # photos that tell a camera's size


def open_folder(root: Path, dataset: Path, gaps: Gaps) -> Source:
    """Drives that `dataset` already has keep their split."""
    if not root.is_dir():
        raise InputError(f"{root} is no folder; name one that holds {_POSES}, or drives that do")
    folders = (
        [root] if (root / _POSES).exists() else sorted(filter(_is_visible_folder, root.iterdir()))
    )
    drives = [folder for folder in folders if (folder / _POSES).exists()]
    if not drives:
        raise InputError(f"{root} has no {_POSES}, and nor has any folder in it")
    if others := [folder.name for folder in folders if folder not in drives]:
        gaps[f"folders without {_POSES}: left out"] += others
    # A mistake in the last drive should not come to light after hours of photos.
    moving = [_name(drive) for drive in progress(drives, "checking") if _read(drive, Gaps(list))]
    splits = _splits(moving, dataset)
    drafts = ((_name(x), list(_drafts(x, splits.get(_name(x)), gaps))) for x in drives)
    return Source(f"folder {root.resolve()}", len(drives), drafts)


def _splits(names: list[str], dataset: Path) -> dict[str, str]:
    """A single drive has none, since it is divided."""
    before = {x.name: x.split for x in map(read_header, scene_files(dataset))}
    if len({*names, *(name.partition("/")[0] for name in before)}) < 2:
        return {}
    splits = {name: split for name, split in before.items() if "/" not in name}
    for name in names:
        due = [*splits.values()].count("val") * _VAL_EVERY <= len(splits)
        splits.setdefault(name, "val" if due else "train")
    return splits


def _is_visible_folder(path: Path) -> bool:
    return path.is_dir() and not path.name.startswith((".", "__MACOSX"))


def _name(folder: Path) -> str:
    name = folder.resolve().name if folder.name in ("", "..") else folder.name
    return name.encode(errors="replace").decode()


def _drafts(drive: Path, split: str | None, gaps: Gaps) -> Iterator[Draft]:
    """Without a `split`, the drive is divided in time."""
    if (found := _read(drive, gaps)) is None:
        return
    poses, cameras, films, rig = found
    steps, lengths = np.diff(poses.times), np.hypot(*np.diff(poses.world_from_ego[:, :2, 3].T))
    breaks = steps > max(_GAP, 2.5 * np.median(steps))
    breaks |= (lengths > _JUMP[0]) & (lengths > _JUMP[1] * steps)
    for time in poses.times[:-1][breaks]:
        gaps["gaps or jumps in the poses: the drive is cut there"].append(
            f"{_name(drive)} at {time:.1f} s"
        )
    pieces = []
    for rows in np.split(np.arange(len(poses.times)), np.flatnonzero(breaks) + 1):
        unbroken = Poses(poses.times[rows], poses.world_from_ego[rows])
        if len(times := keyframe_times(unbroken.times, films)) > 1:
            pieces.append((unbroken, times))
    every = np.concatenate([[], *(times for _, times in pieces)])
    divided = split is None and len(every) >= _MIN_DIVIDED
    val_from = every[-(len(every) // _VAL_EVERY)] if divided else math.inf
    distortions, number = {i: x.distortion for i, x in enumerate(cameras.values())}, 0
    for unbroken, times in pieces:
        for own, part in (
            (split or "train", times[times < val_from]),
            ("val", times[times >= val_from]),
        ):
            if len(part) > 1:
                for keyframes in np.array_split(part, math.ceil(len(part) / _LONGEST_SCENE)):
                    name = numbered(_name(drive), number := number + 1)
                    draft = draft_of(name, own, keyframes, unbroken, rig, films)
                    if np.abs(np.diff(draft.scene.ego.speeds)).max() > _LURCH:
                        gaps["noisy poses, so speeds jump: smooth them first"].append(name)
                    yield replace(draft, distortions=distortions)
    if not number:
        gaps["no half second of unbroken poses: left out"].append(_name(drive))


def _read(drive: Path, gaps: Gaps) -> tuple[Poses, dict[str, Camera], list[Film], Rig] | None:
    """Times count from the drive's first pose."""
    rows = without_held_fixes(read_poses(path := drive / _POSES, gaps))
    if len(milestones(rows)) < 3:
        gaps["the car never moves a metre, or x and y are not in metres: left out"].append(
            str(path)
        )
        return None
    check_units(path, rows)
    start, span = rows[0, 0], rows[-1, 0] - rows[0, 0]
    if span > DRIVE_HOURS * 3600:
        raise InputError(
            f"{path} spans {span / 3600:.0f} hours, and the limit is {DRIVE_HOURS}; look for a "
            "stray time, or give each drive its own folder"
        )
    above = Path(os.path.normpath(drive / ".."))  # as the user sees it, also if the drive is a link
    if not (files := [file for file in (drive / _RIG, above / _RIG) if file.exists()]):
        raise InputError(f"{drive} has no {_RIG}, and nor has the folder above it")
    cameras = read_rig(files[0])
    films = [_film(drive / name, start, span, gaps) for name in cameras]
    for folder in filter(_is_visible_folder, drive.iterdir()):
        if folder.name not in cameras:
            gaps[f"folders that {_RIG} does not name: left out"].append(str(folder))
    poses = Poses((rows[:, 0] - start).round(6), matrix_from_pose(rows[:, 1:]))
    return poses, cameras, films, _rig(files[0], cameras, films)


def _film(folder: Path, start: float, span: float, gaps: Gaps) -> Film:
    by_time: dict[float, Path] = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith("."):
            try:
                time = float(path.stem.replace(",", "."))
            except ValueError:
                time = math.nan
            if math.isfinite(time) and path.is_file():
                by_time[round(time - start, 6)] = path
            else:
                gaps["images that are not named by a time: left out"].append(str(path))
    times = np.array(sorted(by_time))
    within = (times >= 0) & (times <= span)
    counted = all(path.stem.isdigit() for path in by_time.values()) and (np.diff(times) == 1).all()
    if not len(times):
        gaps["cameras without images"].append(str(folder))
    elif not within.any() or (counted and within.mean() < 0.75):
        raise InputError(
            f"{folder}: its images run from {times[0] + start:.3f} to {times[-1] + start:.3f}, but "
            f"the poses from {start:.3f} to {start + span:.3f}; name each by its time in seconds, "
            f"on the clock of {_POSES}"
        )
    elif outside := int(((times < -1) | (times > span + 1)).sum()):
        gaps["images from before or after the poses: left out"].append(f"{outside} in {folder}")
    return Film(times, [by_time[time] for time in times.tolist()])


def _rig(file: Path, cameras: Mapping[str, Camera], films: list[Film]) -> Rig:
    sizes = []
    for (name, camera), film in zip(cameras.items(), films, strict=True):
        cx, cy = camera.intrinsics[:2, 2]
        probed = Counter(
            filter(None, map(image_size, film.paths[:: len(film.paths) // _PROBED + 1]))
        )
        height, width = max(probed, key=probed.__getitem__, default=(round(2 * cy), round(2 * cx)))
        if max(height, width) > IMAGE_SIDE:
            raise InputError(
                f"the images of camera {name} in {file} are {width} x {height}, and the limit is "
                f"{IMAGE_SIDE} a side; scale them down, and the intrinsics with them"
            )
        if not (0.3 * width < cx < 0.7 * width and 0 < cy < height):
            raise InputError(
                f"{file}, camera {name}: cx and cy are {cx:g} and {cy:g}, but its images are "
                f"{width} x {height}; give the intrinsics of the images as they are saved"
            )
        sizes.append((height, width))
    return Rig(
        tuple(cameras),
        np.array(sizes),
        np.array([camera.intrinsics for camera in cameras.values()]),
        np.array([camera.ego_from_camera for camera in cameras.values()]),
    )
