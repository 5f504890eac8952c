"""The quads that models are built from.

A model stands on the origin, with x forward, y to the left and z up. It is drawn in metres at a
usual size, and stretched to each thing's own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntFlag
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from drivepolicy.render.textured.palette import Label, Material
from drivepolicy.render.textured.textures import Texture

Span = tuple[float, float]

_LIFT = 0.012  # m by which a decal floats over its quad


class When(IntFlag):
    """Some quads are drawn only at times: a lamp while it is lit, and what only some looks have."""

    ALWAYS = 1
    DARK = 2
    BRAKING = 4
    GREEN = 8
    AMBER = 16
    RED = 32
    GUTTER = 64
    KERB_LINE = 128
    SECOND_KERB_LINE = 256


@dataclass(frozen=True, eq=False)
class Quad:
    corners: np.ndarray  # [4, 3]: counter-clockwise as seen from outside, from the bottom left
    material: Material
    texture: Texture = Texture.PLAIN
    second: Material | None = None  # by default, a darker shade of the first
    metres: float = 0.0  # that the texture covers, or 0 to stretch it over the quad
    contrast: float = 0.3
    when: When = When.ALWAYS
    label: Label | None = None  # by default, the model's
    casts_shadow: bool = True

    def decal(self, across: Span, up: Span, material: Material, **changes: object) -> "Quad":
        """A smaller quad on this one, between those shares of its width and height."""
        a, b, c, d = self.corners
        normal = np.cross(b - a, d - a)
        lift = _LIFT * (1 + ("when" in changes)) * normal / np.linalg.norm(normal)
        shares = [(across[i], up[k]) for i, k in ((0, 0), (1, 0), (1, 1), (0, 1))]
        corners = [(a + u * (b - a)) * (1 - v) + (d + u * (c - d)) * v + lift for u, v in shares]
        plain = Quad(np.array(corners), material, casts_shadow=False)
        return replace(plain, **changes)  # type: ignore[arg-type]

    def pair(self, across: Span, up: Span, material: Material, **changes: object) -> list["Quad"]:
        """A decal and its mirror image."""
        spans = across, (1 - across[1], 1 - across[0])
        return [self.decal(span, up, material, **changes) for span in spans]

    def both_sides(self) -> list["Quad"]:
        return [self, replace(self, corners=self.corners[[1, 0, 3, 2]])]


class Block(NamedTuple):
    front: Quad
    back: Quad
    left: Quad
    right: Quad
    top: Quad


def block(
    like: Quad, x: Span, y: Span, z: Span, top_x: Span | None = None, top_y: Span | None = None
) -> Block:
    """A box without a bottom, whose top may be smaller or shifted."""

    def ring(x: Span, y: Span, z: float) -> np.ndarray:
        return np.array([(x[1], y[0], z), (x[1], y[1], z), (x[0], y[1], z), (x[0], y[0], z)])

    low, high = ring(x, y, z[0]), ring(top_x or x, top_y or y, z[1])
    front, left, back, right = (
        replace(like, corners=np.array([low[i], low[(i + 1) % 4], high[(i + 1) % 4], high[i]]))
        for i in range(4)
    )
    return Block(front, back, left, right, replace(like, corners=high))


def hull(like: Quad, floor: float, profile: Sequence[tuple[float, float, float]]) -> list[Quad]:
    """A body through cross-sections of x, half width and height. Its two ends come first."""
    sections = [
        np.array([(x, -half, floor), (x, half, floor), (x, half, top), (x, -half, top)])
        for x, half, top in profile
    ]
    faces = [sections[-1], sections[0][[1, 0, 3, 2]]]
    for rear, fore in pairwise(sections):
        faces += [
            np.array([fore[1], rear[1], rear[2], fore[2]]),
            np.array([rear[0], fore[0], fore[3], rear[3]]),
            np.array([fore[3], fore[2], rear[2], rear[3]]),
        ]
    return [replace(like, corners=face) for face in faces]


def facing_forward(like: Quad, x: float, y: Span, z: Span) -> Quad:
    corners = [(x, y[0], z[0]), (x, y[1], z[0]), (x, y[1], z[1]), (x, y[0], z[1])]
    return replace(like, corners=np.array(corners))


def facing_right(like: Quad, x: Span, y: float, z: Span) -> Quad:
    corners = [(x[0], y, z[0]), (x[1], y, z[0]), (x[1], y, z[1]), (x[0], y, z[1])]
    return replace(like, corners=np.array(corners))


def surface(material: Material, texture: Texture = Texture.PLAIN, **changes: object) -> Quad:
    """A quad with no corners yet, for the functions above to take as `like`."""
    return replace(Quad(np.zeros((4, 3)), material, texture), **changes)  # type: ignore[arg-type]


def around(middle: float, size: float) -> Span:
    return middle - size / 2, middle + size / 2
