"""From poses and photos on one clock, at any rates, to keyframes half a second apart."""

from collections.abc import Sequence

import numpy as np

from drivepolicy.data.drafts import Draft
from drivepolicy.data.labels import with_brake_lights
from drivepolicy.data.logs.image_streams import ImageStream
from drivepolicy.data.logs.poses import ROUNDING, Poses
from drivepolicy.data.photos import Photo
from drivepolicy.data.routes import find_route
from drivepolicy.geometry.cameras import Rig
from drivepolicy.world.boxes import BoxLog
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.scene import KEYFRAME_SPACING, Keyframes, Scene
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

LONGEST_SCENE = 240  # keyframes, so that no drive's photos have to fit in memory at once

_FRAMES_PER_KEYFRAME = 5
_SNAP = 0.1  # s that a keyframe may move to meet a photo
_TOGETHER = 0.02  # s within which cameras count as firing together


def keyframe_times(covered: np.ndarray, firings: Sequence[np.ndarray]) -> np.ndarray:
    """Within the times `covered`. They follow the slowest camera: others have a recent photo."""
    start, end = float(covered[0]), float(covered[-1])
    within = [
        fired[slice(*np.searchsorted(fired, [start - ROUNDING, end + ROUNDING]))]
        for fired in firings
    ]
    leader = min((fired for fired in within if len(fired)), key=len, default=np.array([start]))
    due, times = start + (leader[0] - start + ROUNDING) % KEYFRAME_SPACING - ROUNDING, []
    while due <= end + ROUNDING:
        photo = _nearest(leader, due)
        due = photo if abs(photo - due) <= _SNAP and start <= photo <= end else due
        others = (_nearest(fired, due) for fired in firings)
        times.append(max([due, *(t for t in others if due < t <= min(due + _TOGETHER, end))]))
        due += KEYFRAME_SPACING
    return np.array(times)


def _nearest(times: np.ndarray, time: float) -> float:
    after = int(np.searchsorted(times, time))
    around = times[max(after - 1, 0) : after + 1]
    return float(min(around, key=lambda x: abs(x - time), default=np.inf))


def latest_photos(stream: ImageStream, keyframes: np.ndarray, earliest: float) -> np.ndarray:
    """For each keyframe, the index of its photo, or -1. None is from before `earliest`."""
    latest = np.searchsorted(stream.times, keyframes + ROUNDING) - 1
    fired = np.append(stream.times, -np.inf)[latest]
    fresh = (keyframes - fired < KEYFRAME_SPACING - _TOGETHER) & (fired > earliest - _TOGETHER)
    return np.where(fresh, latest, -1)


def draft_of(
    name: str,
    split: str,
    keyframes: np.ndarray,
    poses: Poses,
    rig: Rig,
    streams: Sequence[ImageStream],
    road_map: RoadMap | None = None,
    boxes: BoxLog | None = None,
    vehicle: Vehicle = DEFAULT_VEHICLE,
) -> Draft:
    """Each keyframe gets each camera's latest photo. `boxes` are on the clock of the poses."""
    frames = _FRAMES_PER_KEYFRAME * np.arange(len(keyframes))
    times = np.interp(np.arange(frames[-1] + 1), frames, keyframes)
    poses = poses.between(times[0], times[-1])
    ego = poses.ego_log(times)

    ego_from_world = np.linalg.inv(ego.world_from_ego[frames])
    photos: dict[tuple[int, int], Photo] = {}
    mounts = np.tile(rig.ego_from_camera, (len(keyframes), 1, 1, 1))
    for camera, stream in enumerate(streams):
        latest = latest_photos(stream, keyframes, poses.times[0])
        if len(found := np.flatnonzero(latest >= 0)):
            since = ego_from_world[found] @ poses.at(stream.times[latest[found]])
            mounts[found, camera] = since @ rig.ego_from_camera[camera]
            photos |= {(k, camera): stream.photo(int(latest[k])) for k in found.tolist()}
    scene = Scene(
        name=name,
        split=split,
        ego=ego,
        keyframes=Keyframes(
            sample_ids=tuple(f"{name}-{k:03d}" for k in range(len(keyframes))),
            frames=frames,
            has_photo=np.zeros(mounts.shape[:2], bool),
            ego_from_photo=mounts,
            signals=np.empty((len(keyframes), 0), int),
        ),
        rig=rig,
        route=find_route(ego.poses, road_map, vehicle),
        road_map=road_map,
        boxes=boxes and boxes.between(times[0], times[-1]),
        ego_from_lidar=None,
        vehicle=vehicle,
    )
    return Draft(with_brake_lights(scene), photos)
