"""Logs whose every pose is known in closed form: a circle of 40 m, driven at 4 m/s."""

import cv2
import numpy as np

from drivepolicy.data.dataset import load_scene, open_dataset

START = 1_700_000_000.0
RIG = """cameras:
  front:
    intrinsics: {fx: 50.0, fy: 50.0, cx: 32.0, cy: 18.0}
    position: [1.7, 0.0, 1.5]
    yaw_pitch_roll_deg: [0.0, 0.0, 0.0]
"""


def circle(times):
    yaws = 2.6 + 0.1 * times  # across 180 degrees
    return np.column_stack(
        [START + times, 691e3 + 40 * np.sin(yaws), 5335e3 - 40 * np.cos(yaws), yaws]
    )


def as_text(rows, header="time,x,y,yaw"):
    return "\n".join([header, *(",".join(f"{value:.5f}" for value in row) for row in rows)]) + "\n"


def write_log(folder, rows=None, fired=None):
    (folder / "front").mkdir(parents=True)
    (folder / "rig.yaml").write_text(RIG)
    (folder / "poses.csv").write_text(
        as_text(circle(np.arange(161) / 20) if rows is None else rows)
    )
    for i, time in enumerate(np.arange(0.03, 8, 0.1) if fired is None else fired):
        cv2.imwrite(
            str(folder / f"front/{START + time:.3f}.png"), np.full((36, 64, 3), i, np.uint8)
        )
    return folder


def scenes(tmp_path):
    """Those that the `convert` fixture wrote."""
    return [load_scene(header) for header in open_dataset(tmp_path / "d").headers]
