"""Times each converter on a log, and on one ten times as long.

python -m tools.benchmark_convert DATA, where that is the folder of test data. Each run is the whole
command, with its start and its workers.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
import pymap3d

from drivepolicy.geometry.cameras import mount
from drivepolicy.geometry.poses import matrix_from_pose
from tools import writers
from tools.writers import Messages, Record

START, CLIP = 1_700_000_000, 10  # s
PINHOLE = np.array([[1400.0, 0, 960], [0, 1400, 540], [0, 0, 1]])
RIG = f"""cameras:
  front:
    intrinsics: {{fx: 1400, fy: 1400, cx: 960, cy: 540}}
    distortion: [-0.1, 0.02, 0, 0, 0]
    position: [1.7, 0, 1.4]
    yaw_pitch_roll_deg: [0, 0, 0]
    start: {START}
"""


def poses_at(times: np.ndarray) -> np.ndarray:
    """10 m/s on a circle of 200 m."""
    return np.column_stack([200 * np.sin(times / 20), 200 - 200 * np.cos(times / 20), times / 20])


def pictures(data: Path, count: int) -> Iterator[np.ndarray]:
    """Real footage at 1080p, with grain so that it is as hard to decode as a dashcam's."""
    with av.open(data / "users-files/dashcam.mp4") as video:
        frames = [frame.to_ndarray(format="bgr24") for frame in video.decode(video=0)]
    grain = np.random.default_rng(0).integers(6, size=(1080 + count, 1920, 3), dtype=np.uint8)
    for i in range(count):
        yield cv2.add(cv2.resize(frames[i % len(frames)], (1920, 1080)), grain[i : i + 1080])


