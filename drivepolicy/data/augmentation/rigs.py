"""Other cameras than a drive's own, and fewer."""

from collections.abc import Sequence

import cv2
import numpy as np

from drivepolicy.geometry.cameras import Rig, Size, mount
from drivepolicy.render.sources import CameraFrame

CAMERA_COUNTS = 1, 1, 1, 2, 3, 3, 4, 5, 6, 8  # most vehicles have few
_HEIGHT, _AHEAD, _ASIDE = (1.0, 2.5), (0.8, 2.2), 0.4  # m
_FIELD_OF_VIEW, _PITCH, _ASKEW = (50.0, 120.0), (-2.0, 6.0), 2.0  # degrees
_HORIZON = 0.45  # share of a level image that lies above it
_TILT_ERRORS, _BUMPS = (3.0, 3.5, 1.0), (0.2, 0.25, 0.0)  # degrees of roll, pitch and yaw
_HEIGHT_ERROR, _FOCAL_ERROR = 0.22, 0.08  # shares


def random_rig(rng: np.random.Generator, size: Size, counts: Sequence[int] = CAMERA_COUNTS) -> Rig:
    """One of `counts` cameras. The first looks ahead, and the others fan out to either side."""
    count, (height, width) = int(rng.choice(counts)), size
    fields = rng.uniform(*_FIELD_OF_VIEW, 2)[np.minimum(np.arange(count), 1)]  # ahead; the others
    turns = np.array([0, 1, -1, 2, -2, 3, -3, 4])[:count] * rng.choice([-1, 1])
    yaws = turns * min(fields.min(), 360 / count)
    position = rng.uniform(*_AHEAD), rng.uniform(-_ASIDE, _ASIDE), rng.uniform(*_HEIGHT)
    angles = rng.uniform(-_ASKEW, _ASKEW, (count, 3))
    angles[:, 0] += yaws
    angles[:, 1] = rng.uniform(*_PITCH, count)
    focal_lengths = width / 2 / np.tan(np.radians(fields) / 2)
    intrinsics = [
        [[f, 0, (width - 1) / 2], [0, f, _HORIZON * height], [0, 0, 1]] for f in focal_lengths
    ]
    return Rig(
        tuple(f"camera{i}" for i in range(count)),
        np.tile(size, (count, 1)),
        np.array(intrinsics),
        np.array([mount(position, each) for each in angles]),
    )


def miscalibrate(frames: Sequence[CameraFrame], rng: np.random.Generator) -> list[CameraFrame]:
    """The cameras are not quite where their calibration says, or the road ahead is not level.

    From 5 to 40 m, a hill of 600 m radius lies within 12 cm of a plane that is tilted by 2°.
    """
    rig, tilt = frames[0].rig, rng.triangular(-1, 0, 1, 3) * _TILT_ERRORS
    stretch, zoom = 1 + rng.triangular(-1, 0, 1, 2) * (_HEIGHT_ERROR, _FOCAL_ERROR)
    intrinsics = rig.intrinsics.copy()
    intrinsics[:, [0, 1], [0, 1]] *= zoom

    def true_rig() -> Rig:
        angles, mounts = tilt + rng.normal(0, _BUMPS), rig.ego_from_camera.copy()
        mounts[:, :3, :3] = cv2.Rodrigues(np.radians(angles))[0] @ mounts[:, :3, :3]
        mounts[:, 2, 3] *= stretch
        return Rig(rig.names, rig.sizes, intrinsics, mounts)

    return [frame._replace(true_rig=true_rig()) for frame in frames]


def drop_cameras(frames: Sequence[CameraFrame], rng: np.random.Generator) -> list[CameraFrame]:
    """The one that looks most nearly ahead stays, and in half of the samples no other does."""
    rig = frames[0].rig
    kept = rng.random(len(rig.names)) < rng.choice([0.0, 0.6])
    kept[rig.ego_from_camera[:, 0, 2].argmax()] = True
    names = [name for name, stays in zip(rig.names, kept, strict=True) if stays]
    return [
        x._replace(rig=x.rig.select(names), photos=None if x.photos is None else x.photos[kept])
        for x in frames
    ]
