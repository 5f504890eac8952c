"""The colours that things come in, and the class that each pixel is labelled with."""

from enum import IntEnum, auto

import numpy as np

CHOICES = 32  # of colour, for each material


class Label(IntEnum):
    """What a pixel of a textured image shows."""

    SKY = 0
    GROUND = auto()  # grass, gravel and the like
    PAVEMENT = auto()
    ROAD = auto()
    MARKING = auto()
    VEHICLE = auto()
    CYCLIST = auto()
    PEDESTRIAN = auto()
    OBSTACLE = auto()
    STRUCTURE = auto()
    VEGETATION = auto()
    GREEN_LIGHT = auto()
    AMBER_LIGHT = auto()
    RED_LIGHT = auto()
    GIVE_WAY_SIGN = auto()
    STOP_SIGN = auto()
    BONNET = auto()


class Material(IntEnum):
    """Each thing takes one colour for each material, and keeps it."""

    BODYWORK = 0
    CARGO = auto()
    GLASS = auto()
    RUBBER = auto()
    METAL = auto()
    PLATE = auto()
    REFLECTOR = auto()
    WHITE = auto()
    WARNING = auto()
    SIGN_RED = auto()
    BOARD = auto()
    SHIRT = auto()
    TROUSERS = auto()
    SKIN = auto()
    HAIR = auto()
    MASONRY = auto()
    ROOF = auto()
    FENCING = auto()
    FOLIAGE = auto()
    BARK = auto()
    KERBSTONE = auto()
    GUTTER = auto()
    KERB_LINE = auto()
    HEADLAMP = auto()  # from here on, they shine by themselves
    TAIL_LAMP = auto()
    RED_LAMP = auto()
    AMBER_LAMP = auto()
    GREEN_LAMP = auto()


_COLOURS = {  # a colour that is listed twice is twice as common
    Material.BODYWORK: "e8e8ea e0e0dc b4b8be 9a9ea4 60646a 26282c 1c1c20 1e3060 3060a8 a01c1c "
    "701c24 2c5040 c0b090 d8b020",
    Material.CARGO: "e8e8e4 e0e0e0 d0d0c8 3060a0 b03020 d8b030 407050 808488",
    Material.GLASS: "1c242c 28343c 141820 3c4854",
    Material.RUBBER: "18181a 222224",
    Material.METAL: "909498 b0b4b8 606468 34383c",
    Material.PLATE: "e8e8e0 e8e8e0 e0c030",
    Material.REFLECTOR: "601010 781414",
    Material.WHITE: "ececec",
    Material.WARNING: "f06818 e85010 d82818",
    Material.SIGN_RED: "c81820",
    Material.BOARD: "2050a8 e8e8e8 207048 909498 e0c030",
    Material.SHIRT: "202024 303038 283c64 e0e0dc a02828 607080 486040 c8a878 d8d030 704878 5890c0",
    Material.TROUSERS: "1c1c20 283450 3c5070 48443c 807460 2c2c30",
    Material.SKIN: "e8c0a0 d0a078 a87048 68442c",
    Material.HAIR: "201814 483020 a08050 909090",
    Material.MASONRY: "9c5c48 844c3c b08860 c8b490 d8d0bc e4e0d8 a8a8a4 808080 c4a484 685850",
    Material.ROOF: "484850 784434 5c5048 383838",
    Material.FENCING: "282828 705438 d8d8d0 808488 2c4434",
    Material.FOLIAGE: "446830 38562c 587838 2c4428 687c34",
    Material.BARK: "44382c 584c40 302820",
    Material.KERBSTONE: "b0aea8",
    Material.GUTTER: "808080",
    Material.KERB_LINE: "e0bc40",
    Material.HEADLAMP: "fff8e0 f0f4ff",
    Material.TAIL_LAMP: "a81410",
    Material.RED_LAMP: "ff2418",
    Material.AMBER_LAMP: "ffb000",
    Material.GREEN_LAMP: "20f098",
}


def rgb(codes: str) -> np.ndarray:
    """[colour, 3] from hexadecimal codes."""
    return np.frombuffer(bytes.fromhex(codes), np.uint8).reshape(-1, 3).astype(np.float64)


_TABLES = [rgb(_COLOURS[material]) for material in Material]
_COUNTS = np.array([len(table) for table in _TABLES])[:, None]
_FIRSTS, _ALL = np.cumsum(_COUNTS, axis=0) - _COUNTS, np.vstack(_TABLES)


def random_palette(rng: np.random.Generator) -> np.ndarray:
    """[material, choice, 3]."""
    shape = len(Material), CHOICES
    colours = _ALL[_FIRSTS + rng.integers(_COUNTS, size=shape)]
    gains = rng.uniform(0.85, 1.1, (*shape, 1)) * rng.uniform(0.96, 1.04, (*shape, 3))
    gains[Material.HEADLAMP :] = 1.0
    return np.asarray(colours * gains)
