"""One file of the map expansion: its layers, and the shapes that their records point to."""

from collections.abc import Iterable
from typing import Any

import shapely


class Expansion:
    def __init__(self, layers: dict[str, Any]) -> None:
        self.layers = layers
        self._nodes = {node["token"]: (node["x"], node["y"]) for node in layers["node"]}
        self._lines = {line["token"]: line["node_tokens"] for line in layers["line"]}
        self._polygons = {polygon["token"]: polygon for polygon in layers["polygon"]}

    def points(self, node_tokens: Iterable[str]) -> list[tuple[float, float]]:
        return [self._nodes[token] for token in node_tokens]

    def nodes_of_line(self, token: str) -> list[str]:
        return self._lines[token]

    def polygon(self, token: str | None) -> shapely.Polygon:
        record = self._polygons[token]
        holes = [self.points(hole["node_tokens"]) for hole in record["holes"]]
        # Some holes have no nodes.
        return shapely.Polygon(self.points(record["exterior_node_tokens"]), [x for x in holes if x])
