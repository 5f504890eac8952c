"""Cuts one log into drafts of scenes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.data.drafts import Draft, Gaps, numbered
from drivepolicy.data.logs import checks, motion, track
from drivepolicy.data.logs.cameras import Camera, rig_of
from drivepolicy.data.logs.films import Film
from drivepolicy.data.logs.keyframes import draft_of, keyframe_times, latest_photos
from drivepolicy.data.logs.poses import Poses
from drivepolicy.data.logs.track import Track
from drivepolicy.world.boxes import BoxLog
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

VAL_EVERY = 5  # drives; of a single drive, the last fifth
_LONGEST_SCENE = 240  # keyframes, so that no drive's photos have to fit in memory at once
_MIN_DIVIDED = 40  # keyframes


@dataclass(frozen=True)
class Log:
    """One drive as its source has it. All times are on the source's own clock."""

    place: str  # of the poses, for messages
    track: Track
    cameras: Mapping[str, Camera]
    ego_from_tracked: np.ndarray = field(default_factory=lambda: np.eye(4))
    vehicle: Vehicle = DEFAULT_VEHICLE
    boxes: BoxLog | None = None
    only_while_filmed: bool = True  # leave out the poses before the first image and after the last


def drafts_of(name: str, log: Log, divided: bool, gaps: Gaps) -> list[Draft]:
    """All are `train`, except that the end of a log that is `divided` is `val`."""
    rig = rig_of(name, log.cameras, gaps)
    if not (stretches := list(_stretches(name, log, gaps))):
        return []
    start = float(log.track.times[0])
    films = [_film_since(start, camera, log, gaps) for camera in log.cameras]
    boxes = log.boxes and replace(log.boxes, times=(log.boxes.times - start).round(6))
    keyframes = [_keyframes(poses, films, log.only_while_filmed) for poses in stretches]
    val_from = _start_of_val(np.concatenate(keyframes), films) if divided else math.inf
    lenses = tuple(camera.optics.lens for camera in log.cameras.values())

    drafts: list[Draft] = []
    for poses, times in zip(stretches, keyframes, strict=True):
        for split, part in (("train", times[times < val_from]), ("val", times[times >= val_from])):
            count = math.ceil(len(part) / _LONGEST_SCENE)
            for piece in np.array_split(part, count) if len(part) > 1 else ():
                own_name = numbered(name, len(drafts) + 1)
                draft = draft_of(
                    own_name, split, piece, poses, rig, films, None, boxes, log.vehicle
                )
                scene = replace(draft.scene, start_time=start + piece[0])
                drafts.append(Draft(scene, draft.photos, lenses))
    if not drafts:
        gaps["no half second of unbroken driving: left out"].append(name)
    return drafts


def _stretches(name: str, log: Log, gaps: Gaps) -> Iterator[Poses]:
    """Of forward driving. Their times count from the first fix."""
    if len(log.track.times) < 3:
        gaps["fewer than three poses: left out"].append(log.place)
        return
    fixes = track.without_held_fixes(track.from_first_fix(log.track))
    if fixes.angles is not None:
        fixes = track.at_rear_axle(fixes, log.ego_from_tracked)
    noise = track.position_noise(fixes)
    if len((marks := checks.milestones(fixes, noise)).times) < 3:
        gaps["the vehicle never moves a metre, or x and y are not in metres: left out"].append(
            log.place
        )
        return
    checks.check_times(log.place, fixes)
    checks.check_motion(log.place, marks)

    breaks, found = track.breaks_in(fixes, noise), False
    for time in fixes.times[breaks - 1]:
        gaps["gaps or jumps in the poses: the drive is cut there"].append(f"{name} at {time:.1f} s")
    for rows in np.split(np.arange(len(fixes.times)), breaks):
        if (piece := motion.motion_of(fixes[rows], noise)) is None:
            continue
        unusable, times = motion.unusable_rows(piece), piece.track.times
        for cause, chosen in unusable.items():
            for run in motion.runs(chosen):
                span = f"{name} from {times[run][0]:.1f} to {times[run][-1]:.1f} s"
                gaps[f"{cause}: left out"].append(span)
        usable = ~np.any(list(unusable.values()), axis=0)
        for poses in motion.forward_poses(piece, usable, log.ego_from_tracked[:3, 3]):
            found = True
            yield poses
    if not found:
        gaps["no half second of unbroken driving: left out"].append(name)


def _film_since(start: float, camera: str, log: Log, gaps: Gaps) -> Film:
    """With times that count from `start`."""
    film, span = log.cameras[camera].film, np.ptp(log.track.times)
    times = (film.times - start).round(6)
    within = (times >= 0) & (times <= span)
    counted = (film.times % 1 == 0).all() and (np.diff(film.times) == 1).all()
    if not len(times):
        gaps["cameras without images"].append(f"{camera} of {log.place}")
    elif not within.any() or (counted and within.mean() < 0.75):
        raise InputError(
            f"the images of camera {camera} run from {film.times[0]:.3f} to {film.times[-1]:.3f} "
            f"s, but the poses from {start:.3f} to {start + span:.3f}; give each image's time, or "
            f"a video's `start`, in seconds on the clock of {log.place}"
        )
    elif outside := int(((times < -1) | (times > span + 1)).sum()):
        gaps["images from before or after the poses: left out"].append(
            f"{outside} from {camera} of {log.place}"
        )
    return replace(film, times=times)


def _keyframes(poses: Poses, films: list[Film], only_while_filmed: bool) -> np.ndarray:
    firings = [film.times for film in films]
    start, end = poses.times[[0, -1]]
    if only_while_filmed and (ends := [x[i] for x in firings if len(x) for i in (0, -1)]):
        start, end = max(start, min(ends)), min(end, max(ends))
    return keyframe_times(np.array([start, end]), firings)


def _start_of_val(keyframes: np.ndarray, films: list[Film]) -> float:
    """Keyframes without photos do not count where there are enough with them."""
    seen = np.any([latest_photos(film, keyframes, -math.inf) >= 0 for film in films], axis=0)
    counted = keyframes[seen] if seen.sum() >= _MIN_DIVIDED else keyframes
    return counted[-(len(counted) // VAL_EVERY)] if len(counted) >= _MIN_DIVIDED else math.inf
