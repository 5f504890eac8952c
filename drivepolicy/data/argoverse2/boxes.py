"""Argoverse 2's objects, in both of its vocabularies."""

import zlib
from collections.abc import Sequence

import numpy as np

from drivepolicy.world.boxes import Kind

_KINDS = {
    Kind.CAR: "regular_vehicle vehicle",
    Kind.LORRY: "large_vehicle bus box_truck truck truck_cab vehicular_trailer school_bus "
    "articulated_bus railed_vehicle",
    Kind.CYCLIST: "bicycle bicyclist motorcycle motorcyclist cyclist riderless_bicycle "
    "wheeled_device wheeled_rider",
    Kind.PEDESTRIAN: "pedestrian official_signaler stroller wheelchair dog animal",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}

# Forecasting tracks have no size. Types that are not listed have no typical one, and are left out.
TYPICAL_SIZES = {  # m: length, width, height
    "vehicle": (4.5, 1.9, 1.6),
    "bus": (12.0, 2.6, 3.2),
    "motorcyclist": (2.1, 0.8, 1.5),
    "cyclist": (1.8, 0.6, 1.7),
    "riderless_bicycle": (1.7, 0.5, 1.1),
    "pedestrian": (0.6, 0.6, 1.7),
    "construction": (0.4, 0.4, 0.9),
}


def kind_of(category: str) -> Kind:
    return _KIND_OF.get(category.lower(), Kind.OBJECT)


def typical_sizes(categories: Sequence[str], track_ids: Sequence[str]) -> np.ndarray:
    """[row, 3]. Lengths differ by millimetres between tracks, since paint follows from length."""
    sizes = np.array([TYPICAL_SIZES[name] for name in categories]).reshape(-1, 3)
    sizes[:, 0] += [zlib.crc32(track_id.encode()) % 8 / 1000 for track_id in track_ids]
    return sizes
