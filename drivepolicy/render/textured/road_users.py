"""Models of vehicles, people and obstacles."""

from collections.abc import Sequence
from dataclasses import replace

from drivepolicy.render.textured.palette import Material
from drivepolicy.render.textured.shapes import (
    Block,
    Quad,
    Span,
    When,
    around,
    block,
    facing_right,
    hull,
    surface,
)
from drivepolicy.render.textured.textures import Texture

_PAINTED = surface(Material.BODYWORK, Texture.SHEEN, contrast=0.22)
_RUBBER = surface(Material.RUBBER, casts_shadow=False)
_SHIRT, _TROUSERS = (surface(x, Texture.CLOTH) for x in (Material.SHIRT, Material.TROUSERS))


def car(boot: float, roof: Span) -> list[Quad]:
    """The cabin begins `boot` metres from the back, and its roof spans `roof` along x."""
    profile = [(-2.2, 0.78, 0.92), (-1.95, 0.9, 1.0), (1.05, 0.9, 0.97), (1.9, 0.88, 0.84)]
    front, back, *body = hull(_PAINTED, 0.22, [*profile, (2.2, 0.72, 0.68)])
    cabin = block(_PAINTED, (boot - 2.2, 1.15), (-0.84, 0.84), (0.95, 1.5), roof, (-0.62, 0.62))
    return [
        *(front, back, *body, *cabin),
        *(_window(face, (0.05, 0.95)) for face in (cabin.front, cabin.back)),
        *_side_windows(cabin, [(0.06, 0.49), (0.52, 0.94)]),
        *_nose(front, (0.62, 0.95)),
        *_tail(back, (0.66, 0.92)),
        *_wheels([-1.35, 1.35], 0.905, 0.66),
    ]


def van() -> list[Quad]:
    front, back, *body = hull(
        _PAINTED, 0.28, [(-2.8, 1.0, 1.25), (2.0, 1.0, 1.25), (2.8, 0.88, 0.95)]
    )
    upper = block(_PAINTED, (-2.8, 2.05), (-1.0, 1.0), (1.25, 2.4), (-2.75, 1.2), (-0.88, 0.88))
    return [
        *(front, back, *body, *upper),
        _window(upper.front, (0.05, 0.95), (0.05, 0.72)),
        *upper.back.pair((0.08, 0.48), (0.2, 0.7), Material.GLASS, texture=Texture.SHEEN),
        *_side_windows(upper, [(0.03, 0.24)], (0.08, 0.68)),
        *_nose(front, (0.6, 0.95)),
        *_tail(back, (0.5, 0.98)),
        *_wheels([-1.7, 1.85], 1.005, 0.74),
    ]


def lorry() -> list[Quad]:
    cab = block(_PAINTED, (1.8, 3.5), (-1.05, 1.05), (0.4, 2.5), (1.8, 3.25), (-1.0, 1.0))
    cargo = surface(Material.CARGO, Texture.CONCRETE, contrast=0.12)
    box = block(cargo, (-3.5, 1.7), (-1.15, 1.15), (1.0, 3.2))
    chassis = block(_RUBBER, (-3.45, 1.8), (-1.05, 1.05), (0.45, 1.0))
    return [
        *(*cab, *box, *chassis),
        _window(cab.front, (0.05, 0.95), (0.55, 0.92)),
        *_side_windows(cab, [(0.1, 0.65)], (0.55, 0.9)),
        *_nose(cab.front, (0.16, 0.27)),
        *_tail(chassis.back, (0.4, 0.85)),
        *_wheels([-2.0, 2.5], 1.1, 0.92),
    ]


