"""Finds the bags in a folder, and reads each as a log."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from rosbags.highlevel import AnyReader

from drivepolicy.base.errors import InputError
from drivepolicy.base.parallel import Workers
from drivepolicy.data.drafts import Gaps, Source
from drivepolicy.data.logs.rig_file import RigFile, find_rig, read_rig
from drivepolicy.data.logs.scenes import Log
from drivepolicy.data.logs.source import drive_name, source_of_logs, visible
from drivepolicy.data.logs.track import (
    Track,
    from_geodetic,
    in_order,
    track_of_rows,
)
from drivepolicy.data.rosbag.bag import METADATA, damage_explained, open_bag, path_of
from drivepolicy.data.rosbag.cameras import cameras_of
from drivepolicy.data.rosbag.contents import (
    IMAGE_TYPES,
    POSE_TYPES,
    Contents,
    listing,
    read_contents,
    topics_of,
)
from drivepolicy.data.rosbag.frames import FrameTree, sound_rows

_SUFFIXES = (".bag", ".mcap", ".db3")
# As `rosbag record --split` names its files: a prefix, the time at which each began, its number.
_SPLIT_PART = re.compile(r"(.*)\d{4}(?:-\d\d){5}_(\d+)\.bag")
_FEWEST_POSES = 10
_BASE_FRAMES = ("base_footprint", "base_link")


@dataclass(frozen=True)
class BagOptions:
    """For what a bag leaves open."""

    poses: str | None = None  # a topic, or the fixed frame of tf
    base_frame: str | None = None
    image_topics: Sequence[str] | None = None
    rig: Path | None = None


def open_rosbag(
    root: Path, options: BagOptions, dataset: Path, workers: Workers, gaps: Gaps
) -> Source:
    if not (bags := _find_bags(root)):
        raise InputError(
            f"{root} is no bag, and holds none; name a {', '.join(_SUFFIXES)} file, the folder of "
            "a ROS 2 bag, or a folder of bags"
        )
    if options.rig is not None and not options.rig.is_file():
        raise InputError(f"`rig={options.rig}` does not exist")
    rig = read_rig(file) if (file := options.rig or find_rig(root)) else RigFile()
    readers = {name: partial(read_bag, files, options, rig) for name, files in bags.items()}
    return source_of_logs(f"rosbag {root.resolve()}", readers, dataset, workers, gaps)


def _find_bags(root: Path) -> dict[str, tuple[Path, ...]]:
    """Each drive's files. Those of a ROS 2 folder begin with its metadata."""
    is_collection = root.is_dir() and not (root / METADATA).exists()
    drives: dict[str, tuple[Path, ...]] = defaultdict(tuple)
    first_parts: dict[str, str] = {}  # by prefix
    for path in map(Path.absolute, visible(root) if is_collection else [root]):
        name = drive_name(path)
        if (path / METADATA).is_file():
            stores = (file for file in visible(path) if {*file.suffixes} & {*_SUFFIXES})
            drives[name] = path / METADATA, *stores
        elif path.is_file() and path.suffix in _SUFFIXES:
            # The parts of a split recording are one drive: only the first has the static frames.
            if part := _SPLIT_PART.fullmatch(name):
                if part[2] == "0" or part[1] not in first_parts:
                    first_parts[part[1]] = name
                name = first_parts[part[1]]
            drives[name] += (path,)
    return drives


def read_bag(files: tuple[Path, ...], options: BagOptions, rig: RigFile, gaps: Gaps) -> Log:
    place = path_of(files)
    bag = open_bag(files)
    try:
        return _log(f"{place}", files, bag, options, rig, gaps)
    except InputError as error:
        raise InputError(f"{place}: {error}. {listing(bag)}") from error


