"""An episode as a video: the cameras, the top view and the plan."""

from collections.abc import Iterator
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from drivepolicy.base.files import atomic_path
from drivepolicy.control.bicycle import STEP
from drivepolicy.geometry.poses import to_local
from drivepolicy.render.views import render_cameras
from drivepolicy.sim.loop import Simulation
from drivepolicy.viz import drawing
from drivepolicy.viz.top_view import draw_top_view
from drivepolicy.world.vehicle import AXLE_TO_FRONT

_CAMERA_SIZE = (160, 288)
_COLUMNS = 3
_TOP_VIEW_SIZE = 320
_END_FRAMES = 10  # the last picture stays for a second


def frames(simulation: Simulation, caption: str, outcome: str) -> Iterator[np.ndarray]:
    """RGB pictures, one for each step. The cameras are drawn sharper than planners see them."""
    rig = simulation.scenario.rig.fitted(_CAMERA_SIZE)
    for moment, plan in zip(simulation.moments, [*simulation.references, None], strict=True):
        pictures = drawing.pictures_of(render_cameras(moment, rig))
        waypoints = None
        if plan is not None:
            waypoints = plan.poses_at(np.arange(plan.times[-1], moment.time, -0.5)[::-1])
            ahead = to_local(waypoints, moment.pose)
            path = drawing.segments_of(ahead[ahead[:, 0] > AXLE_TO_FRONT])
            for picture, projection in zip(pictures, rig.projections(), strict=True):
                drawing.draw_segments_3d(picture, path, projection, drawing.PLAN, 2)
        cameras = drawing.tile(pictures, min(_COLUMNS, len(pictures)))
        top = draw_top_view(moment, (len(cameras), _TOP_VIEW_SIZE), waypoints)
        command = moment.command.name.lower()
        drawing.label(cameras, caption)
        drawing.label(top, f"{moment.time:4.1f} s  {moment.speed:4.1f} m/s  {command}")
        if moment is simulation.moment:
            drawing.label(
                top, outcome, 1, drawing.LOGGED if outcome == "completed" else drawing.BOX
            )
        yield from [np.hstack([cameras, top])] * (_END_FRAMES if moment is simulation.moment else 1)


def write_video(path: Path, pictures: Iterator[np.ndarray]) -> None:
    """H.264, which every browser plays."""
    first = next(pictures)
    with atomic_path(path) as partial:
        writer = imageio_ffmpeg.write_frames(
            partial,
            first.shape[1::-1],
            fps=1 / STEP,
            quality=None,
            output_params=["-crf", "28", "-preset", "veryfast", "-movflags", "+faststart"],
        )
        try:
            writer.send(None)
            writer.send(first)
            for picture in pictures:
                writer.send(picture)
        finally:
            writer.close()
