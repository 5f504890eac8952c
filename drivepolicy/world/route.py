"""Where the car is meant to go, and the navigation command that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from drivepolicy.geometry.polyline import Polyline
from drivepolicy.world.navigation import coarse_turn
from drivepolicy.world.roadmap import TURN, RoadMap

_COMMAND_REACH = np.linspace(0.0, 30.0, 7)  # m


class Command(IntEnum):
    """What a navigation system says about the next junction."""

    LEFT = 0
    STRAIGHT = 1
    RIGHT = 2


class Passage(NamedTuple):
    """A route's way through one junction.

    Attributes:
        start: The station of the stop line.
        end: The station at which the junction ends.
        lane: The index of its lane in `RoadMap.lanes`.
        light: The index of its light in `WorldState.signals`, or -1 if it has none.
    """

    start: float
    end: float
    lane: int
    light: int


@dataclass(frozen=True, eq=False)
class Route:
    """The way to take. Its `path` is a `Polyline` in the world."""

    path: Polyline
    lanes: np.ndarray  # indices into `RoadMap.lanes`; empty where the path is the logged one
    lane_starts: np.ndarray  # the station at which each of those lanes begins
    commands: np.ndarray | None = None  # [change, 2]: from which station on a log gave which

    @property
    def is_logged(self) -> bool:
        """Whether the path is the logged drive itself, for lack of lanes that match it."""
        return len(self.lanes) == 0

    def index_at(self, station: float) -> int:
        return int(self.lane_starts[1:].searchsorted(station, "right"))

    def lane_at(self, station: float) -> int:
        return int(self.lanes[self.index_at(station)])

    def junctions(self, road_map: RoadMap) -> list[Passage]:
        """Returns a `Passage` for each junction on the route, in order."""
        if road_map not in self._junctions:
            self._junctions[road_map] = self._find_junctions(road_map)
        return list(self._junctions[road_map])

    @cached_property
    def _junctions(self) -> dict[RoadMap, list[Passage]]:
        return {}

    def _find_junctions(self, road_map: RoadMap) -> list[Passage]:
        ends = [*self.lane_starts[1:].tolist(), self.path.length]
        lanes = self.lanes.tolist()
        return [
            Passage(
                float(self.lane_starts[i]),
                ends[i],
                lane,
                road_map.lanes[lanes[i - 1]].light if i else -1,
            )
            for i, lane in enumerate(lanes)
            if road_map.lanes[lane].in_junction
        ]

    def command_at(self, station: float, road_map: RoadMap | None, scale: float = 1.0) -> Command:
        """It depends on distance, which unlike time hides the speed to come."""
        if self.commands is not None:
            row = self.commands[1:, 0].searchsorted(station + 1e-6)
            return Command(int(self.commands[row, 1]))
        if road_map is None or self.is_logged:
            turn = coarse_turn(self.path, station, scale)
        else:
            turn = self._turn_of_lanes(station, road_map)
        if abs(turn) < TURN:
            return Command.STRAIGHT
        return Command.LEFT if turn > 0 else Command.RIGHT

    def _turn_of_lanes(self, station: float, road_map: RoadMap) -> float:
        """The sharpest in the next 30 m. A wide junction turns too slowly, so counts as a whole."""
        horizon = station + _COMMAND_REACH[-1]
        near = [p.lane for p in self.junctions(road_map) if p.end > station and p.start < horizon]
        if near and road_map.lanes[near[0]].turns:
            return road_map.lanes[near[0]].turn
        headings = self.path.heading_at(station + _COMMAND_REACH)
        return float(max((headings - headings[0]).tolist(), key=abs))


def route_along(road_map: RoadMap, lanes: Sequence[int]) -> Route:
    """The route down the middle of lanes that follow one another."""
    centres = [road_map.lanes[lane].centre for lane in lanes]
    # Lanes of real maps meet only roughly, so each one's end gives way to the next one's start.
    points = np.vstack([centre.points[:-1] for centre in centres] + [centres[-1].points[-1:]])
    starts = np.cumsum([0.0] + [centre.length for centre in centres[:-1]])
    return Route(Polyline(points), np.array(lanes), starts)


def route_through(points: np.ndarray) -> Route:
    """A route that belongs to no lanes."""
    return Route(Polyline(points), np.empty(0, int), np.empty(0))
