"""One pass over a bag, which keeps its poses, calibration and stamps, and none of its pixels."""

from array import array
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from rosbags.highlevel import AnyReader

from drivepolicy.base.progress import progress
from drivepolicy.data.rosbag.bag import encoding_of, is_depth, pixels_of, stamp_of
from drivepolicy.data.rosbag.frames import FrameTree, frame_name, pose_row
from drivepolicy.geometry.cameras import Size

IMAGE_TYPES = ("Image", "CompressedImage")
POSE_TYPES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped", "NavSatFix")
_TF_TYPES = ("TFMessage", "tfMessage")
_PROBED = 10  # images at most, for one that can be decoded


@dataclass
class ImageTopic:
    frame: str
    encoding: str
    is_depth: bool
    size: Size | None = None
    recorded: "array[int]" = field(default_factory=lambda: array("q"))  # ns
    stamps: "array[int]" = field(default_factory=lambda: array("q"))  # ns


@dataclass
class Contents:
    frames: FrameTree
    images: dict[str, ImageTopic] = field(default_factory=dict)
    calibrations: dict[str, Any] = field(default_factory=dict)  # each topic's first CameraInfo
    poses: "array[float]" = field(default_factory=lambda: array("d"))  # `pose_row`s, end to end
    posed_frame: str = ""  # the one that those are of, if their messages say


def topics_of(bag: AnyReader, types: Collection[str]) -> list[str]:
    """Those of these types that have messages."""
    return [x for x, info in bag.topics.items() if type_of(info) in types and info.msgcount]


def type_of(topic: Any) -> str:
    return str(topic.msgtype).rpartition("/")[2]


def listing(bag: AnyReader) -> str:
    """For a message that leaves a choice to the user."""
    known = topics_of(bag, (*POSE_TYPES, *IMAGE_TYPES, "CameraInfo", *_TF_TYPES))
    topics = bag.topics
    lines = [f"\n  {x}: {topics[x].msgcount} {type_of(topics[x])}" for x in known]
    others = len(topics) - len(known)
    return f"The bag holds:{''.join(lines)}" + f"\n  {others} of other types, or empty" * bool(
        others
    )


def read_contents(bag: AnyReader, pose_topic: str | None, image_topics: list[str]) -> Contents:
    """Without a `pose_topic`, the poses are in `frames`."""
    contents = Contents(FrameTree(keeps_motion=pose_topic is None))
    topics = {pose_topic, *image_topics, *topics_of(bag, ("CameraInfo", *_TF_TYPES))}
    connections = [each for each in bag.connections if each.topic in topics]
    messages = bag.messages(connections) if connections else ()
    count = sum(each.msgcount for each in connections)
    for connection, recorded, raw in progress(messages, "reading the bag", count):
        if (topic := connection.topic) in contents.calibrations:
            continue
        message = bag.deserialize(raw, connection.msgtype)
        if topic == pose_topic:
            _add_pose(contents, message, type_of(connection))
        elif topic in image_topics:
            _add_image(contents.images, topic, recorded, message)
        elif type_of(connection) == "CameraInfo":
            contents.calibrations[topic] = message
        else:
            contents.frames.add(message, static=topic.endswith("_static"))
    return contents


def _add_pose(contents: Contents, message: Any, kind: str) -> None:
    if kind == "NavSatFix":
        contents.posed_frame = frame_name(message.header.frame_id)
        if message.status.status >= 0:  # it has a fix
            place = message.longitude, message.latitude, 0.0
            contents.poses.extend((stamp_of(message) / 1e9, *place, 0.0, 0.0, 0.0, 1.0))
    else:
        contents.posed_frame = frame_name(getattr(message, "child_frame_id", ""))
        pose = message.pose if kind == "PoseStamped" else message.pose.pose
        contents.poses.extend(pose_row(stamp_of(message), pose.position, pose.orientation))


def _add_image(topics: dict[str, ImageTopic], name: str, recorded: int, image: Any) -> None:
    if name not in topics:
        frame = frame_name(image.header.frame_id)
        topics[name] = ImageTopic(frame, encoding_of(image), is_depth(image))
    topic = topics[name]
    topic.recorded.append(recorded)
    topic.stamps.append(stamp_of(image))
    probing = topic.size is None and len(topic.stamps) <= _PROBED
    if probing and (pixels := pixels_of(image)) is not None:
        topic.size = pixels.shape[0], pixels.shape[1]
