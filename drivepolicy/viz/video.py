"""An episode as a video: the cameras, the top view and the plan."""

from collections.abc import Iterator, Sequence

import numpy as np

from drivepolicy.geometry.poses import to_local
from drivepolicy.render.views import render_cameras
from drivepolicy.sim.loop import Simulation
from drivepolicy.viz import drawing
from drivepolicy.viz.top_view import draw_top_view

_CAMERA_SIZE = (160, 288)
_COLUMNS = 3
_TOP_VIEW_SIZE = 320
_END_FRAMES = 10  # the last picture stays for a second


def frames(
    simulation: Simulation, caption: str, outcome: str, photographed: Sequence[str] = ()
) -> Iterator[np.ndarray]:
    """RGB pictures, one for each step. The cameras are drawn sharper than planners see them.

    The cameras `photographed` are shown as reprojected photos. Without any, all are rendered.
    """
    scenario = simulation.scenario
    rig = drawing.fitted_to_show(
        scenario.rig.select(photographed or scenario.rig.names), _CAMERA_SIZE
    )
    album = scenario.album if photographed else None
    for moment, plan in zip(simulation.moments, [*simulation.references, None], strict=True):
        views = render_cameras(moment, rig) if album is None else album.view(moment, rig)
        pictures, waypoints = drawing.pictures_of(views), None
        if plan is not None:
            waypoints = plan.poses_at(np.arange(plan.times[-1], moment.time, -0.5)[::-1])
            ahead = to_local(waypoints, moment.pose)
            ahead = ahead[ahead[:, 0] > moment.vehicle.axle_to_front]
            heights = 0.0 if album is None else album.road_heights(moment, rig, ahead)
            for picture, projection in zip(pictures, rig.projections(), strict=True):
                path = drawing.segments_of(ahead, heights)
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
