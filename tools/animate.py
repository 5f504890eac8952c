"""Draws the README's animation: python -m tools.animate docs/images/drive.webp"""

from argparse import ArgumentParser
from pathlib import Path

from PIL import Image

from drivepolicy import load_planner
from drivepolicy.control.bicycle import STEP
from drivepolicy.control.execution import Execution
from drivepolicy.render.sources import RENDERED
from drivepolicy.sim.rollout import roll_out
from drivepolicy.sim.suite import Generated
from drivepolicy.viz.video import frames

PLANNER = "diffusion-tiny"
EPISODES = (("traffic-light", 7), ("pedestrian", 5), ("blocked-lane", 3))  # of the dev pool
_SIZE = (888, 240)  # to stay under 2 MB
_EVERY = 2  # steps
_SPEED = 2  # times as fast as life


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out, planner, pictures = parser.parse_args().out, load_planner(PLANNER), []
    for family, seed in EPISODES:
        scenario = Generated(family, seed, "dev").scenario()
        drive = roll_out(planner, [(scenario, seed)], RENDERED, Execution())[0].simulation
        caption = f"{PLANNER}: {family}, {_SPEED}x"
        pictures += map(Image.fromarray, list(frames(drive, caption, f"{drive.outcome}"))[::_EVERY])
    pictures = [picture.resize(_SIZE, Image.Resampling.LANCZOS) for picture in pictures]
    duration = round(1000 * STEP * _EVERY / _SPEED)
    pictures[0].save(
        out, save_all=True, append_images=pictures[1:], duration=duration, quality=25, method=4
    )
    print(f"{out}: {len(pictures)} frames, {out.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
