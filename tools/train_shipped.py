"""Trains the shipped policies from nothing, or goes on with that: python -m tools.train_shipped OUT

With --photo, it trains the photo policies from the small ones and the segmenter that ship. Every
step is a `drivepolicy` command, which is printed before it runs.
"""

import shlex
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

from drivepolicy.base.files import write_bytes
from drivepolicy.planners.loading import TINY

# Beside the suites and the towns, the families that the first stage fails most.
_SCENARIOS = [
    *("basic", "hard", "town", "traffic-light", "blocked-lane"),
    *("basic", "hard", "tight-town", "stop-sign", "junction"),
    *("basic", "hard", "unruly-town", "traffic-light", "overtake"),
    *("basic", "town"),
]
_PHOTO_SCENARIOS = [
    *("basic", "hard", "town", "fork", "basic", "junction", "tight-town", "lead-brakes"),
    *("basic", "hard", "unruly-town", "blocked-lane", "curves", "traffic-light", "pedestrian"),
    "roundabout",
]
_FINISHING = {
    "dagger.scenarios": _SCENARIOS,
    "dagger.episodes": 68,
    "dagger.demonstrations": 918,
    "dagger.focus": 0.8,
    "data.dropped": 0.2,
    "data.rerigged": 0.07,
    "model.encoder.mask_weight": 0.025,
}


def stages(out: Path) -> dict[str, dict[str, object]]:
    """The settings of each `fit`. Each has its own seed, so that it practises on other episodes."""
    return {
        "broad": {"config": "act-tiny", "trainer.max_steps": 11_000},
        "act-tiny": {
            "config": "act-tiny",
            "trainer.max_steps": 8500,
            "model.start_from": out / "broad.safetensors",
            "model.learning_rate": 0.0025,
            "seed_everything": 1,
            **_FINISHING,
        },
        "diffusion-tiny": {
            "config": "diffusion-tiny",
            "trainer.max_steps": 3500,
            "model.start_from": out / "act-tiny.safetensors",
            "model.learning_rate": 0.001,
            "data.path": out / "act-tiny/demonstrations",
            "seed_everything": 2,
            **_FINISHING,
        },
    }


def photo_stages(out: Path) -> dict[str, dict[str, object]]:
    shared = {"practice": "photo_practice", "data.batch_size": 64, "dagger.episodes": 32}
    finishing = {
        **shared,
        "dagger.scenarios": _PHOTO_SCENARIOS,
        "data.path": out / "broad-photo/demonstrations",
    }
    return {
        "broad-photo": {
            "config": "act-photo",
            "trainer.max_steps": 1700,
            "model.start_from": "act-tiny",
            "model.learning_rate": 0.0013,
            "seed_everything": 3,
            **shared,
        },
        "act-photo": {
            "config": "act-photo",
            "trainer.max_steps": 2700,
            "model.start_from": out / "broad-photo.safetensors",
            "model.learning_rate": 0.0012,
            "seed_everything": 4,
            **finishing,
        },
        "diffusion-photo": {
            "config": "diffusion-photo",
            "trainer.max_steps": 500,
            "model.start_from": out / "act-photo.safetensors",
            "model.learning_rate": 0.0003,
            "seed_everything": 5,
            **finishing,
        },
    }


def run(stage: str, *arguments: object) -> None:
    words = [str(each) for each in arguments]
    print(f"\ndrivepolicy {shlex.join(words)}", flush=True)
    if subprocess.run([sys.executable, "-m", "drivepolicy", *words], check=False).returncode:
        sys.exit(f"the stage {stage} failed, as shown above; run this again to go on from there")


def train(out: Path, photo: bool = False) -> None:
    for name, own in (photo_stages if photo else stages)(out).items():
        if not (policy := out / f"{name}.safetensors").exists():
            settings = {
                "practice": "practice",
                "data.batch_size": 96,
                **own,
                "trainer.default_root_dir": out / name,
                "ckpt_path": out / name / "last.ckpt",
            }
            configs = [f"--config={settings.pop(key)}" for key in ("config", "practice")]
            run(name, "fit", *configs, *(f"--{key}={value}" for key, value in settings.items()))
            write_bytes(policy, (out / name / "policy.safetensors").read_bytes())
        if name in TINY:
            run(name, "export", policy, policy.with_suffix(".onnx"))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="for the runs, the policies and their exports")
    parser.add_argument("--photo", action="store_true")
    train(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
