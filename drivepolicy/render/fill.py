"""Paints flat polygons through any homography, with exact area coverage at every pixel.

Each edge adds the area that it sweeps to an accumulator, and a running sum along each row then
gives coverage. No texture is needed, and a thin, distant line fades instead of flickering.
"""

import numpy as np
from numba import njit

Triple = tuple[float, float, float]


@njit(cache=True, fastmath=True, error_model="numpy")
def accumulate(
    edges: np.ndarray,
    layers: np.ndarray,
    tiles: np.ndarray,
    spans: np.ndarray,
    image_from_ground: np.ndarray,
    area: np.ndarray,
) -> None:
    """Add closed outlines to `area` [height, width + 2, layer].

    Each of `tiles` (x, y, radius) bounds the rows `spans[tile]` of `edges` (x0, y0, x1, y1).
    `image_from_ground` gives pixel coordinates that are zero at the image's top left corner.
    """
    height, width = area.shape[0], area.shape[1] - 2
    h = image_from_ground
    descent = np.zeros(area.shape[2])
    left, top = (h[0, 0], h[0, 1], h[0, 2]), (h[1, 0], h[1, 1], h[1, 2])
    depth = (h[2, 0], h[2, 1], h[2, 2])
    right, bottom = _far_side(left, depth, width), _far_side(top, depth, height)
    for tile in range(len(tiles)):
        circle = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
        if _beyond(circle, left) or _beyond(circle, right):
            continue
        if _beyond(circle, top) or _beyond(circle, bottom):
            continue
        for i in range(spans[tile, 0], spans[tile, 1]):
            x0, y0, x1, y1 = edges[i, 0], edges[i, 1], edges[i, 2], edges[i, 3]
            u0, v0, w0 = _value(left, x0, y0), _value(top, x0, y0), _value(depth, x0, y0)
            u1, v1, w1 = _value(left, x1, y1), _value(top, x1, y1), _value(depth, x1, y1)
            # Cutting at the top and bottom rows also removes all that is behind the camera, and
            # the outline needs no closing there, as level edges sweep no area.
            start, end = _keep_positive(v0, v1, 0.0, 1.0)
            start, end = _keep_positive(height * w0 - v0, height * w1 - v1, start, end)
            if start >= end:
                continue
            du, dv, dw = u1 - u0, v1 - v0, w1 - w0
            near, far = 1 / max(w0 + start * dw, 1e-9), 1 / max(w0 + end * dw, 1e-9)
            v0, v1 = (v0 + start * dv) * near, (v0 + end * dv) * far
            _sweep(area, layers[i], (u0 + start * du) * near, v0, (u0 + end * du) * far, v1)
            descent[layers[i]] += v1 - v0
    # The two cuts meet where a rolled camera's x axis hits the ground. An outline around that point
    # is left open there, infinitely far to one side. If that is the left, it needs closing.
    x = h[1, 1] * h[2, 2] - h[1, 2] * h[2, 1]
    y = h[1, 2] * h[2, 0] - h[1, 0] * h[2, 2]
    w = h[1, 0] * h[2, 1] - h[1, 1] * h[2, 0]
    if (h[0, 0] * x + h[0, 1] * y + h[0, 2] * w) * w < 0:
        for layer in range(len(descent)):
            area[:, 0, layer] -= round(descent[layer] / height)


@njit(cache=True, fastmath=True)
def _value(line: Triple, x: float, y: float) -> float:
    return line[0] * x + line[1] * y + line[2]


@njit(cache=True, fastmath=True)
def _far_side(near: Triple, depth: Triple, size: int) -> Triple:
    """The line on the ground under the image's border that is `size` pixels from `near`."""
    return size * depth[0] - near[0], size * depth[1] - near[1], size * depth[2] - near[2]


@njit(cache=True, fastmath=True)
def _beyond(circle: Triple, line: Triple) -> bool:
    value = _value(line, circle[0], circle[1])
    return value < 0 and value**2 > circle[2] ** 2 * (line[0] ** 2 + line[1] ** 2)


@njit(cache=True, fastmath=True)
def _keep_positive(first: float, last: float, start: float, end: float) -> tuple[float, float]:
    """Narrow (start, end) to where the line from `first` at 0 to `last` at 1 is positive."""
    if first < 0 and last < 0:
        return 1.0, 0.0
    if first < 0:
        return max(start, first / (first - last)), end
    if last < 0:
        return start, min(end, first / (first - last))
    return start, end


@njit(cache=True, fastmath=True, inline="always")
def _sweep(area: np.ndarray, layer: int, x0: float, y0: float, x1: float, y1: float) -> None:
    height, width = area.shape[0], area.shape[1] - 2
    sign = 1.0
    if y0 > y1:
        x0, y0, x1, y1, sign = x1, y1, x0, y0, -1.0
    if y1 - y0 < 1e-9 or min(x0, x1) >= width:
        return
    slope = (x1 - x0) / (y1 - y0)
    for row in range(max(int(y0), 0), min(int(y1) + 1, height)):
        top, bottom = max(y0, row), min(y1, row + 1)
        a, b = x0 + (top - y0) * slope, x0 + (bottom - y0) * slope
        left, right = min(a, b), max(a, b) + 1e-6
        per_column = sign * (bottom - top) / (right - left)
        if left < 0:
            area[row, 0, layer] += per_column * (min(right, 0.0) - left)
            left = 0.0
        right = min(right, width)
        while left < right:
            column = int(left)
            stop = min(right, column + 1.0)
            swept, middle = per_column * (stop - left), (left + stop) / 2 - column
            area[row, column, layer] += swept * (1 - middle)
            area[row, column + 1, layer] += swept * middle
            left = stop


@njit(cache=True, fastmath=True)
def composite(area: np.ndarray, colours: np.ndarray, canvas: np.ndarray) -> None:
    """Lay five layers' `colours[1:]` over `colours[0]`, in the last rows of `canvas` [3, h, w]."""
    height, width = area.shape[0], canvas.shape[2]
    cover, top = np.empty((5, width), np.float32), canvas.shape[1] - height
    one = np.float32(1.0)
    for row in range(height):
        # Five running sums side by side keep the processor busy; one alone would wait on itself.
        a = b = c = d = e = np.float32(0.0)
        for x in range(width):
            a, b, c = a + area[row, x, 0], b + area[row, x, 1], c + area[row, x, 2]
            d, e = d + area[row, x, 3], e + area[row, x, 4]
            cover[0, x], cover[1, x], cover[2, x], cover[3, x], cover[4, x] = a, b, c, d, e
        for channel in range(3):
            line = canvas[channel, top + row]
            bare, first, second = colours[0, channel], colours[1, channel], colours[2, channel]
            third, fourth, fifth = colours[3, channel], colours[4, channel], colours[5, channel]
            for x in range(width):
                value = bare + min(abs(cover[0, x]), one) * (first - bare)
                value += min(abs(cover[1, x]), one) * (second - value)
                value += min(abs(cover[2, x]), one) * (third - value)
                value += min(abs(cover[3, x]), one) * (fourth - value)
                line[x] = value + min(abs(cover[4, x]), one) * (fifth - value)
