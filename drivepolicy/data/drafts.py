"""What a converter gives: scenes, the paths of their photos, and what is missing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from drivepolicy.world.scene import Scene

# What is missing and what that rules out -> the scenes, files or rows concerned.
Gaps = defaultdict[str, list[str]]


@dataclass(frozen=True)
class Draft:
    """A scene whose rig and photos are still those of the source."""

    scene: Scene
    photos: Mapping[tuple[int, int], Path] = field(default_factory=dict)  # by keyframe and camera
    distortions: Mapping[int, np.ndarray] = field(default_factory=dict)  # by camera, as in OpenCV


@dataclass(frozen=True)
class Source:
    name: str  # a dataset takes scenes from one source only
    count: int  # of its drives
    drives: Iterable[tuple[str, Sequence[Draft]]]  # each one's name, and its scenes


def numbered(name: str, number: int) -> str:
    """The name of a drive's piece, counted from one. No other drive's folder can have it."""
    return name if number == 1 else f"{name}/{number}"


def note_what_is_missing(scene: Scene, why_no_map: str, gaps: Gaps) -> None:
    if scene.road_map is None:
        gap = f"{why_no_map}: no road to render or to leave, and the command leaks"
        gaps[gap].append(scene.name)
    elif scene.route.leaks:
        gaps["no lanes match the drive: the command leaks its future"].append(scene.name)
    if scene.road_map is not None and not scene.road_map.holds_car(scene.ego.poses).all():
        gaps["the drive leaves the map's roads: its replay ends off the road"].append(scene.name)
    if scene.boxes is None:
        gaps["no boxes: no traffic to render, and no collision figures"].append(scene.name)
