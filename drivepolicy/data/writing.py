"""Writes one draft as a scene file, with its photos undistorted and scaled down."""

import hashlib
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from drivepolicy.data.drafts import Draft
from drivepolicy.data.photos import read_photos
from drivepolicy.data.store import (
    SceneHeader,
    content_of,
    fingerprint,
    read_jpegs,
    read_scene,
    write_scene,
)
from drivepolicy.geometry.cameras import fit_image
from drivepolicy.world.scene import Scene

_JPEG_QUALITY = 92
_PLAIN_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")


def file_name(scene_name: str) -> str:
    """Safe on any file system, and never the same for two names."""
    drive, _, number = scene_name.partition("/")
    if not _PLAIN_NAME.fullmatch(drive):
        digest = hashlib.sha256(drive.encode(errors="surrogateescape")).hexdigest()[:10]
        drive = f"{re.sub(r'[^a-z0-9-]+', '_', drive.lower())[:60]}+{digest}"
    return f"{drive}.{number}.h5" if number else f"{drive}.h5"


def stamp_of(draft: Draft, photo_width: int) -> str:
    """Changes with anything that would change the file."""
    status = cache(Path.stat)
    photos = [
        (key, photo.key, [(status(x).st_size, status(x).st_mtime_ns) for x in photo.files])
        for key, photo in draft.photos.items()
    ]
    inputs = fingerprint(draft.scene), draft.lenses, photos, photo_width
    return hashlib.sha256(repr(inputs).encode()).hexdigest()


def write_draft(
    path: Path, draft: Draft, photo_width: int, stamp: str, before: SceneHeader | None
) -> bool:
    """A photo that is damaged, or not of its camera's size, is left out, unless the scene as it
    was stored `before` has it. Returns whether it took any from there.
    """
    scene, rig = draft.scene, draft.scene.rig
    scales = np.minimum(photo_width / rig.sizes[:, 1:], 1.0)
    stored = rig.fitted(np.rint(rig.sizes * scales).astype(int).clip(min=1))
    sizes = [(height, width) for height, width in rig.sizes.tolist()]
    undistorters = [x.undistorter(rig.intrinsics[i], sizes[i]) for i, x in enumerate(draft.lenses)]
    jpegs, has_photo = {}, np.zeros_like(scene.keyframes.has_photo)
    for (keyframe, camera), image in read_photos(draft.photos):
        if image.shape[:2] == sizes[camera]:
            image = undistorters[camera](image) if undistorters else image
            image = fit_image(image, tuple(stored.sizes[camera]))
            jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
            jpegs[keyframe, camera], has_photo[keyframe, camera] = jpeg.tobytes(), True
    keyframes = replace(scene.keyframes, has_photo=has_photo)
    scene = replace(scene, rig=stored, keyframes=keyframes)
    if before is not None and _is_same_scene(before, scene):
        old = read_scene(before.path)
        scene = _with_photos_of(old, before.path, scene, jpegs)
        scene = replace(scene, ego=old.ego) if draft.lacks_odometer else scene
    write_scene(path, scene, jpegs, stamp)
    return len(jpegs) > has_photo.sum()


def _is_same_scene(before: SceneHeader, scene: Scene) -> bool:
    """With the very same cameras, keyframes and poses."""
    new = scene.rig.names, scene.keyframes.sample_ids, content_of(scene.ego.world_from_ego)
    return (before.cameras, before.sample_ids, before.content) == new


def _with_photos_of(
    old: Scene, path: Path, scene: Scene, jpegs: dict[tuple[int, int], bytes]
) -> Scene:
    """Adds them to `jpegs`, for each camera that still has the calibration that they were given."""
    new = scene.keyframes
    same_lens = (old.rig.intrinsics == scene.rig.intrinsics).all(axis=(1, 2))
    same_lens &= (old.rig.sizes == scene.rig.sizes).all(axis=1)
    taken = old.keyframes.has_photo & ~new.has_photo & same_lens
    for keyframe, camera in np.argwhere(taken).tolist():
        jpegs[keyframe, camera] = read_jpegs(path, keyframe, [camera])[0].tobytes()
    since_fired = old.keyframes.ego_from_photo @ np.linalg.inv(old.rig.ego_from_camera)
    mounts = np.where(
        taken[..., None, None], since_fired @ scene.rig.ego_from_camera, new.ego_from_photo
    )
    return replace(
        scene, keyframes=replace(new, has_photo=new.has_photo | taken, ego_from_photo=mounts)
    )
