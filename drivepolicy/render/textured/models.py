"""All models, packed for the compiled loops."""

from enum import IntEnum, auto
from functools import cache
from typing import NamedTuple

import numpy as np

from drivepolicy.render.textured import road_users, roadside
from drivepolicy.render.textured.palette import Label
from drivepolicy.render.textured.shapes import Quad
from drivepolicy.render.textured.textures import Texture

_CUT_OUT = {Texture.PICKETS, Texture.RAILINGS, *(x for x in Texture if x >= Texture.DISC)}
_STRIDES = (0.0, 0.17, 0.3, 0.17, 0.0, -0.17, -0.3, -0.17)  # m, through one cycle of a walk


class Model(IntEnum):
    """Models of one kind lie side by side, so that a number can choose among them."""

    SALOON = 0
    HATCHBACK = auto()
    ESTATE = auto()
    VAN = auto()
    LORRY = auto()
    BUS = auto()
    CYCLIST = auto()
    CONE = auto()
    BARRIER = auto()
    BLOB = auto()
    HOUSE = auto()
    TERRACE = auto()
    SHOPS = auto()
    OFFICES = auto()
    WALL = auto()
    HEDGE = auto()
    PICKET_FENCE = auto()
    RAILINGS = auto()
    OAK = auto()
    POPLAR = auto()
    PINE = auto()
    BARE_TREE = auto()
    SIGNPOST = auto()
    STREET_LAMP = auto()
    KERB = auto()
    TRAFFIC_LIGHT = auto()
    GIVE_WAY_SIGN = auto()
    STOP_SIGN = auto()
    PEDESTRIAN = auto()  # and one more for each further stride


STRIDES = len(_STRIDES)
QUAD = np.dtype(
    [(name, "f8") for name in ("metres", "contrast")]
    + [(name, "i8") for name in ("material", "second", "texture", "when", "label")]
    + [(name, "?") for name in ("casts_shadow", "is_cut_out")],
    align=True,
)


class Meshes(NamedTuple):
    starts: np.ndarray  # [model + 1]: each one's first quad
    sizes: np.ndarray  # [model, 3]: length, width and height, as it is drawn
    corners: np.ndarray  # [quad, 4, 3]
    quads: np.ndarray  # [quad] of `QUAD`. Its `second` is -1 for a darker shade of the first


def _drawings() -> list[tuple[Label, list[Quad]]]:
    """In the order of `Model`."""
    cars = (0.6, (-0.95, 0.35)), (0.1, (-1.55, 0.35)), (0.05, (-1.9, 0.45))
    facades = (Texture.HOUSE, 0.3), (Texture.TERRACE, 0.2), (Texture.SHOPS, 0), (Texture.OFFICES, 0)
    trees = Texture.OAK, Texture.POPLAR, Texture.PINE, Texture.BARE_TREE
    return [
        *((Label.VEHICLE, road_users.car(*shape)) for shape in cars),
        *((Label.VEHICLE, draw()) for draw in (road_users.van, road_users.lorry, road_users.bus)),
        (Label.CYCLIST, road_users.cyclist()),
        (Label.OBSTACLE, road_users.cone()),
        (Label.OBSTACLE, road_users.barrier()),
        (Label.ROAD, road_users.blob()),
        *((Label.STRUCTURE, roadside.building(*kind)) for kind in facades),
        (Label.STRUCTURE, roadside.wall()),
        (Label.VEGETATION, roadside.hedge()),
        *((Label.STRUCTURE, roadside.fence(x)) for x in (Texture.PICKETS, Texture.RAILINGS)),
        *((Label.VEGETATION, roadside.tree(texture)) for texture in trees),
        (Label.STRUCTURE, roadside.signpost()),
        (Label.STRUCTURE, roadside.street_lamp()),
        (Label.PAVEMENT, roadside.kerb()),
        (Label.STRUCTURE, roadside.traffic_light()),
        (Label.STRUCTURE, roadside.road_sign(Texture.TRIANGLE, Label.GIVE_WAY_SIGN)),
        (Label.STRUCTURE, roadside.road_sign(Texture.OCTAGON, Label.STOP_SIGN)),
        *((Label.PEDESTRIAN, road_users.pedestrian(stride)) for stride in _STRIDES),
    ]


@cache
def meshes() -> Meshes:
    drawings = _drawings()
    rows = [_row(quad, label) for label, quads in drawings for quad in quads]
    corners = [np.array([quad.corners for quad in quads]) for _, quads in drawings]
    sizes = np.array([np.ptp(own.reshape(-1, 3), axis=0) for own in corners])
    sizes[Model.PEDESTRIAN :] = sizes[Model.PEDESTRIAN :].max(
        axis=0
    )  # or a step would squeeze them
    starts = np.cumsum([0, *map(len, corners)])
    return Meshes(starts, sizes, np.concatenate(corners), np.array(rows, QUAD))


def _row(quad: Quad, label: Label) -> tuple:
    second = -1 if quad.second is None else quad.second
    looks = quad.metres, quad.contrast, quad.material, second, quad.texture
    return *looks, quad.when, quad.label or label, quad.casts_shadow, quad.texture in _CUT_OUT
