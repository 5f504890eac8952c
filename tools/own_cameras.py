"""Writes drives as a user's own log might be: python -m tools.own_cameras OUT

Three cameras of different sizes, rates and lenses, Unix times, and coordinates in the millions.
"""

from argparse import ArgumentParser
from dataclasses import asdict
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from ruamel.yaml import YAML

from drivepolicy.base.parallel import Workers
from drivepolicy.data.generate import expert_drive
from drivepolicy.geometry.cameras import Rig, mount
from drivepolicy.sim.suite import Generated, suite
from drivepolicy.world.vehicle import DEFAULT_VEHICLE
from tools.stand_in import photograph

START, ORIGIN = 1_700_000_000.0, np.array([691_000.0, 5_335_000.0, 0.0])
CAMERAS = {  # height and width, focal length, position, angles, k1, steps between images
    "front": ((180, 320), 170.0, [2.0, 0.0, 1.1], [0.0, 4.0, 0.0], -0.12, 1),
    "left": ((120, 160), 110.0, [1.8, 0.7, 0.9], [70.0, 8.0, 1.5], -0.05, 5),
    "right": ((160, 120), 90.0, [1.8, -0.7, 1.3], [-65.0, 10.0, 0.0], 0.0, 3),
}


def write_rig(folder: Path, scale: float = 1.0) -> None:
    cameras = {
        name: {
            "intrinsics": {"fx": focal, "fy": focal, "cx": width / 2, "cy": height / 2},
            "position": [scale * metres for metres in position],
            "yaw_pitch_roll_deg": angles,
            "distortion": [k1, 0.0, 0.0, 0.0, 0.0],
        }
        for name, ((height, width), focal, position, angles, k1, _) in CAMERAS.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    vehicle = asdict(DEFAULT_VEHICLE.scaled(scale))
    YAML(typ="safe").dump({"cameras": cameras, "vehicle": vehicle}, folder / "rig.yaml")


def pinhole(name: str) -> Rig:
    (height, width), focal, position, angles, *_ = CAMERAS[name]
    intrinsics = np.array([[[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]])
    return Rig((name,), np.array([[height, width]]), intrinsics, mount(position, angles)[None])


def _lens(name: str) -> np.ndarray:
    """For each pixel behind the lens, where a pinhole camera has it."""
    (height, width), matrix = pinhole(name).sizes[0], pinhole(name).intrinsics[0]
    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).astype(np.float32)
    lens = np.array([CAMERAS[name][4], 0.0, 0.0, 0.0])
    straight = cv2.undistortPoints(pixels.reshape(-1, 1, 2), matrix, lens, P=matrix)
    return straight.reshape(pixels.shape)


def write_drive(folder: Path, case: Generated, scale: float = 1.0) -> None:
    states = expert_drive(case).states
    drive, rng = folder / f"drive-{case.seed:03d}", np.random.default_rng(case.seed)
    for name, (*_, every) in CAMERAS.items():
        (drive / name).mkdir(parents=True, exist_ok=True)
        camera, lens = pinhole(name), _lens(name)
        for state in states[::every]:
            image = photograph(state, camera, rng)
            image = cv2.remap(image, lens, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            cv2.imwrite(str(drive / name / f"{START + state.time:.3f}.jpg"), image)
    rows = [[START + state.time, *(ORIGIN + state.pose * (scale, scale, 1))] for state in states]
    np.savetxt(drive / "poses.csv", rows, "%.4f", ",", header="time,x,y,yaw", comments="")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--drives", type=int, default=100)
    parser.add_argument("--scale", type=float, default=1.0, help="0.1 for a 1:10 car and its world")
    options = parser.parse_args()
    write_rig(options.out, options.scale)
    cases = suite(options.drives, 0, "train", "curves")
    list(Workers().run(partial(write_drive, options.out, scale=options.scale), cases, "driving"))


if __name__ == "__main__":
    main()
