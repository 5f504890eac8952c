"""Reads and writes video files. A frame is known by its own time stamp, since rates may vary."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.files import atomic_path

_TICK = Fraction(1, 90_000)  # s, as in MPEG


class VideoIndex(NamedTuple):
    stamps: np.ndarray  # [frame]: rising, in the file's own units
    times: np.ndarray  # [frame]: seconds from the first one
    size: tuple[int, int]  # height and width, as a player shows it

    @property
    def rate(self) -> Fraction:
        """The usual number of frames in a second."""
        spacing = np.median(np.diff(self.times)) if len(self.times) > 1 else 1.0
        return Fraction(1 / float(spacing)).limit_denominator(1001)

    def every(self, seconds: float) -> np.ndarray:
        """The numbers of the first frames in each span of so many seconds."""
        return np.unique(np.floor(self.times / seconds + 1e-3), return_index=True)[1]


def index_video(path: Path) -> VideoIndex:
    """It decodes the first frame and no other."""
    try:
        with path.open("rb") as file, av.open(file, "r") as video:
            height, width, _ = _upright(next(video.decode(video=0))).shape
        with path.open("rb") as file, av.open(file, "r") as video:
            unit = video.streams.video[0].time_base
            packets = (x for x in video.demux(video=0) if x.size and not x.is_discard)
            stamps = np.unique(np.fromiter((packet.pts for packet in packets), np.int64))
    except (av.FFmpegError, LookupError, StopIteration, TypeError) as error:
        raise InputError(
            f"{path} is not a video with timed frames, or was not closed properly ({error}); if it "
            "plays, save it again as MP4"
        ) from error
    assert unit is not None
    return VideoIndex(stamps, (stamps - stamps[0]) * float(unit), (height, width))


def read_frames(files: Sequence[Path], stamps: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
    """The frames of one file that have these stamps and can be decoded, as BGR."""
    [path], wanted, last = files, set(stamps), max(stamps)
    with path.open("rb") as file, av.open(file, "r") as video:
        stream = video.streams.video[0]
        stream.thread_type = "AUTO"
        video.seek(min(stamps), stream=stream)  # to the keyframe before
        for packet in video.demux(stream):
            if stream.codec.name == "h264":  # in HEVC, higher layers may build on such frames
                stream.codec_context.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                continue
            for frame in frames:
                assert isinstance(frame, av.VideoFrame)
                if frame.pts in wanted and not frame.is_corrupt:
                    yield frame.pts, _upright(frame)
                if frame.pts is not None and frame.pts >= last:
                    return


def _upright(frame: av.VideoFrame) -> np.ndarray:
    """A phone stores its sensor's rows, and how to turn them."""
    pixels = frame.to_ndarray(format="bgr24")
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


def write_video(path: Path, pictures: Iterable[np.ndarray], rate: int, quality: int = 28) -> None:
    write_timed_video(path, ((i / rate, x) for i, x in enumerate(pictures)), quality, rate)


def write_timed_video(
    path: Path, frames: Iterable[tuple[float, np.ndarray]], quality: int, rate: Fraction | int
) -> None:
    """H.264, which every browser plays, from times and RGB pictures.

    A lower `quality` (CRF) is better. `rate` is the usual number of frames in a second.
    """
    first = next(frames := iter(frames))
    with (
        atomic_path(path) as partial,
        av.open(str(partial), "w", "mp4", options={"movflags": "+faststart"}) as video,
    ):
        stream = video.add_stream("libx264", rate, {"crf": f"{quality}", "preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = (side + side % 2 for side in first[1].shape[:2])
        stream.time_base = stream.codec_context.time_base = _TICK
        for time, picture in chain([first], frames):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = round(time / _TICK), _TICK
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
