"""Writes a log as other people's software would: as a ROS bag, or as a video with a GPX track."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import gpxpy.gpx
import numpy as np
import pymap3d
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

ORIGIN = 49.0, 8.4, 0.0  # latitude, longitude and height of the world's origin
DELAY = 0.25  # s from a message's stamp to its recording


class Record(NamedTuple):
    time: float  # of the stamp
    topic: str
    message: Any


class Messages:
    """Makes the messages of ROS 1 or ROS 2. Poses and mounts are matrices [4, 4]."""

    def __init__(self, ros1: bool) -> None:
        self.ros1 = ros1
        self.store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.LATEST)
        if ros1:
            definition = "geometry_msgs/TransformStamped[] transforms"
            self.store.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))

    def make(self, kind: str, *values: Any) -> Any:
        return self.store.types[kind.replace("/", "/msg/")](*values)

    def header(self, time: float, frame: str) -> Any:
        stamp = self.make("builtin_interfaces/Time", *divmod(round(time * 1e9), 10**9))
        return self.make("std_msgs/Header", *[0] * self.ros1, stamp, frame)

    def _parts(self, matrix: np.ndarray, vector: str) -> tuple[Any, Any]:
        quaternion = Rotation.from_matrix(matrix[:3, :3]).as_quat()
        position = self.make(f"geometry_msgs/{vector}", *matrix[:3, 3])
        return position, self.make("geometry_msgs/Quaternion", *quaternion)

    def pose_stamped(self, time: float, pose: np.ndarray) -> Any:
        plain = self.make("geometry_msgs/Pose", *self._parts(pose, "Point"))
        return self.make("geometry_msgs/PoseStamped", self.header(time, "odom"), plain)

    def odometry(self, time: float, pose: np.ndarray, frame: str = "base_link") -> Any:
        stamped, unknown = self.pose_stamped(time, pose), np.zeros(36)
        zero = self.make("geometry_msgs/Vector3", 0.0, 0.0, 0.0)
        twist = self.make("geometry_msgs/Twist", zero, zero)
        return self.make(
            "nav_msgs/Odometry",
            stamped.header,
            frame,
            self.make("geometry_msgs/PoseWithCovariance", stamped.pose, unknown),
            self.make("geometry_msgs/TwistWithCovariance", twist, unknown),
        )

    def fix(self, time: float, point: np.ndarray, status: int = 0) -> Any:
        place = pymap3d.enu2geodetic(point[0], point[1], 0.0, *ORIGIN)
        state = self.make("sensor_msgs/NavSatStatus", status, 1)
        header = self.header(time, "gps")
        return self.make("sensor_msgs/NavSatFix", header, state, *place, np.zeros(9), 0)

    def tf(self, time: float, *links: tuple[str, str, np.ndarray]) -> Any:
        """Each link is a parent, a child and `parent_from_child`."""
        transforms = [
            self.make(
                "geometry_msgs/TransformStamped",
                self.header(time, parent),
                child,
                self.make("geometry_msgs/Transform", *self._parts(matrix, "Vector3")),
            )
            for parent, child, matrix in links
        ]
        return self.make("tf2_msgs/TFMessage", transforms)

    def image(self, time: float, frame: str, pixels: np.ndarray, encoding: str = "bgr8") -> Any:
        """With the encoding `jpeg` or `png` it is a CompressedImage."""
        header = self.header(time, frame)
        if encoding in ("jpeg", "png"):
            content = cv2.imencode(f".{encoding}", pixels)[1].ravel()
            return self.make("sensor_msgs/CompressedImage", header, encoding, content)
        height, width = pixels.shape[:2]
        content = pixels.view(np.uint8).ravel()
        step = len(content) // height
        return self.make("sensor_msgs/Image", header, height, width, encoding, 0, step, content)

    def camera_info(self, time: float, frame: str, size: Iterable[int], pinhole: np.ndarray) -> Any:
        region = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        matrices = (x.ravel() for x in (pinhole, np.eye(3), np.pad(pinhole, ((0, 0), (0, 1)))))
        start = self.header(time, frame), *size, "plumb_bob", np.zeros(5)
        return self.make("sensor_msgs/CameraInfo", *start, *matrices, 0, 0, region)


def write_bag(path: Path, messages: Messages, *streams: Iterable[Record]) -> Path:
    """Each stream is in order of time. A ROS 2 folder has MCAP if its name ends in `mcap`."""
    writer: AbstractContextManager[Any]
    if messages.ros1:
        writer, serialize = rosbag1.Writer(path), messages.store.serialize_ros1
    else:
        storage = rosbag2.StoragePlugin["MCAP" if path.name.endswith("mcap") else "SQLITE3"]
        writer = rosbag2.Writer(path, version=9, storage_plugin=storage)
        serialize = messages.store.serialize_cdr
    connections = {}
    with writer as bag:
        for time, topic, message in heapq.merge(*streams, key=lambda record: record.time):
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, kind, typestore=messages.store)
            bag.write(connections[topic], round((time + DELAY) * 1e9), serialize(message, kind))
    return path


def write_timed_video(
    path: Path, frames: Iterator[tuple[float, np.ndarray]], **options: str
) -> None:
    """Frames are BGR, each with its seconds from the first, at any spacing."""
    tick = Fraction(1, 90_000)
    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", 30, {"preset": "veryfast", **options})
        stream.codec_context.time_base = stream.time_base = tick
        for count, (time, pixels) in enumerate(frames):
            if not count:
                stream.height, stream.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(pixels, "bgr24")
            frame.pts, frame.time_base = round(time / tick), tick
            video.mux(stream.encode(frame))
        video.mux(stream.encode())


def write_gpx(path: Path, times: np.ndarray, points: np.ndarray) -> None:
    """`points` [fix, 2] are metres east and north."""
    latitudes, longitudes, _ = pymap3d.enu2geodetic(*points.T, np.zeros(len(points)), *ORIGIN)
    fixes = [
        gpxpy.gpx.GPXTrackPoint(round(lat, 8), round(lon, 8), time=datetime.fromtimestamp(t, UTC))
        for t, lat, lon in zip(times, latitudes, longitudes, strict=True)
    ]
    document, track = gpxpy.gpx.GPX(), gpxpy.gpx.GPXTrack()
    track.segments.append(gpxpy.gpx.GPXTrackSegment(fixes))
    document.tracks.append(track)
    path.write_text(document.to_xml())


def drifting_noise(times: np.ndarray, memory: float, rng: np.random.Generator) -> np.ndarray:
    """[fix, 2]: a Gauss-Markov error of 1 m RMS, which forgets its past over `memory` seconds."""
    errors = [rng.normal(0, np.sqrt(0.5), 2)]
    for kept in np.exp(-np.diff(times) / memory):
        errors.append(kept * errors[-1] + rng.normal(0, np.sqrt((1 - kept**2) / 2), 2))
    return np.array(errors)
