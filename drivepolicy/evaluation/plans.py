"""One planner's plans for many samples, and the file that any program can write them to."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.files import write_json
from drivepolicy.base.limits import TABLE_BYTES, read_at_most
from drivepolicy.metrics.paths import STEPS
from drivepolicy.world.trajectory import WAYPOINT_TIMES

_Shape = tuple[int | str, ...]
_POINTS, _CANDIDATES, _POSES = (STEPS, 2), ("candidates", STEPS, 2), (len(WAYPOINT_TIMES), 3)
_FARTHEST = 1e4  # m: beyond any plan, and far below what would overflow
_KEYS = {"frame", "plans", "poses", "candidates", "inputs", "cut_short", "notes"}
_EXAMPLE = '{"frame": "lidar", "plans": {"<sample token>": [[0.0, 2.1], ... six points in all]}}'


@dataclass(frozen=True)
class Given:
    """What a planner had to go on. None where nobody has said."""

    images: str | None = None
    ego_state: bool | None = None
    leaky_command: bool | None = None


@dataclass(frozen=True)
class Plans:
    name: str
    frame: Literal["lidar", "ego"]
    points: Mapping[str, np.ndarray]  # [6, 2] for each token
    # [candidate, 6, 2], from a planner that samples: those that it chose from.
    candidates: Mapping[str, np.ndarray] = field(default_factory=dict)
    given: Given = Given()
    notes: tuple[str, ...] = ()
    cut_short: frozenset[str] = frozenset()  # tokens whose scene ends within the six steps
    # [8, 3] in the ego frame, at `WAYPOINT_TIMES`, for NAVSIM's scores. All or none have them.
    poses: Mapping[str, np.ndarray] = field(default_factory=dict)


def write_plans(path: Path, plans: Plans) -> None:
    content: dict[str, Any] = {"frame": plans.frame, "inputs": asdict(plans.given)}
    parts = {"plans": plans.points, "poses": plans.poses, "candidates": plans.candidates}
    for key, arrays in parts.items():
        if arrays:
            content[key] = {
                sample_id: array.round(4).tolist() for sample_id, array in arrays.items()
            }
    write_json(path, content | {"cut_short": sorted(plans.cut_short), "notes": plans.notes})


def read_plans(path: Path) -> Plans:
    """Every plan is whole and finite, or the file is refused."""
    text = read_at_most(path, TABLE_BYTES)
    try:
        content = json.loads(text, object_pairs_hook=_without_repeats)
        if not isinstance(content, dict) or not content.get("plans"):
            raise InputError(f"it has no 'plans'; write {_EXAMPLE}")
        if (frame := content.get("frame")) not in ("lidar", "ego"):
            raise InputError(
                f"its 'frame' is {json.dumps(frame)}; give \"lidar\" (from the lidar, x right, y "
                'forward) or "ego" (from the rear axle, x forward, y left)'
            )
        points, poses = _points_and_poses(content)
        candidates = _arrays(content, "candidates", _CANDIDATES)
        for key, arrays in (("poses", poses), ("candidates", candidates)):
            if arrays and (odd := arrays.keys() ^ points.keys()):
                raise InputError(f"{min(odd)} is in only one of 'plans' and '{key}'; give both")
        cut_short, notes = frozenset(_texts(content, "cut_short")), _texts(content, "notes")
        if unknown := sorted(content.keys() - _KEYS):
            notes += (f"These keys were not read: {', '.join(unknown)[:200]}.",)
        given = _given(content.get("inputs", {}))
        return Plans(path.name, frame, points, candidates, given, notes, cut_short, poses)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}); write {_EXAMPLE}") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        [(key, count)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"'{key}' stands in it {count} times; keep one")
    return found


def _texts(content: dict[str, Any], key: str) -> tuple[str, ...]:
    if not isinstance(entries := content.get(key, []), list):
        raise InputError(f"its '{key}' must be a list of strings")
    return tuple(map(str, entries))


def _points_and_poses(
    content: dict[str, Any],
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The first plan's shape tells which of the two forms the file has."""
    plans = content["plans"]
    if not isinstance(plans, dict) or np.array(next(iter(plans.values())), object).shape != _POSES:
        return _arrays(content, "plans", _POINTS), _arrays(content, "poses", _POSES)
    if content["frame"] != "ego" or "poses" in content:
        raise InputError("plans of eight poses take the 'frame' \"ego\", and no other 'poses'")
    poses = _arrays(content, "plans", _POSES)
    return {sample_id: plan[:STEPS, :2] for sample_id, plan in poses.items()}, poses


def _arrays(content: dict[str, Any], key: str, shape: _Shape) -> dict[str, np.ndarray]:
    if not isinstance(entries := content.get(key, {}), dict):
        raise InputError(f"its '{key}' must map sample tokens to points, as in {_EXAMPLE}")
    faults = {token: fault for token, x in entries.items() if (fault := _fault_of(x, shape))}
    if faults:
        sample_id, fault = next(iter(faults.items()))
        raise InputError(
            f"{len(faults)} of its {len(entries)} {key} cannot be scored. The first, {sample_id}, "
            f"{fault}. Mend them, or leave them out to get a result that is marked as partial"
        )
    return {sample_id: np.array(entry, float) for sample_id, entry in entries.items()}


def _fault_of(entry: object, shape: _Shape) -> str | None:
    wanted = f"[{', '.join(map(str, shape))}]"
    try:
        array = np.array(entry)
    except ValueError:
        return f"has rows of different lengths, not the shape {wanted}"
    if array.dtype.kind not in "if":
        return "holds something other than numbers"
    if array.ndim != len(shape) or array.shape[-2:] != shape[-2:]:
        return f"has the shape {list(array.shape)}, not {wanted}"
    return None if (np.abs(array) < _FARTHEST).all() else "is not finite, or over 10 km long"


def _given(inputs: object) -> Given:
    types = {"images": str, "ego_state": bool, "leaky_command": bool}
    if not isinstance(inputs, dict) or not all(
        key in types and isinstance(value, types[key] | None) for key, value in inputs.items()
    ):
        raise InputError(
            'its \'inputs\' must be like {"images": "photos", "ego_state": true, '
            '"leaky_command": false}'
        )
    return Given(**inputs)
