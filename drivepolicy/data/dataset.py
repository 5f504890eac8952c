"""A dataset: a folder of scene files from one source, opened lazily."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import get_args

import cv2
import numpy as np

from drivepolicy.base.choices import ImageKind, LoggedImages, Split
from drivepolicy.base.errors import InputError
from drivepolicy.base.files import is_bookkeeping, is_empty, sole_writer, write_json
from drivepolicy.data.index import read_headers
from drivepolicy.data.maps import MapHeader, map_headers
from drivepolicy.data.store import SceneHeader, read_jpegs, read_scene
from drivepolicy.geometry.cameras import Rig, fit_image
from drivepolicy.metrics.lidar_frame import LidarFrame
from drivepolicy.metrics.paths import leaky_command
from drivepolicy.render.observe import frame_indices, observe
from drivepolicy.render.sources import PHOTOS, RENDERED, CameraFrame, ImageSource, image_source
from drivepolicy.world.camera_choice import choose_cameras
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import Needs, withhold_unasked
from drivepolicy.world.scene import KEYFRAME_SPACING, Scene

GENERATED = "generated"
HELD_SCENES = 64  # in memory; a generated one takes half a megabyte, a real one up to two
_MARKER = "dataset.json"


@dataclass(frozen=True)
class Sample:
    """One keyframe of a scene."""

    header: SceneHeader
    keyframe: int

    @property
    def id(self) -> str:
        """The name that files of plans know it by. In nuScenes, this is its token."""
        return self.header.sample_ids[self.keyframe]

    @property
    def scene(self) -> Scene:
        """The whole drive that it belongs to."""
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
        return self.has_photos(choose_cameras(needs, self.header.cameras))

    def photos(self, rig: Rig) -> np.ndarray:
        """RGB uint8 [camera, 3, height, width] for the cameras and the image size of `rig`."""
        images = map(fit_image, self.whole_photos(rig.names), rig.sizes)
        return np.stack(list(images)).transpose(0, 3, 1, 2)

    def whole_photos(self, cameras: Sequence[str]) -> list[np.ndarray]:
        """RGB uint8 [height, width, 3] for each camera, as stored."""
        jpegs = read_jpegs(self.header.path, self.keyframe, self.scene.rig.indices(cameras))
        return [np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)) for jpeg in jpegs]

    def observe(self, needs: Needs, images: ImageKind | ImageSource) -> Observation:
        """Returns what a planner with these needs is given here. It is the caller's to change.

        Args:
            needs: The planner's.
            images: "photos", "rendered", "textured", "classes" or "blank".
        """
        source = logged_source(images)
        return self.observe_frames(needs, source, self.camera_frames(needs, source)).with_own_rigs()

    def observe_frames(
        self, needs: Needs, images: ImageSource, frames: Sequence[CameraFrame]
    ) -> Observation:
        """From other frames than the sample's own, as in augmentation."""
        observation = observe(frames, images, needs.extras)
        if needs.command == "leaky":
            command = leaky_command(LidarFrame(self.scene, self.keyframe).logged_path())
            observation = replace(observation, command=command)
        return withhold_unasked(observation, needs)

    def with_history(self, needs: Needs) -> list["Sample"]:
        """This sample, and then those whose frames the planner also gets."""
        keyframes = frame_indices(needs, self.keyframe, KEYFRAME_SPACING)
        return [Sample(self.header, keyframe) for keyframe in keyframes]

    def camera_frames(self, needs: Needs, images: ImageSource) -> list[CameraFrame]:
        return [sample._camera_frame(needs, images) for sample in self.with_history(needs)]

    def _camera_frame(self, needs: Needs, images: ImageSource) -> CameraFrame:
        wants_photos = images.from_photos and needs.cameras != ()
        # How far the car has moved since each camera fired would tell its speed.
        moved = wants_photos and (needs.ego_state or needs.frames > 1)
        rig = images.rig(needs, self.scene.photo_rig(self.keyframe) if moved else self.scene.rig)
        read = images.read or Sample.photos
        photos = read(self, rig) if wants_photos and self.has_photos_for(needs) else None
        return CameraFrame(self.scene.state(self.keyframe), rig, photos)


