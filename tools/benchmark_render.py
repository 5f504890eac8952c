"""Frames a CPU second of both looks, beside MetaDrive's: python -m tools.benchmark_render

Our frames are consecutive moments of the expert's drives through `basic`, `hard` and `town`, each
in its own look and weather. They include building each map's scenery and outlines.
"""

import json
import subprocess
import time
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from drivepolicy.data.generate import expert_drive
from drivepolicy.geometry.cameras import Rig, surround_rig
from drivepolicy.render.sources import RENDERED, TEXTURED, CameraFrame, ImageSource
from drivepolicy.sim.suite import suite
from drivepolicy.world.scene import WorldState

_FRAMES, _ROUNDS = 60, 3  # of each drive, as for each of MetaDrive's maps


def rate(images: ImageSource, rig: Rig, drives: Sequence[Sequence[WorldState]]) -> float:
    started, frames = time.process_time(), 0
    for states in drives:
        road_map = replace(states[0].road_map)  # a new map, for which nothing is cached
        for state in states[:: len(states) // _FRAMES or 1][:_FRAMES]:
            images.pixels(CameraFrame(replace(state, road_map=road_map), rig))
            frames += 1
    return frames / (time.process_time() - started)


def metadrive_rate(python: str) -> float:
    command = ["xvfb-run", "-a", python, "-m", "tools.metadrive_bridge.time_cameras"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])["frames_per_cpu_second"]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--metadrive", metavar="PYTHON", help="that of MetaDrive's environment")
    python = parser.parse_args().metadrive
    cases = suite(9, 0, "test") + suite(11, 0, "test", name="hard") + suite(5, 0, "test", "town")
    drives = [expert_drive(case).states for case in cases]
    rigs = {
        "six of 48x128": surround_rig().fitted((48, 128)),
        "one of 168x336": surround_rig().select(["CAM_FRONT"]).fitted((168, 336)),
    }
    rates = {}
    for name, rig in rigs.items():
        for images in (TEXTURED, RENDERED):
            rate(images, rig, drives[:1])  # compiles
            rates[name, images] = median(rate(images, rig, drives) for _ in range(_ROUNDS))
            print(f"{images.name:9} {name:15} {rates[name, images]:7.0f}")
    if python is not None:
        theirs, ours = metadrive_rate(python), rates["six of 48x128", TEXTURED]
        print(f"MetaDrive six of 48x128   {theirs:7.1f}; ratio {ours / theirs:.0f}")


if __name__ == "__main__":
    main()
