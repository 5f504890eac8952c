"""Where the road, the objects and the route are, as targets for a BEV encoder."""

import math

import numpy as np
from numba import njit

from drivepolicy.geometry.boxes import corners
from drivepolicy.geometry.grid import Grid
from drivepolicy.render.fill import accumulate
from drivepolicy.render.ground import Layer, ground_of
from drivepolicy.world.scene import WorldState

MASKS = ("road", "objects", "objects soon", "route")

_SOON = 1.0  # s at their present velocity: to predict this mask takes seeing them move
_ROUTE_AHEAD, _ROUTE_WIDTH = np.linspace(0.0, 30.0, 16), 2.0  # m: as far as a command looks
_LAYERS = (int(Layer.ROAD), len(Layer), len(Layer) + 1, len(Layer) + 2)


def render_masks(
    state: WorldState, grid: Grid, has_boxes: bool, mirrored: bool = False
) -> np.ndarray:
    """The covered share of each cell, [mask, row, column]. A mask that is not known is NaN."""
    reach = grid.cell * math.hypot(*grid.shape)
    cells_from_ego = grid.cells_from_ego() * (1, -1 if mirrored else 1, 1)
    ground = ground_of(state.road_map).near(state.pose, reach)
    now = corners(state.boxes.rectangles)
    outlines = now, now + _SOON * state.boxes.velocities[:, None], _route_outline(state)[None]
    alike = tuple(map(np.ascontiguousarray, outlines))  # numba loops only over arrays of one layout
    masks = _cover(ground, alike, state.pose, cells_from_ego, grid.shape)
    has_map = state.road_map is not None
    for mask, known in zip(masks, (has_map, has_boxes, has_boxes, has_map), strict=True):
        if not known:
            mask.fill(np.nan)
    return masks


def _route_outline(state: WorldState) -> np.ndarray:
    stations = state.station + np.append(_ROUTE_AHEAD, _ROUTE_AHEAD[::-1])
    offsets = np.repeat([-_ROUTE_WIDTH / 2, _ROUTE_WIDTH / 2], len(_ROUTE_AHEAD))
    return state.route.path.point_at(stations, offsets)


@njit(cache=True)
def _cover(
    ground: tuple[np.ndarray, ...],
    outlines: tuple[np.ndarray, ...],  # for each mask but the road: [polygon, corner, 2]
    pose: np.ndarray,
    cells_from_ego: np.ndarray,
    shape: tuple[int, int],
) -> np.ndarray:
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    world_from_ego = np.array([[cos, -sin, pose[0]], [sin, cos, pose[1]], [0.0, 0.0, 1.0]])
    cells_from_world = cells_from_ego @ np.linalg.inv(world_from_ego)
    area = np.zeros((shape[0], shape[1] + 2, _LAYERS[-1] + 1), np.float32)
    accumulate(ground[0], ground[1], ground[2], ground[3], cells_from_world, area)

    everywhere = np.array([[pose[0], pose[1], 1e6]])
    for i in range(len(outlines)):
        following = np.concatenate((outlines[i][:, 1:], outlines[i][:, :1]), axis=1)
        edges = np.concatenate((outlines[i], following), axis=2).reshape(-1, 4)
        layers, all_edges = (
            np.full(len(edges), _LAYERS[i + 1], np.uint8),
            np.array([[0, len(edges)]]),
        )
        accumulate(edges, layers, everywhere, all_edges, cells_from_world, area)

    masks = np.empty((len(_LAYERS), *shape), np.float32)
    for mask, layer in enumerate(_LAYERS):
        for row in range(shape[0]):
            covered = 0.0
            for column in range(shape[1]):
                covered += area[row, column, layer]
                masks[mask, row, column] = min(abs(covered), 1.0)
    return masks
