"""The files of a closed-loop run, for `drive` and the demo. It hands `viz` what needs a network."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from drivepolicy.api.keywords import flag_of
from drivepolicy.base.files import write_json
from drivepolicy.base.parallel import Workers
from drivepolicy.base.plugins import is_import_path
from drivepolicy.evaluation.cases import Case
from drivepolicy.evaluation.results import DriveResult, results_as_json
from drivepolicy.geometry.grid import Grid
from drivepolicy.planners.learned import LearnedPlanner
from drivepolicy.planners.loading import is_policy, load_planner
from drivepolicy.planners.sources import pytorch_planner
from drivepolicy.sim.suite import Generated
from drivepolicy.viz.clips import make_clips
from drivepolicy.viz.moments import Json, MaskNetwork
from drivepolicy.viz.viewer import viewer_data
from drivepolicy.world.planner import AnyPlanner


@dataclass(frozen=True)
class Entrant:
    """How one planner was run."""

    planner: str | Path | AnyPlanner
    keywords: Mapping[str, Any]  # of `drive`, but for those that choose episodes
    network: MaskNetwork | None


def write_episodes(
    out: Path,
    runs: Sequence[DriveResult],
    entrants: Sequence[Entrant],
    cases: Sequence[Case],
    videos: int,
    workers: Workers,
) -> Json:
    """Writes results.json and the videos, and returns the `viewer` for `write_report`."""
    write_json(out / "results.json", results_as_json(runs))
    clips = make_clips(out, runs, cases, [x.network for x in entrants], videos, workers)
    return viewer_data(runs, clips, lambda planner, i: replay_command(entrants[planner], cases[i]))


def mask_network(
    planner: str | Path | AnyPlanner, allowed_modules: Collection[str] = ()
) -> MaskNetwork | None:
    """Masks come from PyTorch alone. Load it before driving: training may replace a file."""
    if isinstance(planner, str) and is_import_path(planner) and not is_policy(planner):
        planner = load_planner(planner)
    if isinstance(planner, str | Path):
        if not is_policy(str(planner)):
            return None
    elif not _has_network(planner):
        return None
    loaded = pytorch_planner(planner, {"allowed_modules": allowed_modules})
    loaded.threads = 1  # each worker has one core
    if (grid := loaded.policy.encoder.mask_grid) is None:
        return None
    # A model car's encoder sees the world enlarged to full size.
    behind, aside, cell = (loaded.policy.scale * x for x in (grid.behind, grid.aside, grid.cell))
    return MaskNetwork(Grid(behind, aside, cell, grid.shape), loaded.masks)


def _has_network(planner: AnyPlanner) -> bool:
    if not isinstance(planner, LearnedPlanner):
        return False
    from drivepolicy.planners.on_torch import TorchPlanner
    from drivepolicy.planners.shipped import ShippedPlanner

    return isinstance(planner, TorchPlanner | ShippedPlanner)


def replay_command(entrant: Entrant, case: Case) -> str:
    """For a shell, or for Python if the run was given an object, which gets its keyword's name."""
    which: dict[str, Any] = {"scenes": [case.name]}
    if isinstance(case, Generated):
        which = {"scenario": case.family or case.name}
    keywords = {**entrant.keywords, **which, "seed": case.seed, "episodes": 1, "out": "replay"}
    given = {"planner": entrant.planner, **keywords}
    given = {name: str(x) if isinstance(x, PathLike) else x for name, x in given.items()}
    objects = [k for k, x in given.items() if not isinstance(x, str | int | float | Sequence)]
    if objects:
        texts = {name: name if name in objects else repr(x) for name, x in given.items()}
        arguments = [texts.pop("planner"), *(f"{name}={text}" for name, text in texts.items())]
        return f"drivepolicy.drive({', '.join(arguments)})"
    words = ["drivepolicy", "drive", given.pop("planner")]
    return shlex.join(words + [word for item in given.items() for word in _option(*item)])


def _option(keyword: str, value: Any) -> list[str]:
    flag = flag_of(keyword)
    values = [value] if isinstance(value, str | int | float) else value
    if keyword == "allowed_modules":
        return [f"{flag}={module}" for module in values]
    if isinstance(value, bool):
        return [flag] * value
    # With the sign, a name that begins with a dash is still a value.
    return [f"{flag}={values[0]}"] if len(values) == 1 else [flag, *values]
