"""Reads poses.csv, poses.gpx and poses.tum."""

from datetime import UTC
from pathlib import Path
from typing import NamedTuple

import gpxpy
import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.limits import TABLE_BYTES, read_at_most
from drivepolicy.data.drafts import Gaps
from drivepolicy.data.folder.table import read_table
from drivepolicy.data.logs.track import (
    Track,
    from_geodetic,
    in_order,
    level_track,
    track_of_rows,
)
from drivepolicy.world.route import Command

_TUM = ["time", "x", "y", "z", "qx", "qy", "qz", "qw"]


class Recording(NamedTuple):
    track: Track
    commands: np.ndarray | None = None  # as in `Log`


def read_csv(path: Path, gaps: Gaps) -> Recording:
    if not (table := read_table(path, _pose_columns, gaps)):
        raise InputError(
            f"{path} has no header with the columns time, x and y, or time, latitude and "
            "longitude; name them so, and save it as UTF-8"
        )
    table, commands = _one_for_each_time(path, table), None
    if "command" in table:
        if (odd := ~np.isin(table["command"], list(Command))).any():
            raise InputError(f"{path}, line {table['line'][odd][0]}: give left, straight or right")
        commands = np.column_stack([table["time"], table["command"]])
    if "x" in table:
        return Recording(
            level_track(table["time"], table["x"], table["y"], table.get("yaw")), commands
        )
    fixes = level_track(table["time"], table["longitude"], table["latitude"], table.get("yaw"))
    return Recording(from_geodetic(f"{path}", fixes, gaps), commands)


def _pose_columns(names: list[str]) -> list[str]:
    for columns in (["time", "x", "y"], ["time", "latitude", "longitude"]):
        if set(columns) <= set(names):
            return columns + [name for name in ("yaw", "command") if name in names]
    return []


def read_tum(path: Path, gaps: Gaps) -> Recording:
    table = read_table(path, lambda names: _TUM if names == _TUM else [], gaps, " ".join(_TUM))
    table = _one_for_each_time(path, table)
    rows = np.column_stack([table[name] for name in _TUM])
    if (odd := np.abs(np.linalg.norm(rows[:, 4:], axis=1) - 1) > 0.05).any():
        raise InputError(
            f"{path}, line {table['line'][odd][0]} does not end in a unit quaternion; give "
            f"{' '.join(_TUM)}"
        )
    return Recording(track_of_rows(rows))


def read_gpx(path: Path, gaps: Gaps) -> Recording:
    text = read_at_most(path, TABLE_BYTES).decode("utf-8-sig", errors="replace")
    try:
        points = list(gpxpy.parse(text.strip()).walk(only_points=True))
    except (gpxpy.gpx.GPXException, ValueError) as error:
        raise InputError(f"{path} is not valid GPX: {error}") from error
    rows = [
        # A time without a zone is UTC, by the GPX standard.
        (x.time.replace(tzinfo=x.time.tzinfo or UTC).timestamp(), x.longitude, x.latitude)
        for x in points
        if x.time is not None
    ]
    if not rows:
        raise InputError(f"{path} has no track points with times; export a recorded track")
    if untimed := len(points) - len(rows):
        gaps["poses with a missing value: left out"].append(f"{untimed} in {path}")
    times, longitudes, latitudes = np.transpose(rows)
    if len(np.unique(times)) < 0.75 * len(np.unique(rows, axis=0)):
        raise InputError(f"{path}: many points share a time; save times with their decimals")
    fixes = in_order(level_track(times, longitudes, latitudes, None))
    return Recording(from_geodetic(f"{path}", fixes, gaps))


def _one_for_each_time(path: Path, table: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """In order of time, without repeated rows."""
    values = np.column_stack([column for name, column in table.items() if name != "line"])
    if not len(values):
        raise InputError(f"{path} has no row with all of {', '.join(list(table)[:-1])}")
    rows = np.unique(values, axis=0, return_index=True)[1]
    table = {name: column[rows] for name, column in table.items()}
    if len(twins := np.flatnonzero(np.diff(table["time"]) == 0)):
        first, second = sorted(table["line"][twins[0] :][:2])
        raise InputError(
            f"{path}: lines {first} and {second} have the same time and different poses; save "
            "times with all their decimals"
        )
    return table


READERS = {"poses.csv": read_csv, "poses.tum": read_tum, "poses.gpx": read_gpx}
