"""Drawing on RGB pictures [height, width, 3]."""

from collections.abc import Sequence

import cv2
import numpy as np

from drivepolicy.geometry.cameras import Rig, Size

Colour = tuple[int, int, int]

PLAN: Colour = (0, 225, 255)
PROPOSED: Colour = (255, 235, 130)
LOGGED: Colour = (90, 255, 120)
ROUTE: Colour = (150, 150, 255)
BOX: Colour = (255, 170, 40)
HIT: Colour = (255, 50, 50)
MAP: Colour = (255, 90, 220)
WHITE: Colour = (255, 255, 255)
BACKGROUND: Colour = (24, 26, 30)

_FRACTION_BITS = 4
_NEAR = 0.2  # m


def draw_lines(picture: np.ndarray, lines: np.ndarray, colour: Colour, thickness: int = 1) -> None:
    """`lines` is [line, point, 2] in pixels."""
    cv2.polylines(
        picture, list(_fixed(lines)), False, colour, thickness, cv2.LINE_AA, _FRACTION_BITS
    )


def fill_shape(picture: np.ndarray, outline: np.ndarray, colour: Sequence[float]) -> None:
    rgb = [float(value) for value in colour]
    cv2.fillConvexPoly(picture, _fixed(outline), rgb, cv2.LINE_AA, _FRACTION_BITS)


def draw_dots(picture: np.ndarray, points: np.ndarray, colour: Colour, radius: int) -> None:
    for x, y in _fixed(points).tolist():
        size = radius << _FRACTION_BITS
        cv2.circle(picture, (x, y), size, colour, -1, cv2.LINE_AA, _FRACTION_BITS)


def draw_segments_3d(
    picture: np.ndarray,
    segments: np.ndarray,
    projection: np.ndarray,
    colour: Colour,
    thickness: int = 1,
) -> None:
    draw_lines(picture, project_segments(segments, projection), colour, thickness)


def project_segments(segments: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Segments [segment, 2, 3] through a projection [3, 4], cut where they pass the camera."""
    ends = segments @ projection[:, :3].T + projection[:, 3]
    ends = ends[(ends[..., 2] > _NEAR).any(axis=1)]
    others, behind = ends[:, ::-1], ends[..., 2] < _NEAR
    share = (_NEAR - ends[behind, 2]) / (others[behind, 2] - ends[behind, 2])
    ends[behind] += share[:, None] * (others[behind] - ends[behind])
    return ends[..., :2] / ends[..., 2:]


def segments_of(points: np.ndarray, heights: np.ndarray | float = 0.0) -> np.ndarray:
    """A line [point, 2] on the ground, as segments [segment, 2, 3]."""
    spatial = np.column_stack([points[:, :2], np.broadcast_to(heights, len(points))])
    return np.stack([spatial[:-1], spatial[1:]], axis=1)


def label(picture: np.ndarray, text: str, row: int = 0, colour: Colour = WHITE) -> None:
    font, scale, top = cv2.FONT_HERSHEY_SIMPLEX, 0.42, 18 * row
    width = cv2.getTextSize(text, font, scale, 1)[0][0]
    picture[top : top + 18, : width + 10] //= 3
    cv2.putText(picture, text, (5, top + 13), font, scale, colour, 1, cv2.LINE_AA)


def fitted_to_show(rig: Rig, size: Size) -> Rig:
    """Each camera at `size`, but a single one whole, and twice as wide."""
    if len(rig.names) > 1:
        return rig.fitted(size)
    height, width = rig.sizes[0] * min(2 * size[1] / rig.sizes[0, 1], 3 * size[0] / rig.sizes[0, 0])
    return rig.fitted((2 * round(height / 2), 2 * round(width / 2)))


def pictures_of(images: np.ndarray) -> list[np.ndarray]:
    return [cv2.merge(list(image)) for image in images]  # far quicker than a transposed copy


def tile(pictures: Sequence[np.ndarray], columns: int) -> np.ndarray:
    spare = [np.full_like(pictures[0], BACKGROUND)] * (-len(pictures) % columns)
    cells = [*pictures, *spare]
    return np.vstack([np.hstack(cells[i : i + columns]) for i in range(0, len(cells), columns)])


def _fixed(points: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(points, -1e5, 1e5) * (1 << _FRACTION_BITS)).astype(np.int32, order="C")
