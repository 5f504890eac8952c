"""Models of what stands beside the road. All but poles are a metre each way, to be stretched."""

from dataclasses import replace

from drivepolicy.render.textured.palette import Label, Material
from drivepolicy.render.textured.shapes import (
    Quad,
    When,
    around,
    block,
    facing_forward,
    facing_right,
    surface,
)
from drivepolicy.render.textured.textures import Texture

_UNIT = (-0.5, 0.5)
_METAL = surface(Material.METAL)


def building(facade: Texture, roof: float) -> list[Quad]:
    """`roof` is the share of its height that a pitched roof takes."""
    front = surface(Material.MASONRY, facade, second=Material.GLASS, metres=12.0, contrast=0.4)
    walls = block(front, _UNIT, _UNIT, (0.0, 1 - roof))[:4]
    if not roof:
        return list(walls)
    tiles = surface(Material.ROOF, Texture.BRICKS, metres=6.0)
    slopes = block(tiles, _UNIT, (-0.53, 0.53), (1 - roof, 1.0), (-0.42, 0.42), (-0.01, 0.01))
    return [*walls, *slopes[:4]]


def wall() -> list[Quad]:
    return list(block(surface(Material.MASONRY, Texture.BRICKS, metres=3.0), _UNIT, _UNIT, (0, 1)))


def hedge() -> list[Quad]:
    leaves = surface(Material.FOLIAGE, Texture.LEAVES, metres=4.0, contrast=0.8)
    crest = block(leaves, _UNIT, _UNIT, (0.8, 1.0), (-0.48, 0.48), (-0.25, 0.25))
    return [*block(leaves, _UNIT, _UNIT, (0.0, 0.8))[:4], *crest]


def fence(texture: Texture) -> list[Quad]:
    return facing_right(
        surface(Material.FENCING, texture, metres=2.4), _UNIT, 0, (0, 1)
    ).both_sides()


def tree(texture: Texture) -> list[Quad]:
    """One picture, which is turned towards the camera."""
    leaves = surface(Material.FOLIAGE, texture, second=Material.BARK, contrast=0.75)
    return [facing_forward(leaves, 0.0, _UNIT, (0.0, 1.0))]


def kerb() -> list[Quad]:
    """The road is on its right, where there may be a gutter, and lines that forbid parking."""
    stone = surface(Material.KERBSTONE, Texture.SLABS, metres=8.0, casts_shadow=False)
    faces = block(stone, _UNIT, (0.0, 1.0), (0.0, 1.0))
    strips = [
        (When.GUTTER, Material.GUTTER, Label.ROAD, (-1.0, 0.0)),
        (When.KERB_LINE, Material.KERB_LINE, Label.MARKING, (-1.8, -1.35)),
        (When.SECOND_KERB_LINE, Material.KERB_LINE, Label.MARKING, (-2.7, -2.25)),
    ]
    flat = [
        block(replace(stone, when=when, material=material, label=label), _UNIT, y, (0, 0.02)).top
        for when, material, label, y in strips
    ]
    return [faces.right, faces.top, *flat]


def street_lamp() -> list[Quad]:
    """Its arm reaches over the road, to the right."""
    head = block(_METAL, (-0.12, 0.12), (-1.6, 0.0), (6.88, 7.0))
    lamp = surface(Material.HEADLAMP, when=When.DARK, casts_shadow=False)
    return [
        *_post(7.0, 0.16),
        *head[:4],
        *block(lamp, (-0.1, 0.1), (-1.55, -1.2), (6.78, 6.88))[:4],
    ]


def signpost() -> list[Quad]:
    """One that means nothing to the ego."""
    board = surface(Material.BOARD, Texture.CLOTH)
    return [*_post(2.9, 0.08), *block(board, (-0.06, 0.06), (-0.28, 0.28), (2.25, 2.9))[:2]]


def road_sign(shape: Texture, label: Label) -> list[Quad]:
    """It is 0.75 m across, and faces backwards, at the traffic that it governs."""
    plate = surface(Material.SIGN_RED, shape, second=Material.WHITE, label=label)
    back, front = facing_forward(plate, -0.05, around(0.0, 0.75), (2.1, 2.85)).both_sides()
    blank = replace(back, material=Material.METAL, second=Material.METAL, label=None)
    return [*_post(2.8, 0.08), front, blank]


def traffic_light() -> list[Quad]:
    """With lenses of 0.3 m. It faces backwards too. A lit lamp labels the whole head."""
    head = block(surface(Material.RUBBER), (-0.3, -0.06), (-0.22, 0.22), (2.4, 3.55))
    quads = [*_post(3.0, 0.12), *head]
    for row, (when, lamp, label) in enumerate(
        [
            (When.GREEN, Material.GREEN_LAMP, Label.GREEN_LIGHT),
            (When.AMBER, Material.AMBER_LAMP, Label.AMBER_LIGHT),
            (When.RED, Material.RED_LAMP, Label.RED_LIGHT),
        ]
    ):
        face = head.back.decal((0.0, 1.0), (0.0, 1.0), Material.RUBBER, when=when, label=label)
        place = around(0.5, 0.68), around((row + 0.5) / 3, 0.26)
        quads += [face, face.decal(*place, lamp, texture=Texture.DISC, when=when, label=label)]
    return quads


def _post(height: float, width: float) -> list[Quad]:
    return list(block(_METAL, around(0.0, width), around(0.0, width), (0.0, height))[:4])
