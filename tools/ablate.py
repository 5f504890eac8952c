"""What each part of the config `practice` is worth: python -m tools.ablate OUT [VARIANT...]

Each variant is a short run on one core, and then drives the same `dev` episodes. Run again, it
goes on where it stopped.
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
from drivepolicy.base.threads import torch_threads
from drivepolicy.control.execution import Execution
from drivepolicy.data.generate import generate
from drivepolicy.planners.restricted import Restriction
from drivepolicy.render.sources import RENDERED, TEXTURED
from drivepolicy.sim.rollout import roll_out
from drivepolicy.sim.suite import mixture
from drivepolicy.viz.tables import Table, print_table

_TOWNS = "town", "tight-town", "unruly-town"
_ROADS = "basic", "hard", "town", "basic", "hard", "tight-town", "hard", "unruly-town"
_DEMONSTRATIONS = 400
TESTS = {  # families, episodes, images, cameras
    "basic": (["basic"], 90, RENDERED, ()),
    "hard": (["hard"], 110, RENDERED, ()),
    "towns": (_TOWNS, 60, RENDERED, ()),
    "textured": (["basic"], 45, TEXTURED, ()),
    "front camera": (["basic"], 45, RENDERED, ("CAM_FRONT",)),
}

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
    "diffusion": _HEAD,
    "flow": _HEAD | {"model.head": "FlowHead"},
}


def outcomes(policy: str | Path, **sampling: object) -> dict[str, list[tuple[str, str]]]:
    """For each test, the family and the outcome of each episode."""
    found = {}
    for test, (families, episodes, images, cameras) in TESTS.items():
        planner = Restriction(cameras).apply(load_planner(policy, **sampling))
        cases = mixture(families, range(episodes), "dev")
        with torch_threads(1):
            driven = roll_out(planner, [(x.scenario(), x.seed) for x in cases], images, Execution())
        found[test] = [(x.name, y.simulation.outcome) for x, y in zip(cases, driven, strict=True)]
    return found


def measure(out: Path, name: str) -> None:
    run, settings = out / name, {"config": "act-tiny"} | VARIANTS[name]
    if (run / "outcomes.json").exists():
        return
    command = [sys.executable, "-m", "drivepolicy", "fit", f"--config={settings.pop('config')}"]
    command += ["--config=practice", *(f"--{key}={value}" for key, value in settings.items())]
    command += [f"--data.path={out / 'demonstrations'}", f"--trainer.default_root_dir={run}"]
    command += [f"--ckpt_path={run / 'last.ckpt'}", "--trainer.accelerator=cpu"]
    with (out / f"{name}.log").open("a") as log:
        one_core = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run(command, env=one_core, stdout=log, stderr=log, check=True)
    write_json(run / "outcomes.json", outcomes(run / "policy.safetensors"))


def row(name: str, found: dict[str, list[tuple[str, str]]]) -> list[str]:
    shares = (
        Counter(outcome for _, outcome in found[x])["completed"] / len(found[x]) for x in TESTS
    )
    return [name, *(f"{share:.0%}" for share in shares)]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("variants", nargs="*", help=f"by default all: {', '.join(VARIANTS)}")
    options = parser.parse_args()
    out, names = options.out, options.variants or list(VARIANTS)
    generate(out / "demonstrations", mixture(_ROADS, range(_DEMONSTRATIONS), "train"), Workers())
    list(Workers().run(partial(measure, out), names, "training"))
    rows = [row(x, json.loads((out / x / "outcomes.json").read_bytes())) for x in names]
    print_table(Table("Success on dev episodes", ["", *TESTS], rows), "markdown")


if __name__ == "__main__":
    main()
