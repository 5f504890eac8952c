"""Trains the shipped policies from nothing, or goes on with that: python -m tools.train_shipped OUT

Every step is a `drivepolicy` command, which is printed before it runs.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from drivepolicy.base.files import write_json

SUITE = None  # as a scenario: its nine families in turn


@dataclass(frozen=True)
class Stage:
    """Drives are added to the one dataset, and then a policy trains on all of it."""

    name: str
    config: str
    steps: int
    drives: Mapping[str | None, int]  # by scenario
    parent: str | None = None  # the stage whose policy drives them, and whose weights go on
    options: tuple[str, ...] = ()


_LAST = ("--model.learning_rate=0.004", "--closed_loop.every=1500")
STAGES = (
    Stage("act-1", "act-tiny", 3000, {SUITE: 1350, "town": 600}),
    Stage("act-2", "act-tiny", 4500, {SUITE: 1170, "town": 300}, "act-1"),
    Stage("diffusion-1", "diffusion-tiny", 3500, {SUITE: 360, "town": 400}, "act-2"),
    Stage(
        "diffusion-2", "diffusion-tiny", 3000, {SUITE: 630, "tight-town": 800}, "diffusion-1", _LAST
    ),
    Stage("act-3", "act-tiny", 2250, {"tight-town": 300}, "act-2", _LAST),
)
SHIPPED = {"act-tiny": "act-3", "diffusion-tiny": "diffusion-2"}

# One thread for each of the two processes, and no freed memory handed back between steps.
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(10**9),
    "MALLOC_TRIM_THRESHOLD_": str(2 * 10**9),
}


def commands(out: Path, stages: Sequence[Stage]) -> Iterator[tuple[str, list[str]]]:
    """Each step's name and arguments."""
    data = out / "data"
    for number, stage in enumerate(stages):
        parent = stage.parent and out / stage.parent / "best.safetensors"
        for scenario, count in stage.drives.items():
            options = [f"--episodes={count}", f"--seed={10_000 * number}"]
            options += [f"--scenario={scenario}"] if scenario else []
            options += [f"--driver={parent}"] if parent else []
            yield f"{stage.name}: {scenario or 'suite'} drives", ["generate", str(data), *options]
        run = out / stage.name
        options = [f"--config={stage.config}", f"--data.path={data}", "--data.val_split=null"]
        options += [f"--trainer.default_root_dir={run}", f"--trainer.max_steps={stage.steps}"]
        options += ["--trainer.accelerator=cpu", "--trainer.devices=2"]
        options += [f"--seed_everything={number}", "--closed_loop.episodes=180"]
        options += [f"--closed_loop.every={stage.steps}", *stage.options]
        options += [f"--model.start_from={parent}"] if parent else []
        options += [f"--ckpt_path={run / 'last.ckpt'}"] if (run / "last.ckpt").exists() else []
        yield f"{stage.name}: training", ["fit", *options]


def train(out: Path, stages: Sequence[Stage]) -> dict[str, float]:
    """Returns the seconds that each step took. Those that `done.json` names are not run again."""
    record = out / "done.json"
    done = json.loads(record.read_bytes()) if record.exists() else {}
    for name, arguments in commands(out, stages):
        if name not in done:
            print(f"\n{name}\ndrivepolicy {shlex.join(arguments)}", flush=True)
            started = time.monotonic()
            command = [sys.executable, "-m", "drivepolicy", *arguments]
            if subprocess.run(command, env=os.environ | _ENVIRONMENT, check=False).returncode:
                sys.exit(f"'{name}' failed, as shown above; run this again to go on from there")
            done[name] = round(time.monotonic() - started)
            write_json(record, done)
    return done


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="for the dataset, the runs and the policies")
    out = parser.parse_args().out
    seconds = train(out, STAGES)
    for name, stage in SHIPPED.items():
        policy = shutil.copy(out / stage / "best.safetensors", out / f"{name}.safetensors")
        command = [sys.executable, "-m", "drivepolicy", "export", policy, out / f"{name}.onnx"]
        subprocess.run(command, check=True)
    print(f"{sum(seconds.values()) / 60:.0f} minutes in all")


if __name__ == "__main__":
    main()
