"""What a converter gives: scenes, where their photos are, and what is missing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from drivepolicy.data.photos import Lens, Photo
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.scene import Scene

# What is missing and what that rules out -> the scenes, files or rows concerned.
Gaps = defaultdict[str, list[str]]


@dataclass(frozen=True)
class Draft:
    """A scene whose rig and photos are still those of the source."""

    scene: Scene
    photos: Mapping[tuple[int, int], Photo] = field(default_factory=dict)  # by keyframe and camera
    lenses: Sequence[Lens] = ()  # by camera; none if the photos are free of distortion
    lacks_odometer: bool = False  # its source usually measures speed, but here that is from poses


DraftMaker = Callable[[Gaps], Draft | None]  # is called in a worker, perhaps on another machine


@dataclass(frozen=True)
class Drive:
    name: str
    scenes: Sequence[DraftMaker]

    @staticmethod
    def of(name: str, drafts: Iterable[Draft]) -> "Drive":
        """From drafts that are made already."""
        return Drive(name, [partial(_made_already, draft) for draft in drafts])


def _made_already(draft: Draft, _: Gaps) -> Draft:
    return draft


@dataclass(frozen=True)
class MapDraft:
    """A map that has no log."""

    name: str
    split: str
    road_map: RoadMap


@dataclass(frozen=True)
class Source:
    name: str  # a dataset takes scenes from one source only
    count: int  # of its scenes, roughly
    drives: Iterable[Drive]
    maps: Sequence[Callable[[Gaps], MapDraft | None]] = ()  # each is called in a worker


def numbered(name: str, number: int) -> str:
    """The name of a drive's scene, counted from one. No other drive's folder can have it."""
    return name if number == 1 else f"{name}/{number}"


def drive_of(scene_name: str) -> str:
    return scene_name.partition("/")[0]


def add_gaps(gaps: Gaps, more: Gaps) -> None:
    for gap, names in more.items():
        gaps[gap] += names


def note_what_is_missing(scene: Scene, why_no_map: str, gaps: Gaps) -> None:
    if scene.road_map is None:
        gap = f"{why_no_map}: no road to render or to leave"
        gaps[gap].append(scene.name)
    elif scene.route.is_logged:
        gaps["no lanes match the drive: its route is the logged path"].append(scene.name)
    road_map = scene.road_map
    if road_map is not None and not road_map.contains_vehicle(scene.ego.poses, scene.vehicle).all():
        gaps["the drive leaves the map's roads: its replay ends off the road"].append(scene.name)
    if scene.boxes is None:
        gaps["no boxes: no traffic to render, and no collision figures"].append(scene.name)
