"""The drives of DAgger's latest rounds, and how much each of their keyframes has to teach."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivepolicy.base.files import write_json
from drivepolicy.data.dataset import Sample, load_scene
from drivepolicy.data.store import read_header
from drivepolicy.training.processes import own_share
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory

_PRIORITIES = "priorities.json"  # written last, so a round that has it is whole
_SOON = WAYPOINT_TIMES <= 2.0  # s: the part of a plan that decides what the car does
_ASTRAY = 1.0, 0.3  # m along and across, at which a keyframe has priority one
_LEAST, _MOST = 0.25, 4.0
_LAST_KEYFRAMES, _FAILING = 6, 3.0  # those before a failure count so many times


def priorities(plans: Sequence[Trajectory], labels: np.ndarray, failed: bool) -> np.ndarray:
    """[keyframe], from the driver's plans and the expert's [keyframe, waypoint, 3].

    A drive may end on a keyframe, which then has no plan.
    """
    found = np.full(len(labels), _LEAST)
    for keyframe, plan in enumerate(plans):
        errors = (plan.at(WAYPOINT_TIMES) - labels[keyframe])[_SOON, :2] / _ASTRAY
        found[keyframe] = np.clip(np.hypot(*errors.T).max(), _LEAST, _MOST)
    if failed:
        found[-_LAST_KEYFRAMES:] *= _FAILING
    return found


class _Round(NamedTuple):
    samples: list[Sample]
    priorities: list[float]


class Replay:
    """Each round is a folder of scene files. A process holds its share of the latest `kept`."""

    def __init__(self, folder: Path, kept: int) -> None:
        self._folder, self._kept = folder, kept
        self._held: dict[int, _Round] = {}

    def folder_of(self, number: int) -> Path:
        return self._folder / f"{number:05d}"

    def is_whole(self, number: int) -> bool:
        return (self.folder_of(number) / _PRIORITIES).exists()

    def complete(self, number: int, by_file: Mapping[str, list[float]]) -> None:
        write_json(self.folder_of(number) / _PRIORITIES, by_file)

    def draw(self, latest: int, most: int, focus: float, rng: np.random.Generator) -> list[Sample]:
        """No more than it holds, or the few drives of the first rounds would be learnt by heart."""
        numbers = filter(self.is_whole, range(max(latest + 1 - self._kept, 0), latest + 1))
        self._held = {number: self._held.get(number) or self._read(number) for number in numbers}
        if not (samples := [x for held in self._held.values() for x in held.samples]):
            return []
        weights = np.concatenate([held.priorities for held in self._held.values()]) ** focus
        chosen = rng.choice(len(samples), min(most, len(samples)), p=weights / weights.sum())
        return [samples[i] for i in chosen]

    def _read(self, number: int) -> _Round:
        folder, found = self.folder_of(number), _Round([], [])
        for name, values in own_share([*json.loads((folder / _PRIORITIES).read_bytes()).items()]):
            load_scene(header := read_header(folder / name))  # here, loader workers inherit it
            found.samples.extend(Sample(header, keyframe) for keyframe in range(len(values)))
            found.priorities.extend(values)
        return found
