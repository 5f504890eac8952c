"""Argoverse 2's objects, in both of its vocabularies."""

import numpy as np
import pandas as pd

from drivepolicy.world.boxes import BoxLog, Kind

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


def box_log(
    times: np.ndarray, rows: pd.DataFrame, world_from_box: np.ndarray, sizes: np.ndarray
) -> BoxLog:
    """`rows` have `step`, in order, and `track`, `category` and `points`."""
    track, ids = pd.factorize(rows["track"])
    categories = tuple(rows["category"].iloc[np.unique(track, return_index=True)[1]])
    return BoxLog(
        times=times,
        track_ids=tuple(map(str, ids)),
        track_categories=categories,
        track_kinds=np.array([_KIND_OF.get(name.lower(), Kind.OBJECT) for name in categories], int),
        step=rows["step"].to_numpy(int),
        track=track,
        world_from_box=world_from_box,
        sizes=sizes,
        lidar_points=rows["points"].to_numpy(int),
        radar_points=np.full(len(rows), -1),
        braking=np.zeros(len(rows), bool),
    )
