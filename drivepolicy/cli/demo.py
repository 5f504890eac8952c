"""The whole job on generated roads, sized for two cores."""

import os
import subprocess
import sys
import time
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

from joblib import cpu_count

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
from drivepolicy.planners.loading import NamedPlanner, load_planner
from drivepolicy.sim.suite import suite
from drivepolicy.viz.report import write_report
from drivepolicy.viz.tables import closed_loop_tables, open_loop_table
from drivepolicy.viz.terminal import print_table
from drivepolicy.world.observation import ImageKind

_FAMILY = "curves"
_HEADS = ("act", "diffusion")


def run(options: Namespace) -> None:
    out, workers, started = options.out, Workers(), time.monotonic()

    def announce(step: str) -> None:
        minutes, seconds = divmod(round(time.monotonic() - started), 60)
        print(f"[{minutes:2d}:{seconds:02d}] {step}", flush=True)

    if (out / "data").exists():
        announce(f"going on with the drives and training in {out}; remove it to start afresh")
    announce(f"1/5 recording {options.drives} drives of the expert")
    generate(out / "data", suite(options.drives, 0, "train", _FAMILY), workers)
    announce("2/5 training ACT and Diffusion Policy side by side")
    planners = {**_train(out, options.steps), "constant-velocity": "constant-velocity"}

    announce("3/5 scoring open loop")
    scored = sorted(
        workers.run(partial(_evaluate, out / "data"), list(planners.items()), "evaluating"),
        key=lambda result: list(planners).index(result.planner),
    )

    announce(f"4/5 driving {options.episodes} unseen roads")
    runs: list[tuple[str, str, ImageKind]] = [(n, s, "rendered") for n, s in planners.items()]
    runs += [(f"{head}, blank", planners[head], "blank") for head in _HEADS]
    runs += [("expert", "expert", "rendered")]
    cases = suite(options.episodes, 0, "test", _FAMILY)
    results = [
        replace(drive(NamedPlanner(source), cases, images, Execution(), workers), planner=name)
        for name, source, images in runs
    ]

    announce("5/5 filming each planner's worst episode, and its best")
    write_json(out / "results.json", results_as_json(results))
    report = write_report(out, results, cases, [0, -1], workers, [open_loop_table(scored)])
    print_table(open_loop_table(scored))
    print_table(closed_loop_tables(results)[0])
    announce(f"done: {report}")


def _evaluate(data: Path, planner: tuple[str, str]) -> OpenLoopResult:
    (name, source), protocols = planner, list(PROTOCOLS.values())
    return evaluate(load_planner(source), name, open_dataset(data), "val", "rendered", protocols)[0]


def _train(out: Path, steps: int | None) -> dict[str, str]:
    """Networks this small gain little from more threads, so each head gets a process of its own."""
    threads = str(min(max(cpu_count() // len(_HEADS), 1), 4))
    processes = []
    try:
        for head in _HEADS:
            command = [sys.executable, "-m", "drivepolicy", "fit", "--config", f"tiny_{head}"]
            command += [f"--data.path={out / 'data'}", f"--trainer.default_root_dir={out / head}"]
            command += ["--trainer.devices=1", *[f"--trainer.max_steps={steps}"] * bool(steps)]
            if (last := out / head / "last.ckpt").exists():
                command += [f"--ckpt_path={last}"]
            if head != _HEADS[-1]:  # one bar is enough, and the last head is the slower
                command += ["--trainer.enable_progress_bar=false"]
            processes.append(
                subprocess.Popen(command, env={**os.environ, "OMP_NUM_THREADS": threads})
            )
        if any(process.wait() for process in processes):
            raise InputError(
                f"training failed, as shown above; try again in a new folder, not {out}"
            )
    finally:
        for process in processes:
            process.kill()
    return {head: str(out / head / "policy.safetensors") for head in _HEADS}
