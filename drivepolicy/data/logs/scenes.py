"""Cuts one log into drafts of scenes."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.data.drafts import Draft, Gaps, numbered
from drivepolicy.data.logs.cameras import Camera, rig_of
from drivepolicy.data.logs.image_streams import ImageStream
from drivepolicy.data.logs.keyframes import LONGEST_SCENE, draft_of, keyframe_times, latest_photos
from drivepolicy.data.logs.poses import ROUNDING, Poses
from drivepolicy.data.logs.splits import VAL_EVERY, Division
from drivepolicy.data.logs.stretches import forward_stretches
from drivepolicy.data.logs.track import Track
from drivepolicy.data.routes import find_route
from drivepolicy.geometry.poses import pose_from_matrix
from drivepolicy.world.boxes import BoxLog
from drivepolicy.world.navigation import CONTEXT
from drivepolicy.world.scene import Scene
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

_MIN_DIVIDED = 40  # keyframes
_MARGIN = 0.25  # s around a stored span, within which keyframes may have been laid out anew
_TELLING_MOVES = 20  # a drive's first steps, which are taken as its identity


@dataclass(frozen=True)
class Log:
    """One drive as its source has it. All times are on the source's own clock."""

    place: str  # of the poses, for messages
    track: Track
    cameras: Mapping[str, Camera]
    ego_from_tracked: np.ndarray = field(default_factory=lambda: np.eye(4))
    vehicle: Vehicle = DEFAULT_VEHICLE
    boxes: BoxLog | None = None
    trim_to_images: bool = True  # leave out the poses before the first image and after the last
    commands: np.ndarray | None = None  # [row, 2]: a time, and the `Command` from then on


def drafts_of(name: str, log: Log, division: Division, gaps: Gaps) -> list[Draft]:
    """All are `train`, except for a part that `division` holds out."""
    rig = rig_of(name, log.cameras, gaps)
    stretches = forward_stretches(name, log.place, log.track, log.ego_from_tracked, gaps)
    if not stretches:
        return []
    start, drive_id = float(log.track.times[0]), _identity_of(log.track)
    streams = [_stream_since(start, camera, log, gaps) for camera in log.cameras]
    boxes = log.boxes and replace(log.boxes, times=(log.boxes.times - start).round(6))
    keyframes = [_keyframes(poses, streams, log.trim_to_images) for poses in stretches]
    held_out = _span_of_val(division, start, np.concatenate(keyframes), streams)
    lenses = tuple(camera.optics.lens for camera in log.cameras.values())

    drafts: list[Draft] = []
    for poses, times in zip(stretches, keyframes, strict=True):
        for split, piece in _pieces(times, held_out):
            own_name = numbered(name, len(drafts) + 1)
            draft = draft_of(own_name, split, piece, poses, rig, streams, None, boxes, log.vehicle)
            scene = replace(draft.scene, start_time=start + piece[0], drive_id=drive_id)
            scene = _with_commands(_with_whole_route(scene, poses, piece), log.commands)
            drafts.append(Draft(scene, draft.photos, lenses))
    if not drafts:
        gaps["no half second of driving with images: left out"].append(name)
    return drafts


def _identity_of(track: Track) -> str:
    """It stays the same when the log grows, is cut otherwise, or gets another rig."""
    rows = np.column_stack([track.times, track.positions[:, :2]])
    far = np.flatnonzero(np.hypot(*(rows[:, 1:] - rows[0, 1:]).T) > 1.0)
    telling = rows[[0, *far[:_TELLING_MOVES]]]
    return hashlib.sha256(np.rint(1000 * telling).astype("<i8").tobytes()).hexdigest()[:16]


def _stream_since(start: float, camera: str, log: Log, gaps: Gaps) -> ImageStream:
    """With times that count from `start`."""
    stream, span = log.cameras[camera].stream, np.ptp(log.track.times)
    times = (stream.times - start).round(6)
    within = (times >= 0) & (times <= span)
    counted = (stream.times % 1 == 0).all() and (np.diff(stream.times) == 1).all()
    if not len(times):
        gaps["cameras without images"].append(f"{camera} of {log.place}")
    elif not within.any() or (counted and times[-1] > span + 2):  # frame numbers, and not times
        raise InputError(
            f"the images of camera {camera} run from {stream.times[0]:.3f} to "
            f"{stream.times[-1]:.3f} s, but the poses from {start:.3f} to {start + span:.3f}; give "
            f"each image's time, or a video's `start`, in seconds on the clock of {log.place}"
        )
    elif outside := int(((times < -1) | (times > span + 1)).sum()):
        gaps["images from before or after the poses: left out"].append(
            f"{outside} from {camera} of {log.place}"
        )
    return replace(stream, times=times)


def _keyframes(poses: Poses, streams: list[ImageStream], trim_to_images: bool) -> np.ndarray:
    firings = [stream.times for stream in streams]
    start, end = poses.times[[0, -1]]
    if trim_to_images and (ends := [x[i] for x in firings if len(x) for i in (0, -1)]):
        start, end = max(start, min(ends)), min(end, max(ends))
    return keyframe_times(np.array([start, end]), firings)


def _span_of_val(
    division: Division, start: float, keyframes: np.ndarray, streams: list[ImageStream]
) -> tuple[float, float]:
    """In seconds from `start`. Keyframes without photos do not count, if enough have them."""
    if isinstance(division, tuple):
        return division[0] - start - _MARGIN, division[1] - start + _MARGIN
    seen = np.any([latest_photos(stream, keyframes, -math.inf) >= 0 for stream in streams], axis=0)
    counted = keyframes[seen] if seen.sum() >= _MIN_DIVIDED else keyframes
    divided = division == "end" and len(counted) >= _MIN_DIVIDED
    return counted[-(len(counted) // VAL_EVERY)] if divided else math.inf, math.inf


def _pieces(
    keyframes: np.ndarray, held_out: tuple[float, float]
) -> Iterator[tuple[str, np.ndarray]]:
    parts = np.split(keyframes, np.searchsorted(keyframes, held_out))
    for split, part in zip(("train", "val", "train"), parts, strict=True):
        if len(part) > 1:
            for piece in np.array_split(part, math.ceil(len(part) / LONGEST_SCENE)):
                yield split, piece


def _with_whole_route(scene: Scene, stretch: Poses, keyframes: np.ndarray) -> Scene:
    """It reaches past the scene's ends, so that no command depends on where the log was cut."""
    steps = np.hypot(*np.diff(stretch.world_from_ego[:, :2, 3], axis=0).T)
    distances = np.append(0.0, np.cumsum(steps))
    context = CONTEXT * scene.scale
    first, last = np.interp(keyframes[[0, -1]], stretch.times, distances)
    near = (first - context / 2 <= distances) & (distances <= last + context)
    poses = pose_from_matrix(stretch.world_from_ego[near])
    return replace(scene, route=find_route(poses, None, scene.vehicle)) if len(poses) else scene


def commands_at(commands: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Of `Log.commands`, those in force at `times`. The first also holds before its own."""
    return commands[commands[1:, 0].searchsorted(times + ROUNDING), 1]


def _with_commands(scene: Scene, commands: np.ndarray | None) -> Scene:
    """They are tied to places, since a replay does not keep to the log's times."""
    if commands is None or scene.start_time is None:
        return scene
    given = commands_at(commands, scene.start_time + scene.ego.times)
    changes = np.diff(given, prepend=-1) != 0
    table = np.column_stack([np.maximum.accumulate(scene.stations), given])[changes]
    return replace(scene, route=replace(scene.route, commands=table))
