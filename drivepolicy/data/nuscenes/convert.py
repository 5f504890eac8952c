"""From a nuScenes download, whole or partial, to a dataset."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from nuscenes import NuScenes
from nuscenes.utils.splits import create_splits_scenes

from drivepolicy.base.errors import InputError
from drivepolicy.base.progress import progress
from drivepolicy.data.dataset import claim_folder
from drivepolicy.data.nuscenes import maps, tables
from drivepolicy.data.routes import find_route
from drivepolicy.data.store import write_scene
from drivepolicy.geometry.cameras import Size, fit_image
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.scene import Keyframes, Scene

_JPEG_QUALITY = 92


@dataclass
class Summary:
    scenes: int = 0
    keyframes: int = 0
    photographed: int = 0
    # What is missing and what that rules out -> the scenes or files concerned.
    gaps: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def convert_nuscenes(root: Path, dataset: Path, version: str | None, photo_width: int) -> Summary:
    version = _choose_version(root, version)
    source = _load_tables(root, version)
    claim_folder(dataset, f"nuscenes {version}")
    official = create_splits_scenes()
    prefix, names = ("mini_", ["train", "val"]) if "mini" in version else ("", official)
    splits = {
        scene: split
        for split in ("train", "val", "test")
        if split in names
        for scene in official[prefix + split]
    }
    city_at = cache(partial(maps.load_city, root))
    photo_size = (round(photo_width * 9 / 16), photo_width)
    summary = Summary()
    for record in progress(source.scene, "converting"):
        name = record["name"]
        if name not in splits:
            summary.gaps[f"not in an official split of {version}: left out"].append(name)
            continue
        city = city_at(source.get("log", record["log_token"])["location"])
        scene, photos = _convert_scene(source, record, splits[name], city, photo_size, summary.gaps)
        write_scene(dataset / f"{name}.h5", scene, photos)
        summary.scenes += 1
        summary.keyframes += len(scene.keyframes.tokens)
        summary.photographed += int(scene.keyframes.has_photo.all(axis=1).sum())
    return summary


def _choose_version(root: Path, version: str | None) -> str:
    found = sorted(path.parent.name for path in root.glob("v1.0-*/scene.json"))
    if not found:
        raise InputError(
            f"{root} has no nuScenes tables; name the folder that holds v1.0-mini, "
            "v1.0-trainval or v1.0-test"
        )
    if version is None and len(found) == 1:
        return found[0]
    if version is None or version not in found:
        raise InputError(f"{root} holds {', '.join(found)}; choose one with --version")
    return version


class _Tables(NuScenes):
    """Names the table that is missing or damaged, which the devkit does not."""

    def __load_table__(self, table_name: str) -> list[dict]:
        try:
            return list(super().__load_table__(table_name))
        except (OSError, ValueError) as error:
            path = Path(self.table_root, f"{table_name}.json")
            raise InputError(f"{path} cannot be read ({error}); unpack it again") from error


def _load_tables(root: Path, version: str) -> NuScenes:
    try:
        return _Tables(version, str(root), verbose=False)
    except (AssertionError, KeyError, OSError) as error:
        raise InputError(
            f"nuscenes-devkit cannot load {root / version} ({error}); unpack the metadata "
            "archive again, with its maps folder"
        ) from error


def _convert_scene(
    source: NuScenes,
    record: dict,
    split: str,
    city: RoadMap | str,
    photo_size: Size,
    gaps: dict[str, list[str]],
) -> tuple[Scene, dict[tuple[int, int], bytes]]:
    root, name = Path(source.dataroot), record["name"]
    samples = list(tables.chain(source, "sample", record["first_sample_token"]))
    sweeps, frames = _sweeps(source, samples)
    try:
        can = tables.can_speeds(root, name)
    except (ValueError, LookupError, TypeError):
        can = np.empty((0, 2))
    if not len(can):
        gaps["no readable CAN data: speed comes from the poses, and is noisier"].append(name)
    ego = tables.ego_log(source, sweeps, can)

    rig = tables.rig(source, samples[0])
    recordings = [tables.camera_recordings(source, sample) for sample in samples]
    world_from_photo = np.array([tables.ego_poses(source, row) for row in recordings])
    ego_from_world = np.linalg.inv(ego.world_from_ego[frames])[:, None]
    photos = _photos(root, recordings, photo_size, gaps)
    has_photo = np.zeros((len(samples), len(rig.names)), bool)
    for key in photos:
        has_photo[key] = True
    if not has_photo.all():
        gaps["photos missing: those keyframes are left out of work on photos"].append(name)

    road_map = maps.around(city, ego.poses[:, :2]) if isinstance(city, RoadMap) else None
    route = find_route(ego.poses, road_map)
    if road_map is None:
        gaps[f"{city}: no road to render or to leave, and the command leaks"].append(name)
    elif route.leaks:
        gaps["no lanes match the drive: the command leaks its future"].append(name)
    if not source.sample_annotation:
        gaps["no boxes: no traffic to render, and no collision figures"].append(name)

    scene = Scene(
        name=name,
        split=split,
        ego=ego,
        keyframes=Keyframes(
            tokens=tuple(sample["token"] for sample in samples),
            frames=frames,
            has_photo=has_photo,
            ego_from_photo=ego_from_world @ world_from_photo @ rig.ego_from_camera,
            signals=np.empty((len(samples), 0), int),
        ),
        rig=rig.fitted(photo_size),
        route=route,
        road_map=road_map,
        boxes=(
            tables.box_log(source, samples, ego.times[frames]) if source.sample_annotation else None
        ),
        ego_from_lidar=tables.matrices([tables.calibration(source, sweeps[0])])[0],
    )
    return scene, photos


def _sweeps(source: NuScenes, samples: list[dict]) -> tuple[list[dict], np.ndarray]:
    """The 20 Hz lidar records from the first keyframe to the last, and which are keyframes."""
    keys = [sample["data"][tables.LIDAR] for sample in samples]
    sweeps = []
    for sweep in tables.chain(source, "sample_data", keys[0]):
        sweeps.append(sweep)
        if sweep["token"] == keys[-1]:
            break
    index = {sweep["token"]: i for i, sweep in enumerate(sweeps)}
    return sweeps, np.array([index[key] for key in keys])


def _photos(
    root: Path, recordings: list[list[dict]], size: Size, gaps: dict[str, list[str]]
) -> dict[tuple[int, int], bytes]:
    photos = {}
    for keyframe, row in enumerate(recordings):
        for camera, recording in enumerate(row):
            if not (path := root / recording["filename"]).is_file():
                continue
            data = np.fromfile(path, np.uint8)
            image = cv2.imdecode(data, cv2.IMREAD_COLOR) if len(data) else None
            if image is None or image.shape[:2] != (recording["height"], recording["width"]):
                gaps["damaged or resized photos: left out"].append(recording["filename"])
                continue
            quality = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY]
            jpeg = cv2.imencode(".jpg", fit_image(image, size), quality)[1]
            photos[keyframe, camera] = jpeg.tobytes()
    return photos
