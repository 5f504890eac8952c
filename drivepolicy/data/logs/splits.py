"""Which drives, or which part of one, to hold out. That follows from content, and no name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

from drivepolicy.data.drafts import drive_of
from drivepolicy.data.store import SceneHeader, content_of
from drivepolicy.world.scene import Scene
from drivepolicy.world.trained_on import name_identity

VAL_EVERY = 5  # drives; of a single drive, the last fifth

# The whole drive's split, or the part that is `val`: its end, or a span on the source's clock.
Division = Literal["train", "val", "end"] | tuple[float, float]


def stored_divisions(headers: Sequence[SceneHeader]) -> dict[str, Division]:
    """For each stored drive, under its name, its `drive_id` and its scenes' contents."""
    drives = defaultdict(list)
    for header in headers:
        drives[drive_of(header.name)].append(header)
    divisions: dict[str, Division] = {}
    for name, scenes in drives.items():
        keys = [name_identity(name), *(x.content for x in scenes), *(x.drive_id for x in scenes)]
        divisions |= dict.fromkeys(filter(None, keys), _division_of(scenes))
    return divisions


def _division_of(scenes: Sequence[SceneHeader]) -> Division:
    held_out = [scene for scene in scenes if scene.split == "val"]
    if len(held_out) in (0, len(scenes)):
        return "val" if held_out else "train"
    if held_out[0].start_time is None:
        return "end"
    return min(x.span[0] for x in held_out), max(x.span[1] for x in held_out)


def divide(drives: Mapping[str, Scene], stored: Mapping[str, Division]) -> dict[str, Division]:
    """`drives` has each one's first scene. What is stored keeps its split, under any name."""
    ids = {name: str(scene.drive_id) for name, scene in drives.items()}
    by_id: dict[str, Division] = {}
    for name, scene in drives.items():
        keys = (ids[name], content_of(scene.ego.world_from_ego), name_identity(name))
        if known := [stored[key] for key in keys if key in stored]:
            by_id.setdefault(ids[name], known[0])

    new = sorted({*ids.values()} - by_id.keys())
    by_id |= {key: "train" if int(key, 16) % VAL_EVERY else "val" for key in new}
    present = {*stored.values(), *by_id.values()}
    if len(new) == 1 and not stored:
        by_id[new[0]] = "end"
    elif new and present in ({"train"}, {"val"}):  # of a few drives, chance may leave a split empty
        by_id[new[0]] = "val" if "train" in present else "train"
    return {name: by_id[key] for name, key in ids.items()}
