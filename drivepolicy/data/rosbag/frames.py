"""A bag's tree of coordinate frames, from /tf and /tf_static."""

import math
from array import array
from collections import defaultdict
from typing import Any

import numpy as np

from drivepolicy.data.logs.poses import Poses
from drivepolicy.data.logs.track import (
    Track,
    matrices_of_quaternions,
    track_of_matrices,
    track_of_rows,
)
from drivepolicy.data.rosbag.bag import stamp_of

_RIGID = 1e-3  # m, or parts of a quaternion, by which a mount may vary


def frame_name(name: str) -> str:
    return name.lstrip("/")  # ROS 1 allowed a leading slash


def pose_row(stamp: int, position: Any, orientation: Any) -> tuple[float, ...]:
    """Seconds, then x, y, z, qx, qy, qz and qw."""
    quaternion = orientation.x, orientation.y, orientation.z, orientation.w
    return stamp / 1e9, position.x, position.y, position.z, *quaternion


def sound_rows(rows: np.ndarray) -> np.ndarray:
    """Of `pose_row`s, those that have a stamp and a pose."""
    return rows[np.isfinite(rows).all(axis=1) & (rows[:, 0] > 0) & rows[:, 4:].any(axis=1)]


class FrameTree:
    def __init__(self, keeps_motion: bool) -> None:
        """Unless it `keeps_motion`, it only notes that a frame moves, so that it stays small."""
        self.keeps_motion = keeps_motion
        self.parents: dict[str, str] = {}
        self.moving: set[str] = set()  # relative to their parents
        self._rows: dict[str, array[float]] = defaultdict(lambda: array("d"))

    def add(self, message: Any, static: bool) -> None:
        for each in message.transforms:
            child, transform = frame_name(each.child_frame_id), each.transform
            row = pose_row(stamp_of(each), transform.translation, transform.rotation)
            if not (any(row[4:]) and math.isfinite(sum(row))):
                continue
            self.parents[child], rows = frame_name(each.header.frame_id), self._rows[child]
            if static:
                del rows[:]
            # ROS 1 often has mounts on /tf too, repeated without change.
            elif any(abs(a - b) > _RIGID for a, b in zip(rows[1:8], row[1:], strict=False)):
                self.moving.add(child)
            if self.keeps_motion or not rows:
                rows.extend(row)

    def __contains__(self, frame: str) -> bool:
        return frame in self.parents or frame in self.parents.values()

    def lineage(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to the root."""
        frames = [frame]
        while frames[-1] in self.parents and self.parents[frames[-1]] not in frames:
            frames.append(self.parents[frames[-1]])
        return frames

    def mount(self, target: str, source: str) -> np.ndarray | None:
        """`target_from_source`, if fixed transforms join the two."""
        (body, from_target), (other, from_source) = self._body_of(target), self._body_of(source)
        return np.linalg.inv(from_target) @ from_source if body == other else None

    def fixed_frames(self, frame: str) -> list[str]:
        """Those in which `frame` moves, such as odom and map, the nearest first."""
        return [self.parents[each] for each in self.lineage(frame)[:-1] if each in self.moving]

    def track(self, fixed: str, frame: str) -> Track:
        """Of `frame` in one of its `fixed_frames`, at the stamps of the nearest moving link."""
        lineage = self.lineage(frame)
        links = lineage[: lineage.index(fixed)]
        motions = {link: self._motion(link) for link in links if link in self.moving}
        times, fixed_from_frame = next(iter(motions.values())).times, np.eye(4)
        for poses in motions.values():
            times = times[(poses.times[0] <= times) & (times <= poses.times[-1])]
        for link in links:
            step = motions[link].at(times) if link in motions else self._first(link)
            fixed_from_frame = step @ fixed_from_frame
        return track_of_matrices(times, fixed_from_frame)

    def _body_of(self, frame: str) -> tuple[str, np.ndarray]:
        """The highest frame that `frame` is fixed to, and `that_from_frame`."""
        *links, root = self.lineage(frame)
        body_from_frame = np.eye(4)
        for link in links:
            if link in self.moving:
                return link, body_from_frame
            body_from_frame = self._first(link) @ body_from_frame
        return root, body_from_frame

    def _first(self, link: str) -> np.ndarray:
        return np.asarray(matrices_of_quaternions(np.array([self._rows[link][1:8]]))[0])

    def _motion(self, link: str) -> Poses:
        track = track_of_rows(sound_rows(np.reshape(self._rows[link], (-1, 8))))
        return Poses(track.times, track.matrices())
