"""From poses and photos on one clock, at any rates, to keyframes half a second apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from drivepolicy.data.drafts import Draft
from drivepolicy.data.routes import find_route
from drivepolicy.geometry.cameras import Rig
from drivepolicy.geometry.poses import matrix_from_parts
from drivepolicy.world.boxes import BoxLog
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.scene import KEYFRAME_SPACING, EgoLog, Keyframes, Scene

_FRAMES_PER_KEYFRAME = 5
_SNAP = 0.1  # s that a keyframe may move to meet a photo
_TOGETHER = 0.02  # s within which cameras count as firing together
_SPEED_SPAN = 0.2  # s: over a shorter one, noise in the poses would swamp the speed
_ROUNDING = 1e-6  # s


@dataclass(frozen=True)
class Poses:
    times: np.ndarray  # [pose]: rising
    world_from_ego: np.ndarray  # [pose, 4, 4]

    def at(self, times: np.ndarray) -> np.ndarray:
        times = times.clip(self.times[0], self.times[-1])
        turns = Slerp(self.times, Rotation.from_matrix(self.world_from_ego[:, :3, :3]))
        places = [np.interp(times, self.times, axis) for axis in self.world_from_ego[:, :3, 3].T]
        return matrix_from_parts(turns(times).as_matrix(), np.transpose(places))

    def speeds_at(self, times: np.ndarray) -> np.ndarray:
        """From poses at or before each time. The first pose has none before it, and looks ahead."""
        now = np.searchsorted(self.times[1:], times + _ROUNDING)
        now = now.clip(min=np.searchsorted(self.times, self.times[0] + _SPEED_SPAN / 4).clip(1))
        now = now.clip(max=len(self.times) - 1)
        before = np.searchsorted(self.times[1:], self.times[now] - _SPEED_SPAN + _ROUNDING)
        steps = self.world_from_ego[now, :2, 3] - self.world_from_ego[before, :2, 3]
        return np.hypot(*steps.T) / (self.times[now] - self.times[before])

    def between(self, start: float, end: float) -> "Poses":
        """All that a scene from `start` to `end` needs."""
        first, last = np.searchsorted(self.times, [start - 1.0, end])
        rows = slice(max(first - 1, 0), last + 1)
        return Poses(self.times[rows], self.world_from_ego[rows])


@dataclass(frozen=True)
class Film:
    """One camera's photos."""

    times: np.ndarray  # rising
    paths: Sequence[Path]

    def nearest(self, time: float) -> float:
        after = int(np.searchsorted(self.times, time))
        around = self.times[max(after - 1, 0) : after + 1]
        return float(min(around, key=lambda x: abs(x - time), default=np.inf))


def keyframe_times(covered: np.ndarray, films: Sequence[Film]) -> np.ndarray:
    """Within the times `covered`. They follow the slowest camera: others have a recent photo."""
    start, end = float(covered[0]), float(covered[-1])
    counts = [np.diff(np.searchsorted(film.times, [start, end]))[0] or np.inf for film in films]
    leader = films[int(np.argmin(counts))] if films else Film(np.empty(0), ())
    first = leader.times[np.searchsorted(leader.times, start - _ROUNDING) :][:1]
    times, due = (
        [],
        start + float(((first - start + _ROUNDING) % KEYFRAME_SPACING - _ROUNDING).sum()),
    )
    while due <= end + _ROUNDING:
        photo = leader.nearest(due)
        due = photo if abs(photo - due) <= _SNAP and start <= photo <= end else due
        with_it = [
            t for film in films if due < (t := film.nearest(due)) <= min(due + _TOGETHER, end)
        ]
        times.append(max([due, *with_it]))
        due += KEYFRAME_SPACING
    return np.array(times)


def draft_of(
    name: str,
    split: str,
    keyframes: np.ndarray,
    poses: Poses,
    rig: Rig,
    films: Sequence[Film],
    road_map: RoadMap | None = None,
    boxes: BoxLog | None = None,
) -> Draft:
    """Each keyframe gets each camera's latest photo. Times in `boxes` count from the first one."""
    frames = _FRAMES_PER_KEYFRAME * np.arange(len(keyframes))
    times = np.interp(np.arange(frames[-1] + 1), frames, keyframes)
    late = bool(times[0] < poses.times[0] + _SPEED_SPAN / 4)
    poses = poses.between(times[0], times[-1])
    ego = EgoLog(times - times[0], poses.at(times), poses.speeds_at(times), late)

    ego_from_world = np.linalg.inv(ego.world_from_ego[frames])
    photos: dict[tuple[int, int], Path] = {}
    mounts = np.tile(rig.ego_from_camera, (len(keyframes), 1, 1, 1))
    for camera, film in enumerate(films):
        latest = np.searchsorted(film.times, keyframes + _ROUNDING)
        fired = np.append(-np.inf, film.times)[latest]
        fresh = (keyframes - fired < KEYFRAME_SPACING - _TOGETHER) & (
            fired > poses.times[0] - _TOGETHER
        )
        if len(found := np.flatnonzero(fresh)):
            since = ego_from_world[found] @ poses.at(fired[found])
            mounts[found, camera] = since @ rig.ego_from_camera[camera]
            photos |= {(k, camera): film.paths[latest[k] - 1] for k in found.tolist()}
    scene = Scene(
        name=name,
        split=split,
        ego=ego,
        keyframes=Keyframes(
            tokens=tuple(f"{name}-{k:03d}" for k in range(len(keyframes))),
            frames=frames,
            has_photo=np.zeros(mounts.shape[:2], bool),
            ego_from_photo=mounts,
            signals=np.empty((len(keyframes), 0), int),
        ),
        rig=rig,
        route=find_route(ego.poses, road_map),
        road_map=road_map,
        boxes=boxes,
        ego_from_lidar=None,
    )
    return Draft(scene, photos)
