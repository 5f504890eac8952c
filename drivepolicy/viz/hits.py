"""What the ego hits, as shapes and in words."""

from collections.abc import Collection

import numpy as np

from drivepolicy.geometry.boxes import corners
from drivepolicy.metrics.collisions import Collision
from drivepolicy.world.scene import WorldState

# Corners 0 to 3 are on the ground, and 4 to 7 are above them.
_EDGES = [
    edge for i in range(4) for edge in ((i, (i + 1) % 4), (i + 4, (i + 1) % 4 + 4), (i, i + 4))
]


def hit_edges(state: WorldState, tracks: Collection[int]) -> np.ndarray:
    """Segments [box, edge, 2, 3] in the ego frame, of those `tracks` that are there now."""
    rows = np.isin(state.boxes.tracks, list(tracks))
    points = np.zeros((rows.sum(), 8, 3))
    points[..., :2] = np.tile(state.to_ego(corners(state.boxes.rectangles[rows])), (1, 2, 1))
    points[:, 4:, 2] = state.boxes.heights[rows, None]
    return points[:, _EDGES]


def describe(collision: Collision) -> str:
    fault = "the ego's fault" if collision.at_fault else "not the ego's fault"
    return f"{collision.kind.name.lower()} at {collision.time:.1f} s, {fault}"
