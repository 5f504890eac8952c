"""Where the road and the objects are, as targets for a top-view encoder."""

import numpy as np

from drivepolicy.geometry.boxes import corners
from drivepolicy.geometry.grid import Grid
from drivepolicy.geometry.poses import matrix_from_pose
from drivepolicy.render.fill import accumulate
from drivepolicy.render.ground import Layer, ground_of
from drivepolicy.world.scene import Moment

MASKS = ("road", "objects")


def render_masks(moment: Moment, grid: Grid, has_boxes: bool, mirrored: bool = False) -> np.ndarray:
    """The covered share of each cell, [mask, row, column]. A mask that is not known is NaN."""
    ego_from_world = np.linalg.inv(matrix_from_pose(moment.pose))[np.ix_([0, 1, 3], [0, 1, 3])]
    cells_from_world = grid.cells_from_ego() * (1, -1 if mirrored else 1, 1) @ ego_from_world
    objects = len(Layer)
    area = np.zeros((grid.shape[0], grid.shape[1] + 2, objects + 1), np.float32)
    reach = grid.cell * float(np.hypot(*grid.shape))
    edges, layers, tiles, spans = ground_of(moment.road_map).near(moment.pose, reach)
    accumulate(edges, layers, tiles, spans, cells_from_world, area)

    outlines = corners(moment.boxes.rectangles)
    edges = np.concatenate([outlines, np.roll(outlines, -1, axis=1)], axis=-1).reshape(-1, 4)
    one_tile, its_edges = np.array([[*moment.pose[:2], reach]]), np.array([[0, len(edges)]])
    layers = np.full(len(edges), objects, np.uint8)
    accumulate(edges, layers, one_tile, its_edges, cells_from_world, area)

    masks = np.abs(area[:, :-2, [Layer.ROAD, objects]].cumsum(axis=1)).clip(max=1.0)
    masks[..., [moment.road_map is None, not has_boxes]] = np.nan
    return masks.transpose(2, 0, 1)
