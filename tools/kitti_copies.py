"""Writes a KITTI drive as a bag and as a video with a GPX track, and compares what they convert to.

python -m tools.kitti_copies DRIVE, where that is one raw drive or one odometry sequence
"""

import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML
from scipy.spatial.transform import Rotation

from drivepolicy.data.drafts import Gaps
from drivepolicy.data.folder.convert import read_drive
from drivepolicy.data.kitti.odometry import read_sequence
from drivepolicy.data.kitti.raw import read_raw_drive
from drivepolicy.data.logs.rig_file import RigFile
from drivepolicy.data.logs.scenes import Log, drafts_of
from drivepolicy.data.photos import read_photos
from drivepolicy.data.rosbag.convert import BagOptions, read_bag
from drivepolicy.data.targets import logged_future
from drivepolicy.geometry.cameras import mount
from drivepolicy.world.scene import Scene
from tools import writers
from tools.writers import Messages, Record

EPOCH = 1_700_000_000.0  # for odometry sequences, whose clock begins at zero
MEMORY = 60.0  # s, of the GPS error


def read_kitti(drive: Path) -> Log:
    log = (read_raw_drive if (drive / "oxts").exists() else read_sequence)(drive, Gaps(list))
    assert log is not None
    return log


def _images(log: Log) -> Iterator[tuple[float, np.ndarray]]:
    stream = next(iter(log.cameras.values())).stream
    for i, time in enumerate(stream.times):
        [(_, image)] = read_photos({i: stream.photo(i)})
        yield time, image


def _offset(log: Log) -> float:
    return EPOCH * (log.track.times[0] == 0)


def write_as_bag(log: Log, path: Path) -> Path:
    """Odometry of the IMU or of the car, with the mounts in tf."""
    make, camera = Messages(ros1=path.suffix == ".bag"), next(iter(log.cameras.values()))
    times = log.track.times + _offset(log)
    links = ("base_link", "imu", log.ego_from_tracked), ("base_link", "eye", camera.ego_from_camera)
    info = make.camera_info(times[0], "eye", camera.stream.size, camera.optics.intrinsics)
    poses = zip(times, log.track.matrices(), strict=True)
    images = ((time + _offset(log), image) for time, image in _images(log))
    return writers.write_bag(
        path,
        make,
        [Record(times[0], "/tf_static", make.tf(times[0], *links))],
        [Record(times[0], "/front/camera_info", info)],
        (Record(t, "/odom", make.odometry(t, pose, "imu")) for t, pose in poses),
        (Record(t, "/front/image/compressed", make.image(t, "eye", x, "jpeg")) for t, x in images),
    )


def write_as_video(log: Log, folder: Path) -> None:
    camera = next(iter(log.cameras.values()))
    start, (height, width) = camera.stream.times[0], camera.stream.size
    frames = ((t - start, x[: height // 2 * 2, : width // 2 * 2].copy()) for t, x in _images(log))
    folder.mkdir()
    writers.write_timed_video(folder / "front.mp4", frames)
    (fx, _, cx), (_, fy, cy), _ = camera.optics.intrinsics.tolist()
    turn = camera.ego_from_camera[:3, :3] @ mount((0, 0, 0), (0, 0, 0))[:3, :3].T
    front = {
        "intrinsics": {"fx": fx, "fy": fy, "cx": cx, "cy": cy},
        "position": camera.ego_from_camera[:3, 3].tolist(),
        "yaw_pitch_roll_deg": Rotation.from_matrix(turn).as_euler("ZYX", degrees=True).tolist(),
        "start": float(start + _offset(log)),
    }
    YAML(typ="safe").dump({"cameras": {"front": front}}, folder / "rig.yaml")


def write_as_gps(log: Log, folder: Path, seed: int | None, memory: float = MEMORY) -> None:
    """A fix of the rear axle at each whole second. Without a seed, there is no noise."""
    own = log.track.times + _offset(log)
    axle = (log.track.matrices() @ np.linalg.inv(log.ego_from_tracked))[:, :2, 3]
    times = np.arange(np.ceil(own[0]), own[-1])
    points = np.column_stack([np.interp(times, own, axis) for axis in axle.T])
    if seed is not None:
        points += writers.drifting_noise(times, memory, np.random.default_rng(seed))
    writers.write_gpx(folder / "poses.gpx", times, points)


def scenes_of(log: Log) -> list[Scene]:
    return [draft.scene for draft in drafts_of("copy", log, "train", Gaps(list))]


def errors_at_3_seconds(log: Log, copies: list[Scene]) -> np.ndarray:
    """Metres between the futures of a copy and the original's, at the copy's keyframes."""
    [original], errors, ahead = scenes_of(log), [], np.array([3.0])
    for copy in copies:
        lag = copy.start_time - _offset(log) - original.start_time
        for time in copy.keyframe_times[copy.keyframe_times + lag > -1e-3]:
            wanted, known = logged_future(original.ego, time + lag, ahead)
            found, valid = logged_future(copy.ego, time, ahead)
            errors += np.hypot(*(found - wanted)[known & valid, :2].T).tolist()
    return np.array(errors)


def gps_errors(log: Log, folder: Path, seed: int | None, memory: float = MEMORY) -> np.ndarray:
    write_as_gps(log, folder, seed, memory)
    return errors_at_3_seconds(log, scenes_of(read_drive(folder, Gaps(list))))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("drive", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    log, rows = read_kitti(options.drive.absolute()), {}
    with tempfile.TemporaryDirectory() as scratch:
        bag = write_as_bag(log, Path(scratch, "drive.bag"))
        copy = read_bag((bag,), BagOptions(), RigFile(), Gaps(list))
        rows["bag"] = errors_at_3_seconds(log, scenes_of(copy))
        write_as_video(log, folder := Path(scratch, "video"))
        rows["GPX without noise"] = gps_errors(log, folder, None)
        for memory in (300.0, MEMORY, 20.0):
            errors = [gps_errors(log, folder, seed, memory) for seed in range(options.seeds)]
            rows[f"GPX, 1 m drifting over {memory:g} s"] = np.concatenate(errors)
    print(
        "| copy | futures | error at 3 s, m: mean | 90th percentile | worst |\n" + "|---" * 5 + "|"
    )
    for name, errors in rows.items():
        figures = errors.mean(), np.quantile(errors, 0.9), errors.max()
        print(f"| {name} | {len(errors)} | {' | '.join(f'{x:.3f}' for x in figures)} |")


if __name__ == "__main__":
    main()
