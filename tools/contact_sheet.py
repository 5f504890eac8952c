"""Draws random textured views: python -m tools.contact_sheet docs/images/textured.webp"""

from argparse import ArgumentParser
from pathlib import Path

from PIL import Image

import drivepolicy as dp
from drivepolicy.data.generate import expert_drive
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.sim.suite import suite
from drivepolicy.viz import drawing


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out, camera = parser.parse_args().out, surround_rig().select(["CAM_FRONT"]).fitted((168, 336))
    cases = suite(9, 0, "dev") + suite(11, 0, "dev", name="hard") + suite(4, 0, "dev", "town")
    pictures = []
    for seed, case in enumerate(cases):
        states = expert_drive(case).states
        views = dp.render_textured(states[len(states) // 3], camera, dp.look_of(seed))
        pictures += drawing.pictures_of(views.images)
    Image.fromarray(drawing.tile(pictures, 4)).save(out, quality=70)


if __name__ == "__main__":
    main()