def _log(
    place: str,
    files: tuple[Path, ...],
    bag: AnyReader,
    options: BagOptions,
    rig: RigFile,
    gaps: Gaps,
) -> Log:
    topic = _pose_topic(bag, options.poses)
    with damage_explained(files):
        contents = read_contents(bag, topic, _image_topics(bag, options.image_topics))
    frames = contents.frames
    base = _base_frame(frames, options.base_frame, contents.posed_frame)
    if topic is None:
        track = frames.track(_fixed_frame(frames, base, options.poses), base)
    else:
        track = _track(topic, contents, topic in topics_of(bag, ["NavSatFix"]), gaps)

    ego_from_base, posed = np.eye(4), contents.posed_frame or base
    base_from_posed, ego_from_tracked = frames.mount(base, posed), rig.ego_from_origin
    if base_from_posed is not None and ego_from_tracked is not None:
        ego_from_base = ego_from_tracked @ np.linalg.inv(base_from_posed)
    elif base_from_posed is not None:
        ego_from_tracked = base_from_posed
    if ego_from_tracked is None:
        gaps[f"tf does not fix the frame of the poses to {base}: taken to be there"].append(posed)
        ego_from_tracked = np.eye(4)

    def mount_of(frame: str) -> np.ndarray | None:
        base_from_frame = frames.mount(base, frame)
        return None if base_from_frame is None else ego_from_base @ base_from_frame

    cameras = cameras_of(files, contents, rig.cameras, mount_of, gaps)
    return Log(place, track, cameras, ego_from_tracked, rig.vehicle)


def _pose_topic(bag: AnyReader, chosen: str | None) -> str | None:
    """None where the poses are to come from tf."""
    topics = topics_of(bag, POSE_TYPES)
    if chosen is None:  # a handful of poses are goals or first guesses
        topics = [topic for topic in topics if bag.topics[topic].msgcount >= _FEWEST_POSES]
    if chosen is None and len(topics) > 1:
        raise InputError(f"it has poses on {' and '.join(topics)}; choose one with `poses=TOPIC`")
    if chosen is not None and chosen not in topics and chosen.startswith("/"):
        raise InputError(f"`poses={chosen}` is no topic of the types {', '.join(POSE_TYPES)}")
    return next((topic for topic in topics if chosen in (None, topic)), None)


def _image_topics(bag: AnyReader, chosen: Sequence[str] | None) -> list[str]:
    topics = topics_of(bag, IMAGE_TYPES)
    if unknown := [topic for topic in chosen or () if topic not in topics]:
        raise InputError(f"`image_topics={unknown[0]}` is no topic with images")
    return list(chosen or topics)


def _base_frame(frames: FrameTree, chosen: str | None, posed_frame: str) -> str:
    """The frame of the vehicle itself."""
    if chosen is not None and chosen not in frames and chosen != posed_frame:
        raise InputError(f"`base_frame={chosen}` is not in tf, which has {_frames_listed(frames)}")
    usual = (frame for frame in _BASE_FRAMES if frame in frames)
    return chosen or next(usual, posed_frame or _BASE_FRAMES[-1])


def _fixed_frame(frames: FrameTree, base: str, chosen: str | None) -> str:
    if not (found := frames.fixed_frames(base)):
        raise InputError(
            f"it has no poses: no topic of the types {', '.join(POSE_TYPES)} is in use, and "
            f"{base} does not move in tf"
            + f"; choose among {_frames_listed(frames)} with `base_frame`"
            * bool(frames.moving)
        )
    if chosen not in found and (chosen is not None or len(found) > 1):
        raise InputError(f"in tf, {base} moves in {' and '.join(found)}; choose one with `poses`")
    return chosen or found[0]


def _frames_listed(frames: FrameTree) -> str:
    return ", ".join(sorted({*frames.parents, *frames.parents.values()})) or "no frames"


def _track(topic: str, contents: Contents, geodetic: bool, gaps: Gaps) -> Track:
    given = np.reshape(contents.poses, (-1, 8))
    if not len(rows := sound_rows(given)):
        raise InputError(f"no message on {topic} has both a stamp and a pose, or a fix")
    if len(rows) < len(given):
        gaps["poses with a missing value: left out"].append(f"{len(given) - len(rows)} on {topic}")
    if geodetic:
        return from_geodetic(topic, in_order(Track(rows[:, 0], rows[:, 1:4], None)), gaps)
    return track_of_rows(rows)
