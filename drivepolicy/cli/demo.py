"""The whole job on generated drives, sized for five minutes on two cores."""

import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from drivepolicy.api.drive_report import Entrant, mask_network, write_episodes
from drivepolicy.base.errors import InputError
from drivepolicy.base.parallel import Workers
from drivepolicy.control.execution import Execution
from drivepolicy.data.dataset import open_dataset
from drivepolicy.data.generate import generate
from drivepolicy.evaluation.closed_loop import drive
from drivepolicy.evaluation.open_loop import make_plans, samples_to_score
from drivepolicy.evaluation.scoring import score_on_samples
from drivepolicy.metrics.protocols import PROTOCOLS
from drivepolicy.planners.loading import TINY
from drivepolicy.planners.sources import NamedPlanner
from drivepolicy.render.sources import RENDERED
from drivepolicy.sim.suite import suite
from drivepolicy.viz.closed_loop_tables import closed_loop_tables
from drivepolicy.viz.open_loop_pictures import error_against_time
from drivepolicy.viz.open_loop_tables import protocol_tables, with_notes
from drivepolicy.viz.report import write_report
from drivepolicy.viz.tables import print_table


def run_demo(out: Path, drives: int, steps: int, episodes: int) -> str:
    """Returns the last line to print."""
    workers, started = Workers(), time.monotonic()

    def timed(text: str) -> str:
        minutes, seconds = divmod(round(time.monotonic() - started), 60)
        return f"[{minutes}:{seconds:02d}] {text}"

    def announce(step: str) -> None:
        print(timed(step), flush=True)

    if (out / "data").exists():
        announce(f"going on with the drives and training in {out}; remove it to start afresh")
    announce(f"1/5 recording {drives} drives; a first run also compiles the simulator")
    generate(out / "data", suite(drives, 0, "train"), workers)
    announce(f"2/5 training a fresh ACT policy for {steps} steps")
    planners = {
        **{name: name for name in TINY},
        "fresh": _train(out, steps),
        "constant-velocity": "constant-velocity",
    }

    announce("3/5 scoring open loop")
    samples = samples_to_score(open_dataset(out / "data"), "val")
    plans = [
        make_plans(NamedPlanner(source).load(), name, samples, RENDERED)
        for name, source in planners.items()
    ]
    scores = score_on_samples(plans, samples, [PROTOCOLS["vad"]])

    announce(f"4/5 driving {episodes} episodes of the suite")
    cases = suite(episodes, 0, "test")
    planners["expert"] = "expert"
    results = [
        replace(
            drive(NamedPlanner(source), cases, RENDERED, Execution(), workers, traced=True),
            planner=name,
        )
        for name, source in planners.items()
    ]

    announce("5/5 making videos of each planner's worst episode, as all of them drove it")
    overview, *details = closed_loop_tables(results)
    open_loop = with_notes(protocol_tables(scores)[0], scores)
    entrants = [Entrant(source, {}, mask_network(source)) for source in planners.values()]
    viewer = write_episodes(out, results, entrants, cases, 1, workers)
    tables = [overview, open_loop, *details]
    report = write_report(out, tables, [error_against_time(scores.results)], viewer)
    print_table(open_loop)
    print_table(overview)
    return timed(f"done: {report}")


def _train(out: Path, steps: int) -> str:
    run = out / "fresh"
    command = [sys.executable, "-m", "drivepolicy", "fit", "--config=quick_act"]
    command += [f"--data.path={out / 'data'}", f"--trainer.default_root_dir={run}"]
    command += [f"--trainer.max_steps={steps}", "--data.val_split=null"]
    command += [f"--ckpt_path={run / 'last.ckpt'}"]
    if subprocess.run(command, check=False).returncode:
        raise InputError(f"training failed, as shown above; try again in a new folder, not {out}")
    return str(run / "policy.safetensors")
