"""A route as a navigation system knows it: too coarse for a swerve or a lane change to show."""

import numpy as np

from drivepolicy.geometry.polyline import Polyline
from drivepolicy.geometry.poses import direction, wrap_angle
from drivepolicy.world.roadmap import TURN

EXTENSION = 50.0  # m that a route goes on beyond the drive
_CHORD, _SHORTEST_CHORD = 25.0, 10.0  # m either side of a corner; near the log's ends, at least
# m ahead at which to look for a corner. A junction is then announced from about 40 m before its
# middle to 10 m after, as it is on a map.
_AHEAD = np.linspace(5.0, 25.0, 5)
CONTEXT = _AHEAD[-1] + _CHORD  # m of the log that a command can depend on
ROUTE_POINTS, _LEG = 5, 10.0  # and the metres between them


def coarse_turn(path: Polyline, station: float, scale: float) -> float:
    """Radians to the left at the next corner, or zero. The distances above shrink by `scale`."""
    end = path.length - EXTENSION
    corners = station + scale * _AHEAD
    stations = (corners + scale * _CHORD * np.array([[-1.0], [0.0], [1.0]])).clip(0.0, end)
    x, y = np.diff(path.point_at(stations), axis=0).transpose(2, 0, 1)
    turns = wrap_angle(np.diff(np.arctan2(y, x), axis=0)[0])
    known = (np.diff(stations, axis=0) >= scale * _SHORTEST_CHORD).all(axis=0)
    return float(next(iter(turns[known & (np.abs(turns) >= TURN)]), 0.0))


def route_ahead(path: Polyline, station: float, yaw: float, scale: float) -> np.ndarray:
    """[point, 2] in the ego frame, at full size. A leg runs straight ahead unless it is a turn."""
    middles = station + scale * _LEG * (np.arange(ROUTE_POINTS) + 0.5)
    stations = middles + scale * _CHORD / 2 * np.array([[-1.0], [1.0]])
    x, y = np.diff(path.point_at(stations), axis=0)[0].T
    bearings = wrap_angle(np.arctan2(y, x) - yaw)
    return np.cumsum(_LEG * direction(bearings * (np.abs(bearings) >= TURN)), axis=0)
