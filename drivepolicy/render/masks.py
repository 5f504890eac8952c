"""Where the road and the objects are, as targets for a top-view encoder."""

import math

import numpy as np
from numba import njit

from drivepolicy.geometry.boxes import corners
from drivepolicy.geometry.grid import Grid
from drivepolicy.render.fill import accumulate
from drivepolicy.render.ground import Layer, ground_of
from drivepolicy.world.scene import Moment

MASKS = ("road", "objects")

_ROAD, _OBJECTS = int(Layer.ROAD), len(Layer)


def render_masks(moment: Moment, grid: Grid, has_boxes: bool, mirrored: bool = False) -> np.ndarray:
    """The covered share of each cell, [mask, row, column]. A mask that is not known is NaN."""
    reach = grid.cell * math.hypot(*grid.shape)
    cells_from_ego = grid.cells_from_ego() * (1, -1 if mirrored else 1, 1)
    ground = ground_of(moment.road_map).near(moment.pose, reach)
    masks = _cover(
        ground, corners(moment.boxes.rectangles), moment.pose, cells_from_ego, grid.shape
    )
    for mask, known in zip(masks, (moment.road_map is not None, has_boxes), strict=True):
        if not known:
            mask.fill(np.nan)
    return masks


@njit(cache=True)
def _cover(
    ground: tuple[np.ndarray, ...],
    outlines: np.ndarray,
    pose: np.ndarray,
    cells_from_ego: np.ndarray,
    shape: tuple[int, int],
) -> np.ndarray:
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    world_from_ego = np.array([[cos, -sin, pose[0]], [sin, cos, pose[1]], [0.0, 0.0, 1.0]])
    cells_from_world = cells_from_ego @ np.linalg.inv(world_from_ego)
    area = np.zeros((shape[0], shape[1] + 2, _OBJECTS + 1), np.float32)
    accumulate(ground[0], ground[1], ground[2], ground[3], cells_from_world, area)

    following = outlines[:, np.array([1, 2, 3, 0])]
    edges = np.concatenate((outlines, following), axis=2).reshape(-1, 4)
    everywhere, all_edges = np.array([[pose[0], pose[1], 1e6]]), np.array([[0, len(edges)]])
    layers = np.full(len(edges), _OBJECTS, np.uint8)
    accumulate(edges, layers, everywhere, all_edges, cells_from_world, area)

    masks = np.empty((2, *shape), np.float32)
    for mask, layer in enumerate((_ROAD, _OBJECTS)):
        for row in range(shape[0]):
            covered = 0.0
            for column in range(shape[1]):
                covered += area[row, column, layer]
                masks[mask, row, column] = min(abs(covered), 1.0)
    return masks
