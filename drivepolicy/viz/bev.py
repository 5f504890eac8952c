"""A moment from above, with the car pointing up."""

from collections.abc import Sequence

import numpy as np

from drivepolicy.geometry.boxes import corners
from drivepolicy.geometry.cameras import Size
from drivepolicy.geometry.poses import matrix_from_pose
from drivepolicy.render.solids import body_colours
from drivepolicy.render.views import render_ground
from drivepolicy.viz.drawing import (
    PLAN,
    ROUTE,
    WHITE,
    Colour,
    draw_dots,
    draw_lines,
    fill_shape,
)
from drivepolicy.world.scene import WorldState
from drivepolicy.world.scenery import FEATURE, Feature, scenery_of

_SPAN = 70.0  # m from the picture's bottom to its top
_AHEAD = 0.72  # the share of that which lies ahead of the rear axle
_SCENERY = {
    Feature.BUILDING: (128, 112, 104),
    Feature.WALL: (96, 84, 78),
    Feature.HEDGE: (58, 88, 50),
}


def bev_extent(state: WorldState, size: Size) -> list[float]:
    """In metres: how far the picture reaches to the left and ahead, its width and its height."""
    height = _SPAN * state.scale
    width = height * size[1] / size[0]
    return [width / 2, _AHEAD * height, width, height]


def draw_bev(
    state: WorldState,
    size: Size,
    waypoints: np.ndarray | None,
    colour: Colour = PLAN,
    others: Sequence[tuple[np.ndarray, Colour, int]] = (),
    scenery: bool = False,
) -> np.ndarray:
    """`waypoints` [waypoint, 2 or more] are in the world, as are `others`, with their thickness."""
    scale = size[0] / (_SPAN * state.scale)
    image_from_ego = np.array([[0, -scale, size[1] / 2], [-scale, 0, _AHEAD * size[0]], [0, 0, 1]])
    planar = np.ix_([0, 1, 3], [0, 1, 3])
    image_from_world = image_from_ego @ np.linalg.inv(matrix_from_pose(state.pose))[planar]

    def pixels(points: np.ndarray) -> np.ndarray:
        return points[..., :2] @ image_from_world[:2, :2].T + image_from_world[:2, 2]

    picture = render_ground(state.road_map, image_from_world, size)
    if scenery:
        pieces = scenery_of(state.road_map)
        pieces = pieces[np.hypot(*(pieces[:, :2] - state.pose[:2]).T) < _SPAN]
        for feature, paint in _SCENERY.items():
            for outline in pixels(corners(pieces[pieces[:, FEATURE] == feature, :5])):
                fill_shape(picture, outline, paint)
    route = state.route.path
    ahead = route.sample(min(state.station, route.length), route.length, state.scale)
    draw_lines(picture, pixels(route.point_at(ahead))[None], ROUTE)
    outlines = pixels(corners(state.boxes.rectangles))
    for outline, paint in zip(outlines, body_colours(state.boxes), strict=True):
        fill_shape(picture, outline, paint)
    draw_lines(picture, outlines[:, [0, 1, 2, 3, 0]], WHITE)
    fill_shape(picture, pixels(corners(state.footprint)), PLAN)
    for line, paint, thickness in others:
        draw_lines(picture, pixels(line)[None], paint, thickness)
    if waypoints is not None and len(waypoints):
        draw_lines(picture, pixels(waypoints)[None], colour, 2)
        draw_dots(picture, pixels(waypoints), colour, 3)
    return picture
