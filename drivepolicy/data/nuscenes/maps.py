"""The nuScenes map expansion."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from drivepolicy.data.nuscenes.arclines import centre_points
from drivepolicy.data.nuscenes.expansion import Expansion
from drivepolicy.data.nuscenes.markings import dividers, stop_lines
from drivepolicy.data.outlines import centre_and_width, repaired, union
from drivepolicy.world.roadmap import Lane, RoadMap


def load_city(root: Path, location: str) -> RoadMap | str:
    """The whole map of a location, or the reason why there is none."""
    path = root / "maps" / "expansion" / f"{location}.json"
    if not path.is_file():
        return f"no maps/expansion/{path.name} (the map expansion unzips into maps/)"
    try:
        layers = json.loads(path.read_bytes())
        if (version := layers.get("version", "1.0")) < "1.3":
            return f"maps/expansion/{path.name} has version {version}, and 1.3 is needed"
        return _city(Expansion(layers), location)
    except (ValueError, KeyError) as error:
        return f"maps/expansion/{path.name} is damaged ({error})"


def _city(source: Expansion, location: str) -> RoadMap:
    def polygons(layer: str) -> list[shapely.Polygon]:
        return [source.polygon(record["polygon_token"]) for record in source.layers[layer]]

    # In two of Singapore's maps, the polygon that holds most of the roads has the token null.
    areas = dict.fromkeys(
        key for area in source.layers["drivable_area"] for key in area["polygon_tokens"]
    )
    city = RoadMap(
        _lanes(source),
        tuple(dividers(source, location)),
        drivable=union(map(source.polygon, areas)),
        walkways=union(polygons("walkway")),
        crossings=shapely.GeometryCollection(repaired(polygons("ped_crossing"))),
        lights=np.empty((0, 3)),  # nuScenes does not record what its lights showed
    )
    return replace(city, markings=(*city.markings, *stop_lines(source, city)))


def _lanes(source: Expansion) -> tuple[Lane, ...]:
    found = {}
    for layer, in_junction in (("lane", False), ("lane_connector", True)):
        for record in source.layers[layer]:
            points = centre_points(source.layers["arcline_path_3"].get(record["token"], []))
            area = source.polygon(record["polygon_token"]).area
            if lane := centre_and_width(points, area):
                found[record["token"]] = (*lane, in_junction)
    index = {token: i for i, token in enumerate(found)}

    def successors(token: str) -> tuple[int, ...]:
        outgoing = source.layers["connectivity"].get(token, {}).get("outgoing", [])
        return tuple(index[next_] for next_ in outgoing if next_ in index)

    return tuple(
        Lane(centre, width, successors(token), float("nan"), in_junction)
        for token, (centre, width, in_junction) in found.items()
    )
