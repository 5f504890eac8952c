"""A bag's cameras: each image topic with its CameraInfo and its mount, or what rig.yaml says."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.data.drafts import Gaps
from drivepolicy.data.logs.cameras import Camera
from drivepolicy.data.logs.image_streams import ImageStream
from drivepolicy.data.logs.rig_file import Calibration, CameraEntry
from drivepolicy.data.photos import Photo
from drivepolicy.data.rosbag.bag import read_images
from drivepolicy.data.rosbag.contents import Contents, ImageTopic
from drivepolicy.data.rosbag.frames import frame_name
from drivepolicy.geometry.cameras import mount
from drivepolicy.geometry.poses import matrix_from_parts

_USUAL_ENDING = re.compile(r"((^|/)image(_(raw|rect|color|mono|compressed))*)?(/compressed)?$")
_RECTIFIED = re.compile(r"[/_]rect(ified)?($|[/_])")
_UPRIGHT = 0.7  # cosine of a frame's z axis with the vertical


def camera_name(topic: str) -> str:
    """Such as `front` for /front/image_raw/compressed."""
    return _namespace(topic).strip("/").replace("/", "_") or "camera"


def _namespace(topic: str) -> str:
    return _USUAL_ENDING.sub("", topic, count=1)


def cameras_of(
    files: tuple[Path, ...],
    contents: Contents,
    entries: Mapping[str, CameraEntry],
    mount_of: Callable[[str], np.ndarray | None],
    gaps: Gaps,
) -> dict[str, Camera]:
    """Those of `entries`, else all. `mount_of` gives `ego_from_frame`, where tf knows it."""
    usable: dict[str, ImageTopic] = {}
    for topic, images in sorted(contents.images.items(), key=_preference):
        if images.is_depth:
            gaps["depth images: left out"].append(topic)
        else:
            usable[topic] = images
    if not usable:
        raise InputError("it has no camera images")
    names = sorted({camera_name(topic) for topic in usable})
    cameras = {}
    for name, entry in (entries or {x: CameraEntry(f"camera {x}") for x in names}).items():
        topics = [
            x for x in usable if x == entry.topic or (not entry.topic and camera_name(x) == name)
        ]
        if not topics:
            raise InputError(
                f"{entry.place} has no images; call it {' or '.join(names)}, or give its `topic`"
            )
        cameras[name] = _camera(files, contents, name, topics[0], entry, mount_of, gaps)
    return cameras


def _preference(item: tuple[str, ImageTopic]) -> tuple[bool, int]:
    """Of one camera's topics: unrectified, since calibration describes that, then the fullest."""
    return bool(_RECTIFIED.search(item[0])), -len(item[1].stamps)


def _camera(
    files: tuple[Path, ...],
    contents: Contents,
    name: str,
    topic: str,
    entry: CameraEntry,
    mount_of: Callable[[str], np.ndarray | None],
    gaps: Gaps,
) -> Camera:
    images, info = contents.images[topic], _camera_info(contents, topic)
    stream, remedy = _stream(files, topic, images), "or leave it out with `image_topics`"
    calibration, optical_from_image = entry.calibration, np.eye(4)
    if rectified := bool(_RECTIFIED.search(topic)):
        if calibration is not None and any(calibration.distortion):
            raise InputError(f"{topic} is rectified; for {entry.place}, give its own intrinsics")
        entry = replace(entry, distortion=None, distortion_model=None)
    if info is not None:
        own, optical_from_image = _calibration(info, rectified)
        optical_from_image[0, 3] = _stereo_baseline(contents, info)
        calibration = calibration or own
    if calibration is None or not calibration.intrinsics[0, 0]:
        raise InputError(
            f"{topic} has no CameraInfo with a calibration; in rig.yaml, give the camera {name} "
            f"its intrinsics or camera_info, {remedy}"
        )
    if (ego_from_camera := entry.ego_from_camera) is None:
        frame = images.frame or (frame_name(info.header.frame_id) if info else "")
        if (ego_from_frame := mount_of(frame)) is None:
            raise InputError(
                f"tf does not fix '{frame}', the frame of {topic}, to the vehicle; in rig.yaml, "
                f"give the camera {name} its position and yaw_pitch_roll_deg, {remedy}"
            )
        if ego_from_frame[2, 2] > _UPRIGHT:  # no camera for driving looks at the sky
            gaps["image frames with z up, not optical ones: taken to look along x"].append(frame)
            ego_from_frame = ego_from_frame @ mount((0, 0, 0), (0, 0, 0))
        ego_from_camera = ego_from_frame @ optical_from_image
    return Camera(entry.optics(calibration), ego_from_camera, stream)


def _camera_info(contents: Contents, topic: str) -> Any:
    """The one beside the topic, as ROS has it, else the only one with its frame."""
    for namespace in (_namespace(topic), _namespace(topic).rpartition("/")[0]):
        if (info := contents.calibrations.get(f"{namespace}/camera_info")) is not None:
            same_frame = frame_name(info.header.frame_id) == contents.images[topic].frame
            if namespace == _namespace(topic) or same_frame:
                return info
    infos = contents.calibrations.values()
    alike = [x for x in infos if frame_name(x.header.frame_id) == contents.images[topic].frame]
    return alike[0] if len(alike) == 1 else None


def _field(info: Any, name: str) -> np.ndarray:
    return np.array(getattr(info, name if hasattr(info, name) else name.upper()))  # ROS 1 has K


def _calibration(info: Any, rectified: bool) -> tuple[Calibration, np.ndarray]:
    """Also `optical_from_image`: a rectified image is that of a camera that was turned a little."""
    pinhole, turn = _field(info, "k").reshape(3, 3), np.eye(3)
    distortion, model = _field(info, "d").tolist(), info.distortion_model or None
    if rectified:
        pinhole, distortion, model = _field(info, "p").reshape(3, 4)[:, :3], [], None
        turn = rotation.reshape(3, 3).T if (rotation := _field(info, "r")).any() else turn
    pinhole[:2, 2] -= info.roi.x_offset, info.roi.y_offset
    height, width = info.roi.height or info.height, info.roi.width or info.width
    size = (height, width) if height and width else None
    return Calibration(pinhole, distortion, model, size), matrix_from_parts(turn, (0, 0, 0))


def _stereo_baseline(contents: Contents, info: Any) -> float:
    """Metres to the right. The second camera of a pair may name the frame of the first."""
    fx, _, _, shift = _field(info, "p")[:4]
    others = (
        x for x in contents.calibrations.values() if x.header.frame_id == info.header.frame_id
    )
    return -shift / fx if shift and any(not _field(x, "p")[3] for x in others) else 0.0


def _stream(files: tuple[Path, ...], topic: str, images: ImageTopic) -> ImageStream:
    if images.size is None:
        raise InputError(
            f"the images of {topic}, in '{images.encoding}', cannot be decoded; leave it out with "
            "`image_topics`"
        )
    stamps, rows = np.unique(images.stamps, return_index=True)
    if not stamps.any():
        raise InputError(
            f"the images of {topic} have no stamps, so nobody knows when they were taken"
        )
    recorded = np.asarray(images.recorded)[rows]

    def photo(i: int) -> Photo:
        return Photo(read_images, files, (topic, int(recorded[i]), int(stamps[i])))

    return ImageStream(stamps / 1e9, photo, images.size)