@dataclass(frozen=True)
class SceneDataset:
    """A folder of scenes, each of which is read when it is first used.

    Attributes:
        path: The folder.
        source: What it was converted from, or "generated".
        headers: Each scene's name, split and cameras.
        maps: The name and split of each map that has no log.
    """

    path: Path
    source: str
    headers: tuple[SceneHeader, ...]
    maps: tuple[MapHeader, ...] = ()
    is_whole: bool = True

    def __repr__(self) -> str:
        splits = Counter(place.split for place in self.places("all"))
        counts = ", ".join(f"{count} in {split}" for split, count in sorted(splits.items()))
        maps = f" and {len(self.maps)} maps" * bool(self.maps)
        return f"<SceneDataset {self.path}: {len(self.headers)} scenes{maps}, {counts}>"

    def __fspath__(self) -> str:
        if not self.is_whole:
            raise InputError(f"this takes all of {self.path}, not a selection of its scenes")
        return str(self.path)

    @property
    def own_images(self) -> ImageSource:
        """Recorded drives count as photographed even where the photos are missing."""
        return RENDERED if self.source == GENERATED else PHOTOS

    def only(self, names: Sequence[str]) -> "SceneDataset":
        """Returns a selection with just these scenes or maps, to evaluate or drive on."""
        known = [place.name for place in self.places("all")]
        if unknown := set(names) - set(known):
            raise InputError(
                f"{self.path} has no scene '{min(unknown)}'; its names are like '{known[0]}'"
            )
        headers = tuple(header for header in self.headers if header.name in names)
        maps = tuple(header for header in self.maps if header.name in names)
        return replace(self, headers=headers, maps=maps, is_whole=False)

    def scenes(self, split: Split) -> list[SceneHeader]:
        if not self.headers:
            raise InputError(
                f"{self.path} has maps, but no drives; record some on them with "
                "`drivepolicy generate`, or drive on them among generated traffic"
            )
        return self._in_split(self.headers, split)

    def places(self, split: Split) -> list[SceneHeader | MapHeader]:
        return self._in_split([*self.headers, *self.maps], split)

    def _in_split[H: SceneHeader | MapHeader](self, headers: Sequence[H], split: Split) -> list[H]:
        if chosen := [header for header in headers if split in ("all", header.split)]:
            return chosen
        splits = ", ".join(sorted({header.split for header in headers}))
        raise InputError(
            f"{self.path} has no scene in the split '{split}', only in: {splits}; "
            "choose one of those, or 'all'"
        )

    def samples(self, split: Split) -> list[Sample]:
        """Returns every keyframe of the split "train", "val", "test" or "all"."""
        headers = self.scenes(split)
        return [Sample(header, k) for header in headers for k in range(len(header.sample_ids))]

    def find(self, name: str | None) -> Sample:
        """Returns a sample by its token or that token's start, as SCENE, or as SCENE:KEYFRAME.

        Without a name, it returns the first that has photos.
        """
        samples = self.samples("all")
        if name is None:
            return next((sample for sample in samples if sample.has_photos()), samples[0])
        for sample in samples:
            if name in (sample.id, sample.header.name, f"{sample.header.name}:{sample.keyframe}"):
                return sample
        if len(found := [sample for sample in samples if sample.id.startswith(name)]) == 1:
            return found[0]
        scenes = {header.name: header for header in self.headers}
        scene = scenes.get(name.rpartition(":")[0], self.headers[0])
        last = len(scene.sample_ids) - 1
        raise InputError(
            f"`sample={name!r}` matches {len(found)} samples of {self.path}; give a whole token, "
            f"or a scene and keyframe such as {scene.name}:0 to {scene.name}:{last}"
        )


def open_dataset(path: "str | os.PathLike[str]") -> SceneDataset:
    """Opens a dataset that `convert` or `generate` wrote.

    Args:
        path: Its folder. A dataset that is already open is returned as it is.
    """
    if isinstance(path, SceneDataset):
        return path
    source = _source_of(path := Path(path))
    headers, maps = ([], []) if source is None else (read_headers(path), map_headers(path))
    if source is None or not (headers or maps):
        cause = "holds no dataset" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}; make one with `drivepolicy convert` or `generate`")
    first_of: dict[str, SceneHeader] = {}
    for header in headers:
        if (first := first_of.setdefault(header.name, header)) is not header:
            raise InputError(
                f"{first.path} and {header.path.name} are both the scene '{header.name}', which "
                "would count twice; remove one"
            )
    return SceneDataset(path, source, tuple(headers), tuple(maps))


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


def logged_source(images: ImageKind | ImageSource) -> ImageSource:
    """A source for samples on the logged path."""
    source = image_source(images)
    if source.name not in get_args(LoggedImages):
        raise InputError(f"{source.name} images are for driving; on the logged path, use photos")
    return source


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