def bus() -> list[Quad]:
    body = block(_PAINTED, (-4.5, 4.5), (-1.22, 1.22), (0.3, 3.0), (-4.42, 4.3), (-1.17, 1.17))
    panes = [(0.02 + 0.16 * i, 0.165 + 0.16 * i) for i in range(6)]
    return [
        *body,
        _window(body.front, (0.04, 0.96), (0.33, 0.85)),
        _window(body.back, (0.1, 0.9), (0.58, 0.86)),
        *_side_windows(body, panes, (0.42, 0.85)),
        *_nose(body.front, (0.13, 0.22)),
        *_tail(body.back, (0.2, 0.34)),
        *_wheels([-2.5, 2.8], 1.23, 0.95),
    ]


def blob() -> list[Quad]:
    """The shade under a vehicle, a metre each way. It is only ever drawn as a shadow."""
    return [block(surface(Material.RUBBER, Texture.BLOB), (-0.5, 0.5), (-0.5, 0.5), (0, 0)).top]


def _window(face: Quad, across: Span, up: Span = (0.08, 0.92)) -> Quad:
    return face.decal(across, up, Material.GLASS, texture=Texture.SHEEN, contrast=0.9)


def _side_windows(cabin: Block, spans: Sequence[Span], up: Span = (0.1, 0.9)) -> list[Quad]:
    """`spans` count from the front."""
    left = [_window(cabin.left, span, up) for span in spans]
    return left + [_window(cabin.right, (1 - end, 1 - start), up) for start, end in spans]


def _nose(face: Quad, lamps: Span) -> list[Quad]:
    """`lamps` is their height on the face, as in `_tail`."""
    return [
        face.decal((0.28, 0.72), lamps, Material.RUBBER),
        face.decal((0.05, 0.95), (0.0, 0.25 * lamps[0]), Material.RUBBER),
        face.decal((0.36, 0.64), (0.35 * lamps[0], 0.75 * lamps[0]), Material.PLATE),
        *face.pair((0.01, 0.24), lamps, Material.WHITE, texture=Texture.SHEEN),
        *face.pair((0.03, 0.22), lamps, Material.HEADLAMP, when=When.DARK),
    ]


def _tail(face: Quad, lamps: Span) -> list[Quad]:
    return [
        face.decal((0.0, 1.0), (0.0, 0.3 * lamps[0]), Material.RUBBER),
        face.decal((0.34, 0.66), (0.65 * lamps[0], 0.95 * lamps[0]), Material.PLATE),
        *face.pair((0.0, 0.2), lamps, Material.REFLECTOR),
        *face.pair((0.0, 0.07), lamps, Material.TAIL_LAMP, when=When.DARK),
        *face.pair((0.07, 0.2), lamps, Material.RED_LAMP, when=When.BRAKING),
    ]


def _wheels(axles: Sequence[float], half_width: float, diameter: float) -> list[Quad]:
    hub = replace(_RUBBER, texture=Texture.WHEEL, second=Material.METAL)
    quads: list[Quad] = []
    for axle in axles:
        for side in (-1, 1):
            tread = around(side * (half_width - 0.14), 0.24)
            along = around(axle, 0.45 * diameter), around(axle, diameter)
            quads += block(_RUBBER, along[0], tread, (0.0, diameter / 2), along[1])[:2]
            disc = facing_right(hub, along[1], side * (half_width + 0.01), (0.0, diameter))
            quads += disc.both_sides()
    return quads


def pedestrian(stride: float) -> list[Quad]:
    """The left foot is `stride` metres ahead of the hips."""
    quads = [*_trunk(0.0, 0.86, 0.02)]
    for side, foot in ((1, stride), (-1, -stride)):
        quads += _limb(_TROUSERS, (foot, 0.06), (0.0, 0.9), side * 0.1, 0.12, 0.19)
        quads += _limb(_RUBBER, (foot + 0.04, 0.0), (foot, 0.09), side * 0.1, 0.17, 0.12)
        quads += _limb(_SHIRT, (-0.7 * foot, 0.88), (0.0, 1.43), side * 0.25, 0.08, 0.11)
        hand = surface(Material.SKIN, casts_shadow=False)
        quads += _limb(hand, (-0.8 * foot, 0.77), (-0.7 * foot, 0.88), side * 0.25, 0.06, 0.07)
    return quads


