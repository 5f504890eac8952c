"""One measurement of one trained policy, kept in a file of its own."""

import json
import re
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import torch

from drivepolicy.base.files import write_json
from drivepolicy.models.file import load_policy
from drivepolicy.planners.baselines import ConstantVelocity
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.sim.suite import suite
from tools.lane_follower import LaneFollower
from tools.study import measures
from tools.study.questions import QUESTIONS, Measure, Row
from tools.study.runs import CODECS, COURSES, Run, runs_of

PLANS = 16  # sampled for each scene
FORKS, SAMPLES = 100, 120
EPISODES = {"fork": 60, "roads": 20}  # of each family, for each training seed
ROUNDS = 30

# The study says how to sample, so that its figures do not move with the package's defaults.
_DIFFUSION = {"sampler": "ddim", "sampling_steps": 10, "temperature": 1.0, "plans": 1}
_ACT = {"temperature": 0.0, "plans": 1}
_PLANNERS = {"none": measures.Forgetful, "noise": measures.Uncommitted, "both": TorchPlanner}
_BASELINES = {"constant-velocity": ConstantVelocity, "lane-follower": LaneFollower}


@dataclass(frozen=True)
class Trial:
    run: Run
    row: Row
    measure: Measure

    @property
    def planning(self) -> dict[str, object]:
        if self.run.name in ("mse", *_BASELINES):
            return {}
        planning = (_ACT if self.run.name.startswith("act") else _DIFFUSION) | self.row.planning
        proposes = self.measure in ("forks", "test-forks", "open-loop") and planning["temperature"]
        return planning | {"plans": PLANS} if proposes else planning

    @property
    def size(self) -> int:
        sizes = {"forks": FORKS, "test-forks": FORKS, "open-loop": SAMPLES, "time": ROUNDS}
        return sizes.get(self.measure, EPISODES[self.run.course])

    @property
    def path(self) -> Path:
        """Rows that ask for the same thing share it."""
        if self.measure == "losses":
            return self.run.losses
        row = self.row
        parts = (
            self.measure,
            self.size,
            self.planning,
            row.memory,
            row.averaged,
            astuple(row.execution),
        )
        name = "-".join(re.findall(r"[\w.]+", str(parts)))
        return self.run.folder / "measured" / f"{name}.json"

    @property
    def is_ready(self) -> bool:
        return self.run.name in _BASELINES or self.run.losses.exists()

    def result(self) -> dict[str, float]:
        return json.loads(self.path.read_bytes())

    def planner(self) -> Any:
        if self.run.name in _BASELINES:
            return _BASELINES[self.run.name]()
        policy = load_policy(self.run.folder / "policy.safetensors", [CODECS], **self.planning)
        if not self.row.averaged:
            weights = torch.load(self.run.folder / "last.ckpt", "cpu")["state_dict"]
            policy.load_state_dict(
                {name: weights[f"policy.{name}"] for name in policy.state_dict()}
            )
        return _PLANNERS[self.row.memory](policy)


def trials_of(out: Path, row: Row, measure: Measure) -> list[Trial]:
    runs = [] if measure in row.skip else runs_of(out, row.variant)
    return [Trial(run, row, measure) for run in (runs[:1] if measure == "time" else runs)]


def missing_trials(out: Path) -> list[Trial]:
    trials = {
        trial.path: trial
        for question in QUESTIONS
        for row in question.rows
        for column in question.columns
        for trial in trials_of(out, row, column.measure)
    }
    return [t for path, t in trials.items() if not path.exists()]


def measure(trial: Trial) -> None:
    torch.set_num_threads(1)
    run, planner = trial.run, trial.planner()
    if trial.measure.endswith("forks"):
        result = measures.at_forks(
            planner, trial.size, "dev" if trial.measure == "forks" else "test"
        )
    elif trial.measure == "open-loop":
        result = measures.open_loop(planner, run.data, trial.size)
    else:
        count, families = trial.size, COURSES[run.course].drives
        cases = [case for name in families for case in suite(count, count * run.seed, "dev", name)]
        result = measures.closed_loop(planner, cases, trial.row.execution)
    write_json(trial.path, result)


def time_together(trials: list[Trial]) -> None:
    """Call it with nothing else running."""
    torch.set_num_threads(1)
    times = measures.plan_times([trial.planner() for trial in trials], ROUNDS)
    for trial, milliseconds in zip(trials, times, strict=True):
        write_json(trial.path, {"ms": milliseconds})
