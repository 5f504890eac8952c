"""Finished episodes on disk, so that an interrupted run goes on where it stopped."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from drivepolicy.base.files import write_text
from drivepolicy.data.roaming import Roaming
from drivepolicy.evaluation.cases import Case, Recorded
from drivepolicy.evaluation.results import EpisodeResult
from drivepolicy.evaluation.trace import Trace
from drivepolicy.metrics.score import Terms
from drivepolicy.world.trajectory import Trajectory
from drivepolicy.world.vehicle import Vehicle


def own_code() -> str:
    """Changes with any edit to this package, such as a new scenario family."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@dataclass(frozen=True)
class Journal:
    """An entry is named by all that decides its result, so other settings never find it."""

    folder: Path
    settings: str

    def load(self, case: Case) -> EpisodeResult | None:
        try:
            entry = json.loads(self._path(case).read_bytes())
            plans = [Trajectory(**plan) for plan in entry["plans"]]
            parts = {"terms": Terms(**entry["terms"]), "vehicle": Vehicle(**entry["vehicle"])}
            trace = entry["trace"] and Trace.from_json(entry["trace"])
            return EpisodeResult(**{**entry, **parts, "plans": plans, "trace": trace})
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return None  # a damaged entry is driven again

    def save(self, case: Case, result: EpisodeResult) -> None:
        write_text(self._path(case), json.dumps(asdict(result), default=np.ndarray.tolist))

    def _path(self, case: Case) -> Path:
        key: list[object] = [self.settings, case.name, case.seed, case.vehicle]
        if isinstance(case, Recorded):
            key += [case.reactive, case.header.path.resolve(), case.header.version]
        else:
            key += [case.pool, case.route_length]
        if isinstance(case, Roaming):
            key += [case.place.path.resolve(), case.place.version]
        return self.folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.json"
