"""Draws the README's animation: python -m tools.animate docs/images/drive.webp"""

from argparse import ArgumentParser
from pathlib import Path

from PIL import Image

from drivepolicy import load_planner
from drivepolicy.control.bicycle import STEP
from drivepolicy.control.execution import Execution
from drivepolicy.render.sources import RENDERED, asked_images
from drivepolicy.sim.rollout import roll_out
from drivepolicy.sim.suite import Generated
from drivepolicy.viz.video import frames

EPISODES = (  # of the dev pool
    ("expert", "unprotected-turn", 3, asked_images(None, "sun")),
    ("expert", "hidden-pedestrian", 7, asked_images(None, "dusk")),
    ("diffusion-tiny", "traffic-light", 7, RENDERED),
)
_SIZE = (888, 240)  # to stay under 2 MB
_EVERY = 2  # steps
_SPEED = 2  # times as fast as life


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out, pictures = parser.parse_args().out, []
    for name, family, seed, images in EPISODES:
        starts = [(Generated(family, seed, "dev").scenario(), seed)]
        drive = roll_out(load_planner(name), starts, images, Execution())[0].simulation
        film = list(frames(drive, f"{name}: {family}, {_SPEED}x", f"{drive.outcome}", images))
        pictures += map(Image.fromarray, film[::_EVERY])
    pictures = [picture.resize(_SIZE, Image.Resampling.LANCZOS) for picture in pictures]
    duration = round(1000 * STEP * _EVERY / _SPEED)
    pictures[0].save(
        out, save_all=True, append_images=pictures[1:], duration=duration, quality=19, method=4
    )
    print(f"{out}: {len(pictures)} frames, {out.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
