"""An episode as a video: the cameras, the bird's-eye view and the plan."""

from collections.abc import Iterator, Sequence

import numpy as np

from drivepolicy.geometry.poses import to_local, to_world
from drivepolicy.render.sources import RENDERED, CameraFrame, ImageSource
from drivepolicy.sim.loop import Simulation
from drivepolicy.viz import drawing
from drivepolicy.viz.bev import draw_bev
from drivepolicy.viz.hits import describe, hit_edges
from drivepolicy.viz.showcase import showcase

_CAMERA_SIZE = (160, 288)
_COLUMNS = 3
_BEV_SIZE = 320
_END_FRAMES = 10  # the last picture stays for a second


def frames(
    simulation: Simulation,
    caption: str,
    outcome: str,
    images: ImageSource | None,
    photographed: Sequence[str] = (),
) -> Iterator[np.ndarray]:
    """RGB pictures, one for each step. The cameras are drawn sharper than planners see them.

    The cameras `photographed` are shown as reprojected photos. Without any, all are rendered:
    as `images` are, or for a planner that saw none as a showcase. Whatever the ego hits is
    outlined from the start.
    """
    scenario = simulation.scenario
    rig = drawing.fitted_to_show(
        scenario.rig.select(photographed or scenario.rig.names), _CAMERA_SIZE
    )
    photo_store = scenario.photo_store if photographed else None
    is_rich = not photographed and images != RENDERED
    hit = [collision.track for collision in simulation.collisions]
    for state, plan in zip(simulation.states, [*simulation.references, None], strict=True):
        views: np.ndarray | None
        if photo_store is not None:
            views = photo_store.view(state, rig)
        else:
            views = showcase(state, rig) if images is None else images.draw(CameraFrame(state, rig))
        assert views is not None
        pictures, waypoints = drawing.pictures_of(views), None
        if plan is not None:
            waypoints = plan.poses_at(np.arange(plan.times[-1], state.time, -0.5)[::-1])
            ahead = to_local(waypoints, state.pose)
            ahead = ahead[ahead[:, 0] > state.vehicle.axle_to_front]
            heights = 0.0 if photo_store is None else photo_store.road_heights(state, rig, ahead)
            for picture, projection in zip(pictures, rig.projections(), strict=True):
                path = drawing.segments_of(ahead, heights)
                drawing.draw_segments_3d(picture, path, projection, drawing.PLAN, 2)
        edges = hit_edges(state, hit).reshape(-1, 2, 3)
        for picture, projection in zip(pictures, rig.projections(), strict=True):
            drawing.draw_segments_3d(picture, edges, projection, drawing.HIT)
        outlines = [(to_world(edge[:, :2], state.pose), drawing.HIT, 2) for edge in edges]
        cameras = drawing.tile(pictures, min(_COLUMNS, len(pictures)))
        top = draw_bev(
            state, (len(cameras), _BEV_SIZE), waypoints, others=outlines, scenery=is_rich
        )
        command = state.command.name.lower()
        drawing.label(cameras, caption)
        drawing.label(top, f"{state.time:4.1f} s  {state.speed:4.1f} m/s  {command}")
        so_far = [x for x in simulation.collisions if x.time <= state.time + 1e-9]
        if so_far:
            drawing.label(top, describe(so_far[-1]), 2, drawing.BOX)
        if state is simulation.state:
            drawing.label(
                top, outcome, 1, drawing.LOGGED if outcome == "completed" else drawing.BOX
            )
        yield from [np.hstack([cameras, top])] * (_END_FRAMES if state is simulation.state else 1)
