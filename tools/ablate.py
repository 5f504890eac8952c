"""What each part of the config `practice` is worth: python -m tools.ablate RELEASE OUT [VARIANT...]

RELEASE is a checkout of 0.1.0, whose networks and weights the runs begin with, since those have had
no such practice. Each variant is a short run on one core, and then drives the same `dev` episodes.
Run again, it goes on where it stopped.
"""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser
from collections import Counter
from functools import partial
from pathlib import Path

from drivepolicy import load_planner
from drivepolicy.base.files import write_json
from drivepolicy.base.parallel import Workers
from drivepolicy.control.execution import Execution
from drivepolicy.data.generate import generate
from drivepolicy.planners.restricted import Restriction
from drivepolicy.render.sources import RENDERED, TEXTURED
from drivepolicy.sim.rollout import roll_out
from drivepolicy.sim.suite import mixture
from drivepolicy.viz.tables import Table, print_table

_TOWNS = "town", "tight-town", "unruly-town"
_ROADS = ["basic", "hard", "town", "basic", "hard", "tight-town", "hard", "unruly-town"]
_DEMONSTRATIONS = 400
TESTS = {  # families, episodes, images, cameras
    "basic": (["basic"], 90, RENDERED, ()),
    "hard": (["hard"], 110, RENDERED, ()),
    "towns": (_TOWNS, 60, RENDERED, ()),
    "textured": (["basic"], 45, TEXTURED, ()),
    "front camera": (["basic"], 45, RENDERED, ("CAM_FRONT",)),
}

_COMMON = {"dagger.scenarios": _ROADS, "dagger.share": 0.75, "data.dropped": 0.2}
_SHORT = {"dagger.episodes": 24, "dagger.every": 50}
_PLAIN = _SHORT | {f"data.{name}": 0 for name in ("textured", "rerigged", "dropped", "unlit")}
_WARM = {"model.start_from": "act-tiny", "model.learning_rate": 0.003, "trainer.max_steps": 600}
_SCRATCH = _PLAIN | {"trainer.max_steps": 1200}
_RESIDUAL = {"model.codec": "drivepolicy.models.codec.ResidualCodec"}
_HEAD = _PLAIN | _WARM | _RESIDUAL | {"config": "diffusion-tiny"}
VARIANTS = {
    "cloning": _PLAIN | _WARM | {"dagger.episodes": 0},
    "dagger-uniform": _PLAIN | _WARM | {"dagger.focus": 0},
    "dagger": _PLAIN | _WARM,
    "dagger-varied": _SHORT | _WARM,
    "scratch": _SCRATCH,
    "residual": _SCRATCH | _RESIDUAL,
    "second-ago": _SCRATCH | {"model.frame_spacing": 1.0},
    "diffusion": _HEAD,
    "flow": _HEAD | {"model.head": "FlowHead"},
    "scorer": _WARM
    | {"config": "diffusion-tiny", "model.start_from": "diffusion-tiny", "model.scorer": True}
    | {"dagger.episodes": 32, "dagger.every": 50, "trainer.max_steps": 1500},
}
OTHER_CHOICES = "without it", "zero noise"  # for a policy with a scorer


def train(release: Path, out: Path, name: str) -> None:
    run, settings = out / name, {"config": "act-tiny"} | _COMMON | VARIANTS[name]
    if (run / "finished").exists():
        return
    if parent := settings.get("model.start_from"):
        settings["model.start_from"] = release / f"drivepolicy/planners/{parent}.safetensors"
    config = release / f"configs/{settings.pop('config')}.yaml"
    command = [sys.executable, "-m", "drivepolicy", "fit", f"--config={config}"]
    command += ["--config=practice", *(f"--{key}={value}" for key, value in settings.items())]
    command += [f"--data.path={out / 'demonstrations'}", f"--trainer.default_root_dir={run}"]
    command += [f"--ckpt_path={run / 'last.ckpt'}", "--trainer.accelerator=cpu"]
    with (out / f"{name}.log").open("a") as log:
        one_core = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run(command, env=one_core, stdout=log, stderr=log, check=True)
    (run / "finished").touch()


def outcomes_file(out: Path, name: str, choice: str) -> Path:
    return out / name / f"{choice or 'outcomes'}.json"


def drive(out: Path, job: tuple[str, str]) -> None:
    """Stores the family and the outcome of each episode, for each test."""
    (name, choice), found = job, {}
    if (file := outcomes_file(out, name, choice)).exists():
        return
    sampling = {"temperature": 0.0, "plans": 1} if choice == "zero noise" else {}
    loaded = load_planner(out / name / "policy.safetensors", threads=1, **sampling)
    if choice == "without it":
        loaded.policy.scorer = None
    for test, (families, episodes, images, cameras) in TESTS.items():
        planner, cases = (
            Restriction(cameras).apply(loaded),
            mixture(families, range(episodes), "dev"),
        )
        driven = roll_out(planner, [(x.scenario(), x.seed) for x in cases], images, Execution())
        found[test] = [(x.name, y.simulation.outcome) for x, y in zip(cases, driven, strict=True)]
    write_json(file, found)


def row(name: str, found: dict[str, list[tuple[str, str]]]) -> list[str]:
    shares = (
        Counter(outcome for _, outcome in found[x])["completed"] / len(found[x]) for x in TESTS
    )
    return [name, *(f"{share:.0%}" for share in shares)]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("variants", nargs="*", help=f"by default all: {', '.join(VARIANTS)}")
    options = parser.parse_args()
    out, names = options.out, options.variants or list(VARIANTS)
    generate(out / "demonstrations", mixture(_ROADS, range(_DEMONSTRATIONS), "train"), Workers())
    list(Workers().run(partial(train, options.release, out), names, "training"))
    jobs = [(name, "") for name in names]
    jobs += [(name, x) for name in names if "model.scorer" in VARIANTS[name] for x in OTHER_CHOICES]
    list(Workers().run(partial(drive, out), jobs, "driving"))
    rows = [
        row(", ".join(filter(None, job)), json.loads(outcomes_file(out, *job).read_bytes()))
        for job in jobs
    ]
    print_table(Table("Success on dev episodes", ["", *TESTS], rows), "markdown")


if __name__ == "__main__":
    main()
