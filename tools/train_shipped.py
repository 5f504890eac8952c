"""Trains the shipped policies from nothing, or goes on with that: python -m tools.train_shipped OUT

Every step is a `drivepolicy` command, which is printed before it runs.
"""

import shlex
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

# What the first stage fails most: it stalls behind obstacles, and creeps over the line at red.
_WEAKEST = "blocked-lane", "traffic-light"
_FINISHING = {
    "dagger.scenarios": [
        *("basic", *_WEAKEST, "hard", "town", "basic", "pedestrian"),
        *("basic", *_WEAKEST, "hard", "tight-town", "basic"),
    ],
    "dagger.episodes": 64,
    "dagger.share": 0.75,
    "dagger.demonstrations": 910,
    "data.textured": 0.25,
    "data.dropped": 0.1,
    "data.rerigged": 0.05,
    "model.learning_rate": 0.002,
}


def stages(out: Path) -> dict[str, dict[str, object]]:
    """The settings of each `fit`. Each has its own seed, so that it practises on other episodes."""
    return {
        "broad": {"config": "act-tiny", "trainer.max_steps": 11_000},
        "act-tiny": {
            "config": "act-tiny",
            "trainer.max_steps": 2000,
            "model.start_from": out / "broad.safetensors",
            "seed_everything": 1,
            **_FINISHING,
        },
        "diffusion-tiny": {
            "config": "diffusion-tiny",
            "trainer.max_steps": 3200,
            "model.start_from": out / "act-tiny.safetensors",
            "data.path": out / "act-tiny/demonstrations",
            "seed_everything": 2,
            **_FINISHING,
        },
    }


def run(*arguments: object) -> None:
    words = [str(each) for each in arguments]
    print(f"\ndrivepolicy {shlex.join(words)}", flush=True)
    if subprocess.run([sys.executable, "-m", "drivepolicy", *words], check=False).returncode:
        sys.exit("that failed, as shown above; run this again to go on from there")


def train(out: Path, precision: str) -> None:
    for name, own in stages(out).items():
        if (export := out / f"{name}.onnx").exists():
            continue
        settings = own | {
            "data.batch_size": 96,
            "trainer.precision": precision,
            "trainer.default_root_dir": out / name,
            "ckpt_path": out / name / "last.ckpt",
        }
        configs = f"--config={settings.pop('config')}", "--config=practice"
        options = [f"--{key}={value}" for key, value in settings.items()]
        run("fit", *configs, *options)
        policy = shutil.copy(out / name / "policy.safetensors", out / f"{name}.safetensors")
        run("export", policy, export)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="for the runs, the policies and their exports")
    parser.add_argument(
        "--precision",
        default="bf16-mixed",
        help="give 32-true on a processor without bf16 instructions",
    )
    options = parser.parse_args()
    train(options.out, options.precision)


if __name__ == "__main__":
    main()
