"""Draws the README's animation: python -m tools.animate docs/images/drive.webp"""

from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from drivepolicy import load_planner
from drivepolicy.control.bicycle import STEP
from drivepolicy.control.execution import Execution
from drivepolicy.data.dashcam.camera import Dashcam
from drivepolicy.data.dashcam.motion import Moment
from drivepolicy.data.logs.cameras import Optics
from drivepolicy.data.logs.rig_file import RigFile
from drivepolicy.evaluation.prediction import Frame, Prediction
from drivepolicy.geometry.cameras import dashcam_rig
from drivepolicy.render.sources import CameraFrame, ImageSource, asked_images
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.suite import Generated
from drivepolicy.viz.drawing import pictures_of
from drivepolicy.viz.overlay import draw_overlay

# Of the dev pool. They are chosen to show it at its best.
EPISODES = ("pedestrian", 5, "dusk"), ("curves", 9, "rain"), ("fork", 2, "sun")
_RIG = dashcam_rig().fitted((330, 792))
_EVERY = 2  # steps
_SPEED = 2  # times as fast as life


def film(case: Generated, images: ImageSource) -> Iterator[np.ndarray]:
    """diffusion-photo drives, and is shown as `predict` shows a video."""
    planner, simulation = load_planner("diffusion-photo"), Simulation(case.scenario(), Execution())
    optics = Optics(_RIG.intrinsics[0], size=tuple(_RIG.sizes[0]))
    camera = Dashcam(_RIG.names[0], optics, _RIG.ego_from_camera[0], RigFile(), None)
    planner.reset(case.seed)
    while simulation.outcome is None:
        first, now = len(simulation.states) - 1, simulation.state
        simulation.follow(plan := planner.plan(simulation.observe(planner.needs, images)))
        latest = Prediction(now.time, now.pose, planner.class_images, plan)
        for step, state in enumerate(simulation.states[first:-1], first):
            if step % _EVERY:
                continue
            [picture] = pictures_of(images.draw(CameraFrame(state, _RIG)))
            motion = state.speed, state.acceleration, state.yaw_rate
            moment = Moment(state.pose, *motion, state.command, 0)
            yield draw_overlay(Frame(state.time, picture, moment, latest), camera)
    print(f"{case.name}: {simulation.outcome}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out, pictures = parser.parse_args().out, []
    for family, seed, weather in EPISODES:
        frames = film(Generated(family, seed, "dev"), asked_images(None, weather))
        pictures += map(Image.fromarray, frames)
    duration = round(1000 * STEP * _EVERY / _SPEED)
    pictures[0].save(
        out, save_all=True, append_images=pictures[1:], duration=duration, quality=20, method=4
    )
    print(f"{out}: {len(pictures)} frames, {out.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
