"""An encoder's BEV masks, beside those that it should give."""

import cv2
import numpy as np

from drivepolicy.data.dataset import Sample
from drivepolicy.geometry.grid import Grid
from drivepolicy.render.masks import render_masks
from drivepolicy.viz import drawing

_COLOURS = {0: (130, 134, 142), 2: drawing.MAP, 1: drawing.BOX}  # by mask, from the bottom up


def paint_masks(masks: np.ndarray) -> np.ndarray:
    """Masks [mask, row, column] as a picture with a pixel for each cell. The car points up."""
    cells = np.full((*masks.shape[1:], 3), drawing.BACKGROUND, float)
    for i, colour in _COLOURS.items():
        if i < len(masks):
            cells += np.nan_to_num(masks[i, ::-1, ::-1, None]) * (colour - cells)
    return cells.astype(np.uint8)


def with_masks(picture: np.ndarray, sample: Sample, grid: Grid, chances: np.ndarray) -> np.ndarray:
    """`picture` with a column added, in which the car points up."""
    state, has_boxes = sample.scene.state(sample.keyframe), sample.scene.boxes is not None
    height = len(picture) // 2
    size = round(height * grid.shape[1] / grid.shape[0]), height
    column = np.zeros((len(picture), size[0], 3), np.uint8)
    panels = {"true masks": render_masks(state, grid, has_boxes), "predicted": chances}
    for top, (name, masks) in zip((0, len(picture) - height), panels.items(), strict=True):
        panel = cv2.resize(paint_masks(masks[:2]), size, interpolation=cv2.INTER_NEAREST)
        drawing.label(panel, name)
        column[top : top + height] = panel
    return np.hstack([picture, column])
