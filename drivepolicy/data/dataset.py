"""A dataset: a folder of scene files from one source, opened lazily."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.files import is_bookkeeping, is_empty, sole_writer, write_json
from drivepolicy.data.index import read_headers
from drivepolicy.data.store import SceneHeader, read_jpegs, read_scene
from drivepolicy.geometry.cameras import Rig, fit_image
from drivepolicy.metrics.lidar_frame import LidarFrame
from drivepolicy.metrics.paths import leaky_command
from drivepolicy.render.observe import CameraFrame, observe
from drivepolicy.world.observation import ImageKind, Observation
from drivepolicy.world.planner import Needs
from drivepolicy.world.scene import KEYFRAME_SPACING, Scene

GENERATED = "generated"
HELD_SCENES = 64  # in memory; a generated one takes half a megabyte, a real one up to two
_MARKER = "dataset.json"

Split = Literal["train", "val", "test", "all"]


@dataclass(frozen=True)
class Sample:
    header: SceneHeader
    keyframe: int

    @property
    def id(self) -> str:
        return self.header.sample_ids[self.keyframe]

    @property
    def scene(self) -> Scene:
        return load_scene(self.header)

    @property
    def speed(self) -> float:
        return float(self.scene.ego.speeds[self.scene.keyframes.frames[self.keyframe]])

    @property
    def keyframes_left(self) -> int:
        return len(self.header.sample_ids) - 1 - self.keyframe

    def has_photos(self, cameras: tuple[str, ...] | None = None) -> bool:
        """Whether each of `cameras`, by default all, has its photo."""
        found = dict(zip(self.header.cameras, self.header.has_photo[self.keyframe], strict=True))
        return all(found.get(name) for name in cameras or found)

    def has_photos_for(self, needs: Needs) -> bool:
        return self.has_photos(needs.cameras_among(self.header.cameras))

    def photos(self, rig: Rig) -> np.ndarray:
        """RGB uint8 [camera, 3, height, width] for the cameras and the image size of `rig`."""
        images = map(fit_image, self.whole_photos(rig.names), rig.sizes)
        return np.stack(list(images)).transpose(0, 3, 1, 2)

    def whole_photos(self, cameras: Sequence[str]) -> list[np.ndarray]:
        """RGB uint8 [height, width, 3] for each camera, as stored."""
        jpegs = read_jpegs(self.header.path, self.keyframe, self.scene.rig.indices(cameras))
        return [cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB) for jpeg in jpegs]

    def observe(self, needs: Needs, images: ImageKind) -> Observation:
        """What a planner with these needs is given. It is the caller's to change."""
        return self.observe_shots(needs, images, self.camera_frames(needs, images)).with_own_rigs()

    def observe_shots(
        self, needs: Needs, images: ImageKind, camera_frames: Sequence[CameraFrame]
    ) -> Observation:
        """From other shots than the sample's own, as in augmentation."""
        observation = observe(camera_frames, images)
        if needs.command == "leaky":
            command = leaky_command(LidarFrame(self.scene, self.keyframe).logged_path())
            observation = replace(observation, command=command)
        return needs.narrow(observation)

    def camera_frames(self, needs: Needs, images: ImageKind) -> list[CameraFrame]:
        keyframes = needs.looks_back(self.keyframe, KEYFRAME_SPACING)
        return [
            Sample(self.header, keyframe)._camera_frame(needs, images) for keyframe in keyframes
        ]

    def _camera_frame(self, needs: Needs, images: ImageKind) -> CameraFrame:
        wants_photos = images == "photos" and needs.cameras != ()
        # How far the car has moved since each camera fired would tell its speed.
        moved = wants_photos and (needs.ego_state or needs.frames > 1)
        full = self.scene.photo_rig(self.keyframe) if moved else self.scene.rig
        rig = needs.rig_for(full, images)
        photos = self.photos(rig) if wants_photos and self.has_photos_for(needs) else None
        return CameraFrame(self.scene.state(self.keyframe), rig, photos)


@dataclass(frozen=True)
class SceneDataset:
    path: Path
    source: str
    headers: tuple[SceneHeader, ...]

    @property
    def own_images(self) -> ImageKind:
        """Recorded drives count as photographed even where the photos are missing."""
        return "rendered" if self.source == GENERATED else "photos"

    def only(self, names: Sequence[str]) -> "SceneDataset":
        if unknown := set(names) - {header.name for header in self.headers}:
            raise InputError(
                f"{self.path} has no scene '{min(unknown)}'; its names are like "
                f"'{self.headers[0].name}'"
            )
        return replace(self, headers=tuple(h for h in self.headers if h.name in names))

    def scenes(self, split: Split) -> list[SceneHeader]:
        if chosen := [header for header in self.headers if split in ("all", header.split)]:
            return chosen
        splits = ", ".join(sorted({header.split for header in self.headers}))
        raise InputError(
            f"{self.path} has no scene in the split '{split}', only in: {splits}; "
            "choose one of those, or 'all'"
        )

    def samples(self, split: Split) -> list[Sample]:
        headers = self.scenes(split)
        return [Sample(header, k) for header in headers for k in range(len(header.sample_ids))]


def open_dataset(path: Path) -> SceneDataset:
    source = _source_of(path)
    if source is None or not (headers := read_headers(path)):
        cause = "holds no dataset" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}; make one with `drivepolicy convert` or `generate`")
    first_of: dict[str, SceneHeader] = {}
    for header in headers:
        if (first := first_of.setdefault(header.name, header)) is not header:
            raise InputError(
                f"{first.path} and {header.path.name} are both the scene '{header.name}', which "
                "would count twice; remove one"
            )
    return SceneDataset(path, source, tuple(headers))


def locked_dataset(path: Path) -> AbstractContextManager[None]:
    """Keeps other writers out of a dataset, or out of a folder that can become one."""
    if _source_of(path) is None and path.exists() and not (path.is_dir() and is_empty(path)):
        raise InputError(f"{path} exists and is not a dataset; choose a new or empty folder")
    return sole_writer(path)


@contextmanager
def writing_dataset(path: Path, source: str) -> Iterator[None]:
    """Makes `path` a dataset of `source`, unless something else is there, or another writer."""
    with locked_dataset(path):
        if (found := _source_of(path)) not in (None, source):
            raise InputError(f"{path} holds '{found}' data, not '{source}'; choose another folder")
        write_json(marker := path / _MARKER, {"source": source})
        try:
            yield
        finally:
            if all(file == marker or is_bookkeeping(file) for file in path.iterdir()):
                marker.unlink()


def refuse_reprojected(images: ImageKind) -> None:
    if images == "reprojected":
        raise InputError("reprojected images are for `drive`; on the logged path, use photos")


def load_scene(header: SceneHeader) -> Scene:
    return _cached_scene(header.path, header.version)


def hold_scenes(count: int) -> None:
    """How many of the scenes that it used last this process keeps in memory."""
    global _cached_scene
    if count != _cached_scene.cache_info().maxsize:
        _cached_scene = lru_cache(count)(_cached_scene.__wrapped__)


@lru_cache(HELD_SCENES)
def _cached_scene(path: Path, version: tuple[int, int]) -> Scene:
    return read_scene(path)


def _source_of(path: Path) -> str | None:
    try:
        return str(json.loads((path / _MARKER).read_bytes())["source"])
    except (OSError, ValueError, LookupError, TypeError):
        return None
