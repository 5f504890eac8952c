"""The whole job on generated drives, sized for five minutes on two cores."""

import subprocess
import sys
import time
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

from drivepolicy.base.errors import InputError
from drivepolicy.base.files import write_json
from drivepolicy.base.parallel import Workers
from drivepolicy.control.execution import Execution
from drivepolicy.data.dataset import open_dataset
from drivepolicy.data.generate import generate
from drivepolicy.evaluation.closed_loop import drive
from drivepolicy.evaluation.open_loop import OpenLoopResult, evaluate
from drivepolicy.evaluation.results import results_as_json
from drivepolicy.metrics.protocols import PROTOCOLS
from drivepolicy.planners.loading import SHIPPED, NamedPlanner
from drivepolicy.sim.suite import suite
from drivepolicy.viz.report import write_report
from drivepolicy.viz.tables import closed_loop_tables, open_loop_table
from drivepolicy.viz.terminal import print_table


def run(options: Namespace) -> None:
    out, workers, started = options.out, Workers(), time.monotonic()

    def announce(step: str) -> None:
        minutes, seconds = divmod(round(time.monotonic() - started), 60)
        print(f"[{minutes}:{seconds:02d}] {step}", flush=True)

    if (out / "data").exists():
        announce(f"going on with the drives and training in {out}; remove it to start afresh")
    announce(f"1/5 recording {options.drives} drives of the expert")
    generate(out / "data", suite(options.drives, 0, "train"), workers)
    announce(f"2/5 training a fresh ACT policy for {options.steps} steps")
    planners = {
        **{name: name for name in SHIPPED},
        "fresh": _train(out, options.steps),
        "constant-velocity": "constant-velocity",
    }

    announce("3/5 scoring open loop")
    scored = sorted(
        workers.run(partial(_evaluate, out / "data"), list(planners.items()), "evaluating"),
        key=lambda result: list(planners).index(result.planner),
    )

    announce(f"4/5 driving {options.episodes} episodes of the suite")
    cases = suite(options.episodes, 0, "test")
    results = [
        replace(drive(NamedPlanner(source), cases, "rendered", Execution(), workers), planner=name)
        for name, source in {**planners, "expert": "expert"}.items()
    ]

    announce("5/5 filming each planner's worst episode, and its best")
    write_json(out / "results.json", results_as_json(results))
    report = write_report(out, results, cases, [0, -1], workers, [open_loop_table(scored)])
    print_table(open_loop_table(scored))
    print_table(closed_loop_tables(results)[0])
    announce(f"done: {report}")


def _evaluate(data: Path, planner: tuple[str, str]) -> OpenLoopResult:
    (name, source), protocols = planner, list(PROTOCOLS.values())
    loaded = NamedPlanner(source).load()
    return evaluate(loaded, name, open_dataset(data), "val", "rendered", protocols)[0]


def _train(out: Path, steps: int) -> str:
    run = out / "fresh"
    command = [sys.executable, "-m", "drivepolicy", "fit", "--config=quick_act"]
    command += [f"--data.path={out / 'data'}", f"--trainer.default_root_dir={run}"]
    command += ["--trainer.devices=1", f"--trainer.max_steps={steps}", "--data.val_split=null"]
    if (last := run / "last.ckpt").exists():
        command += [f"--ckpt_path={last}"]
    if subprocess.run(command, check=False).returncode:
        raise InputError(f"training failed, as shown above; try again in a new folder, not {out}")
    return str(run / "policy.safetensors")