def video_with_gpx(data: Path, folder: Path, seconds: int) -> Path:
    """30 frames a second at 15 Mbit/s. One clip's packets are repeated, to save encoding them."""
    if not (clip := folder.parent / "clip.mp4").exists():
        frames = ((i / 30, picture) for i, picture in enumerate(pictures(data, 30 * CLIP)))
        writers.write_timed_video(clip, frames, b="15M", maxrate="15M", bufsize="15M", g="30")
    with av.open(folder / "front.mp4", "w") as video:
        for offset in range(0, seconds, CLIP):
            with av.open(clip) as source:
                if not offset:
                    stream = video.add_stream_from_template(source.streams.video[0])
                for packet in (each for each in source.demux(video=0) if each.size):
                    shift = round(offset / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    video.mux(packet)
    times = np.arange(seconds + 1.0)
    writers.write_gpx(folder / "poses.gpx", START + times, poses_at(times)[:, :2])
    (folder / "rig.yaml").write_text(RIG)
    return folder


def images_with_csv(data: Path, folder: Path, seconds: int) -> Path:
    (folder / "front").mkdir()
    cv2.imwrite(str(first := folder / "first.jpg"), next(pictures(data, 1)))
    for i in range(10 * seconds):
        os.link(first, folder / f"front/{START + i / 10:.1f}.jpg")
    times = np.arange(100 * seconds) / 100
    rows = np.column_stack([START + times, poses_at(times)])
    np.savetxt(folder / "poses.csv", rows, "%.4f", ",", header="time,x,y,yaw", comments="")
    (folder / "rig.yaml").write_text(RIG)
    return folder


def bag(data: Path, path: Path, seconds: int, raw: bool = False) -> Path:
    """1080p at 10 Hz, as JPEG or raw, and odometry at 50 Hz."""
    make, times = Messages(ros1=path.suffix == ".bag"), np.arange(50 * seconds) / 50
    image = make.image(0.0, "eye", next(pictures(data, 1)), "bgr8" if raw else "jpeg")
    static = make.tf(START, ("base_link", "eye", mount((1.7, 0, 1.4), (0, 0, 0))))
    poses = zip(START + times, matrix_from_pose(poses_at(times)), strict=True)

    def images() -> Iterator[Record]:
        for stamp in START + times[::5]:
            image.header = make.header(stamp, "eye")
            yield Record(stamp, "/front/image", image)

    return writers.write_bag(
        path,
        make,
        [Record(START, "/tf_static", static)],
        [
            Record(
                START, "/front/camera_info", make.camera_info(START, "eye", (1080, 1920), PINHOLE)
            )
        ],
        (Record(stamp, "/odom", make.odometry(stamp, pose)) for stamp, pose in poses),
        images(),
    )


def kitti(data: Path, folder: Path, seconds: int) -> Path:
    """A raw drive with the images of 0005 again and again."""
    day = data / "kitti/raw/2011_09_26"
    for file in day.glob("calib_*.txt"):
        shutil.copyfile(file, folder / file.name)
    drive, times = folder / "long_sync", np.arange(10 * seconds) / 10
    stamps = np.datetime64(START, "s") + (times * 1e3).round().astype("timedelta64[ms]")
    for sensor in ("oxts", "image_02"):
        (drive / sensor / "data").mkdir(parents=True)
        np.savetxt(drive / sensor / "timestamps.txt", stamps.astype(str), "%s")
    photos = sorted(day.glob("*/image_02/data/*.jpg"))
    for i, (x, y, yaw) in enumerate(poses_at(times)):
        latitude, longitude, _ = pymap3d.enu2geodetic(x, y, 0, *writers.ORIGIN)
        (drive / f"oxts/data/{i:010d}.txt").write_text(f"{latitude} {longitude} 0 0 0 {yaw} 0")
        (drive / f"image_02/data/{i:010d}.jpg").symlink_to(photos[i % len(photos)])
    return folder


def argoverse2(data: Path, folder: Path, seconds: int) -> Path:
    scenarios = sorted((data / "argoverse2/motion-forecasting/val").iterdir())
    (folder / "val").mkdir()
    for i in range(seconds // 10):
        (folder / f"val/{i}").symlink_to(scenarios[i % len(scenarios)])
    return folder


SOURCES = {  # name: format, and what writes the source
    "1080p video and GPX": ("folder", video_with_gpx),
    "1080p JPEGs and CSV": ("folder", images_with_csv),
    "ROS 1, 1080p JPEG": ("rosbag", lambda data, at, s: bag(data, at / "a.bag", s)),
    "MCAP, 1080p JPEG": ("rosbag", lambda data, at, s: bag(data, at / "mcap", s)),
    "SQLite, 1080p JPEG": ("rosbag", lambda data, at, s: bag(data, at / "sqlite", s)),
    "MCAP, 1080p raw": ("rosbag", lambda data, at, s: bag(data, at / "mcap", s, raw=True)),
    "KITTI raw": ("kitti", kitti),
    "Argoverse forecasting": ("argoverse2", argoverse2),
}


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak megabytes resident in the command and its workers together."""
    command = [sys.executable, "-m", "drivepolicy", "convert", *map(str, arguments)]
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                peak = max(peak, sum(x.memory_info().rss for x in (process, *process.children())))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - started, peak / 1e6


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=int, nargs="+", default=[60, 600], help="of each log")
    parser.add_argument(
        "--sources",
        nargs="+",
        choices=SOURCES,
        default=[x for x in SOURCES if "1080p raw" not in x],
    )
    options = parser.parse_args()
    print(
        "| source | log, s | GB | converting, s | times real time | peak MB |\n" + "|---" * 6 + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.sources:
            for seconds in options.seconds:
                (folder := Path(scratch, "source")).mkdir()
                format_, write = SOURCES[name]
                source = write(options.data.absolute(), folder, seconds)
                size = sum(x.stat().st_size for x in folder.rglob("*") if x.is_file()) / 1e9
                taken, peak = measure(format_, source, dataset := Path(scratch, "dataset"))
                row = f"{seconds} | {size:.1f} | {taken:.1f} | {seconds / taken:.0f} | {peak:.0f}"
                print(f"| {name} | {row} |", flush=True)
                shutil.rmtree(folder)
                shutil.rmtree(dataset)


if __name__ == "__main__":
    main()
