"""How well `predict` finds a camera's mount and turns: python -m tools.check_odometry [SEQUENCE]

SEQUENCE is a folder of KITTI's odometry benchmark. Without it, only rendered drives are checked.
"""

import tempfile
from argparse import ArgumentParser
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivepolicy.base.video import index_video, write_video
from drivepolicy.data.dashcam.camera import mount_angles, pinhole
from drivepolicy.data.dashcam.odometry import Odometry, visual_odometry
from drivepolicy.data.drafts import Gaps
from drivepolicy.data.generate import expert_drive
from drivepolicy.data.kitti.odometry import read_sequence
from drivepolicy.data.logs.cameras import Optics
from drivepolicy.data.photos import read_photos
from drivepolicy.geometry.cameras import Rig, mount
from drivepolicy.render.textured.views import render_textured
from drivepolicy.sim.suite import Generated
from drivepolicy.viz.drawing import pictures_of
from drivepolicy.viz.tables import Table, print_table

_SIZE, _RATE = (270, 480), 5  # every other frame of a drive at 10 Hz
_FAMILIES = "curves", "town", "motorway", "lead-brakes"


class Errors(NamedTuple):
    """In degrees."""

    yaw: float
    pitch: float
    turn: float  # the mean from one frame to the next


def in_rendered_drive(case: Generated, fov: float, yaw: float, pitch: float, frames: int) -> Errors:
    states, optics = expert_drive(case).states[::2][:frames], pinhole(fov, _SIZE)
    camera = mount((1.7, 0.0, 1.4), (yaw, pitch, 0.0))
    rig = Rig(("front",), np.array([_SIZE]), optics.intrinsics[None], camera[None])
    pictures = (pictures_of(render_textured(state, rig).images)[0] for state in states)
    turns = np.diff(np.unwrap([state.pose[2] for state in states]))
    return _errors(pictures, optics, (yaw, pitch), turns)


def in_kitti(sequence: Path, frames: int) -> Errors:
    """No file gives the mount, so the truth is the direction of travel in the logged poses."""
    log = read_sequence(sequence, Gaps(list))
    assert log is not None
    assert log.track.angles is not None
    camera = next(iter(log.cameras.values()))
    rows = np.arange(len(camera.stream.times))[::2][:frames]
    poses = log.track[rows].matrices() @ camera.ego_from_camera
    axes = poses[:-1, :3, :3] + poses[1:, :3, :3]  # halfway between two frames
    headings = (np.diff(poses[:, None, :3, 3], axis=0) @ axes)[:, 0]
    turns = np.diff(np.unwrap(log.track.angles[rows, 0]))
    pictures = (next(read_photos({i: camera.stream.photo(i)}))[1] for i in rows)
    return _errors(pictures, camera.optics, mount_angles(Odometry(rows, turns, headings)), turns)


def _errors(
    pictures: Iterable[np.ndarray],
    optics: Optics,
    angles: tuple[float, float] | None,
    turns: np.ndarray,
) -> Errors:
    with tempfile.TemporaryDirectory() as folder:
        write_video(video := Path(folder, "drive.mp4"), pictures, _RATE, 20)
        found = visual_odometry(video, index_video(video), optics)
    yaw, pitch = np.abs(np.array(mount_angles(found)) - np.array(angles))
    return Errors(yaw, pitch, np.degrees(np.abs(found.turns[1:] - turns)).mean())


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("sequence", type=Path, nargs="?")
    lenses = np.random.default_rng(1).uniform((50, -5, -6), (110, 5, 10), (12, 3)).tolist()
    rendered = [
        in_rendered_drive(Generated(_FAMILIES[i % len(_FAMILIES)], i, "test"), fov, yaw, pitch, 50)
        for i, (fov, yaw, pitch) in enumerate(lenses)
    ]
    found = {"rendered, mean": np.mean(rendered, 0), "rendered, worst": np.max(rendered, 0)}
    if sequence := parser.parse_args().sequence:
        found["KITTI"] = in_kitti(sequence, 350)
    rows = [[name, *(f"{x:.2f}" for x in errors)] for name, errors in found.items()]
    print_table(Table("Errors in degrees", ["", *Errors._fields], rows), "markdown")


if __name__ == "__main__":
    main()