def cyclist() -> list[Quad]:
    quads, frame = [*_trunk(-0.25, 0.92, 0.25)], surface(Material.BODYWORK)
    ring = surface(Material.RUBBER, Texture.SPOKES)
    for axle in (-0.53, 0.53):
        quads += facing_right(ring, around(axle, 0.7), 0.0, (0.0, 0.7)).both_sides()
        quads += block(_RUBBER, around(axle, 0.02), (-0.03, 0.03), (0.0, 0.7))[:2]  # from its ends
    tubes = ((-0.53, 0.35), (-0.2, 0.9)), ((-0.1, 0.3), (0.4, 0.85)), ((0.53, 0.35), (0.38, 1.05))
    for low, high in tubes:
        quads += _limb(frame, low, high, 0.0, 0.05, 0.05)
    for side, knee in ((1, (0.15, 0.72)), (-1, (0.0, 0.58))):
        quads += _limb(_TROUSERS, knee, (-0.25, 0.98), side * 0.13, 0.15, 0.2)
        quads += _limb(_TROUSERS, (knee[0] - 0.12, knee[1] - 0.45), knee, side * 0.13, 0.1, 0.14)
        quads += _limb(_SHIRT, (0.38, 1.03), (0.0, 1.46), side * 0.24, 0.08, 0.11)
    lamp = surface(Material.TAIL_LAMP, when=When.DARK)
    return [*quads, block(lamp, (-0.6, -0.55), (-0.05, 0.05), (0.72, 0.8)).back]


def _trunk(x: float, hips: float, lean: float) -> list[Quad]:
    """With neck and head, of which the top is 0.86 m above the hips."""
    neck, skin, hair = x + lean, surface(Material.SKIN), surface(Material.HAIR)
    chest, cheeks, brow = hips + 0.58, hips + 0.67, hips + 0.77
    sides, skull = ((-0.17, 0.17), (-0.22, 0.22)), (around(neck + 0.02, 0.19), (-0.08, 0.08))
    face = block(skin, around(neck + 0.02, 0.11), (-0.05, 0.05), (chest, cheeks), *skull)
    head = block(skin, *skull, (cheeks, brow))
    crown = (brow, hips + 0.86), around(neck, 0.11), (-0.05, 0.05)
    return [
        *block(_SHIRT, around(x, 0.24), sides[0], (hips, chest), around(neck, 0.22), sides[1]),
        *face[:4],
        *(head.front, head.left, head.right, replace(head.back, material=Material.HAIR)),
        *block(hair, around(neck + 0.01, 0.22), (-0.09, 0.09), *crown),
    ]


def _limb(like: Quad, low: Span, high: Span, y: float, thin: float, thick: float) -> Sequence[Quad]:
    """From x and z `low`, where it is `thin` metres across, to `high`."""
    tops = around(high[0], thick), around(y, thick)
    return block(like, around(low[0], thin), around(y, thin), (low[1], high[1]), *tops)[:4]


def cone() -> list[Quad]:
    orange = surface(Material.WARNING)
    body = block(orange, (-0.14, 0.14), (-0.14, 0.14), (0.04, 0.75), (-0.02, 0.02), (-0.02, 0.02))
    bands = [face.decal((0.0, 1.0), (0.42, 0.68), Material.WHITE) for face in body[:4]]
    return [*block(orange, (-0.2, 0.2), (-0.2, 0.2), (0.0, 0.04)), *body, *bands]


def barrier() -> list[Quad]:
    striped = surface(Material.WARNING, Texture.STRIPES, second=Material.WHITE, metres=2.4)
    concrete = surface(Material.KERBSTONE, Texture.GRAVEL, metres=2.0)
    base = block(concrete, (-0.5, 0.5), (-0.5, 0.5), (0.0, 0.4), (-0.46, 0.46), (-0.46, 0.46))
    return [*base, *block(striped, (-0.46, 0.46), (-0.46, 0.46), (0.4, 1.0))]
