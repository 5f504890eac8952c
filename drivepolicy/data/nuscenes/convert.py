"""From a nuScenes download, whole or partial, to drafts of scenes."""

import sys
from collections.abc import Iterator
from functools import cache, partial
from itertools import groupby
from pathlib import Path

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.data.cropping import around
from drivepolicy.data.drafts import Draft, Drive, Gaps, Source, note_what_is_missing, numbered
from drivepolicy.data.labels import with_brake_lights
from drivepolicy.data.nuscenes import maps, tables
from drivepolicy.data.nuscenes.metadata import LIDAR, Metadata
from drivepolicy.data.nuscenes.splits import official_splits
from drivepolicy.data.photos import photo_file
from drivepolicy.data.routes import find_route
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.scene import Keyframes, Scene

_NOT_FINITE = "poses that are not finite: left out"


def open_nuscenes(root: Path, version: str | None, gaps: Gaps) -> Source:
    version = _choose_version(root, version)
    print(f"reading {root / version}; v1.0-trainval takes a minute and 4 GB", file=sys.stderr)
    source, splits = Metadata(root, version), official_splits(version)
    city_at = cache(partial(maps.load_city, root))

    def drafts(record: dict) -> Iterator[Draft]:
        if (name := record["name"]) not in splits:
            gaps[f"not in an official split of {version}: left out"].append(name)
            return
        city = city_at(source.get("log", record["log_token"])["location"])
        can = _can_speeds(root, name, gaps)
        for number, samples in enumerate(_unbroken(source, record, gaps), 1):
            yield _draft(source, numbered(name, number), splits[name], samples, city, can, gaps)

    # Drafts are made here, since the tables are too large to copy. Workers have the photos to do.
    drives = (Drive.of(record["name"], drafts(record)) for record in source.scenes)
    return Source(f"nuscenes {version}", len(source.scenes), drives)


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
        raise InputError(f"{root} holds {', '.join(found)}; choose one with `version`")
    return version


def _can_speeds(root: Path, name: str, gaps: Gaps) -> np.ndarray:
    try:
        can = tables.can_speeds(root, name)
    except (ValueError, LookupError, TypeError):
        can = np.empty((0, 2))
    if not len(can):
        gaps["no readable CAN data: speed comes from the poses, and is noisier"].append(name)
    return can


def _unbroken(source: Metadata, record: dict, gaps: Gaps) -> Iterator[list[dict]]:
    """Runs of keyframes with a pose. Across a missing one, steps would be twice as long."""

    def sweep_of(sample: dict) -> dict:
        return dict(source.get("sample_data", sample["data"][LIDAR]))

    def has_pose(sample: dict) -> bool:
        before = (
            sweep_of(source.get("sample", sample["prev"]))["timestamp"] if sample["prev"] else 0
        )
        return tables.has_pose(source, sweep := sweep_of(sample)) and sweep["timestamp"] > before

    for sound, run in groupby(
        tables.chain(source, "sample", record["first_sample_token"]), has_pose
    ):
        if len(samples := list(run)) > 1 and sound:
            yield samples
        else:
            gap = (
                "keyframes without a finite pose, or alone beside one: left out, and the scene cut"
            )
            gaps[gap] += [f"{record['name']} {sample['token']}" for sample in samples]


def _draft(
    source: Metadata,
    name: str,
    split: str,
    samples: list[dict],
    city: RoadMap | str,
    can: np.ndarray,
    gaps: Gaps,
) -> Draft:
    sweeps, frames = _sweeps(source, samples, gaps)
    ego, rig = tables.ego_log(source, sweeps, can), tables.rig(source, samples[0])
    mounts, photos = np.tile(rig.ego_from_camera, (len(samples), 1, 1, 1)), {}
    for keyframe, sample in enumerate(samples):
        ego_from_world = np.linalg.inv(ego.world_from_ego[frames[keyframe]])
        for camera, recording in enumerate(tables.camera_recordings(source, sample)):
            if not tables.has_pose(source, recording):
                gaps[_NOT_FINITE].append(recording["filename"])
                continue
            since = ego_from_world @ tables.ego_poses(source, [recording])[0]
            mounts[keyframe, camera] = since @ rig.ego_from_camera[camera]
            if (path := source.root / recording["filename"]).is_file():
                photos[keyframe, camera] = photo_file(path)

    labels = [[source.get("sample_annotation", token) for token in s["anns"]] for s in samples]
    if broken := [row["token"] for rows in labels for row in rows if not tables.is_finite(row)]:
        gaps[_NOT_FINITE] += [f"box {token}" for token in broken]
        labels = [[row for row in rows if row["token"] not in broken] for rows in labels]
    boxes = tables.labelled_boxes(labels, ego.times[frames]) if source.has_boxes else None
    road_map = around(city, ego.poses[:, :2]) if isinstance(city, RoadMap) else None
    scene = Scene(
        name=name,
        split=split,
        ego=ego,
        keyframes=Keyframes(
            sample_ids=tuple(sample["token"] for sample in samples),
            frames=frames,
            has_photo=np.zeros(mounts.shape[:2], bool),
            ego_from_photo=mounts,
            signals=np.empty((len(samples), 0), int),
        ),
        rig=rig,
        route=find_route(ego.poses, road_map),
        road_map=road_map,
        boxes=boxes,
        ego_from_lidar=tables.matrices([tables.calibration(source, sweeps[0])])[0],
    )
    note_what_is_missing(scene, city if isinstance(city, str) else "", gaps)
    return Draft(with_brake_lights(scene), photos, lacks_odometer=not len(can))


def _sweeps(source: Metadata, samples: list[dict], gaps: Gaps) -> tuple[list[dict], np.ndarray]:
    """The 20 Hz lidar records from the first keyframe to the last, and which are keyframes."""
    keys = [sample["data"][LIDAR] for sample in samples]
    sweeps: list[dict] = []
    for sweep in tables.chain(source, "sample_data", keys[0]):
        if not tables.has_pose(source, sweep):
            gaps[_NOT_FINITE].append(sweep["filename"])
        elif not sweeps or sweep["timestamp"] > sweeps[-1]["timestamp"]:
            sweeps.append(sweep)
        elif sweep["token"] in keys:  # of records that share a time, the keyframe stays
            sweeps = [*(x for x in sweeps if x["timestamp"] < sweep["timestamp"]), sweep]
        if sweep["token"] == keys[-1]:
            break
    index = {sweep["token"]: i for i, sweep in enumerate(sweeps)}
    return sweeps, np.array([index[key] for key in keys])
