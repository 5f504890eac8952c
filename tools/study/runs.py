"""The study's policies, and their training."""

import csv
import json
import logging
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from drivepolicy.base.files import write_json, write_text
from drivepolicy.training.fit import fit

CODECS = "tools.study.codecs"

_BASE = Path(__file__).with_name("base.yaml")


@dataclass(frozen=True)
class Course:
    """A dataset, and how long and how often each policy trains on it."""

    drives: dict[str, int]  # of each family
    image_size: tuple[int, int]
    steps: int
    seeds: int


# Passing an obstacle that is 40 m away takes more precision than the short runs reach.
COURSES = {
    "fork": Course({"fork": 1000}, (48, 192), steps=9000, seeds=1),
    "roads": Course(
        {"fork": 250, "lead-brakes": 250, "curves": 250}, (32, 128), steps=2000, seeds=3
    ),
}

_SIZE = {"width": 64, "heads": 4, "feed_forward": 128}


def _head(name: str, **settings: Any) -> dict[str, Any]:
    return {"head": {"class_path": name, "init_args": {**_SIZE, **settings}}}


def _diffusion(**settings: Any) -> dict[str, Any]:
    base = {"denoiser": "transformer", "prediction": "sample", "layers": 2, "levels": 2, "draws": 4}
    return _head("DiffusionHead", **base | settings)


def _act(beta: float = 10.0) -> dict[str, Any]:
    return _head("ActHead", encoder_layers=1, decoder_layers=2, posterior_layers=1, beta=beta)


_MSE = _head("RegressionHead", layers=2, error="mse")
_MASKS = {"encoder.mask_weight": 0.05}
_CAMERA_TOKENS = {"backbone": "plainnet", "stride": 8, "width": 64}

# Each name is a course and a variant. The values are options of `fit`, after `--model.`.
VARIANTS: dict[str, dict[str, Any]] = {
    "fork/diffusion": {**_diffusion(), **_MASKS},
    "fork/act": {**_act(), **_MASKS},
    "fork/act-low-beta": {**_act(beta=0.01), **_MASKS},
    "fork/mse": {**_MSE, **_MASKS},
    "roads/diffusion": _diffusion(),
    "roads/act": _act(),
    "roads/mse": _MSE,
    "roads/noise": _diffusion(prediction="noise"),
    "roads/unet": _diffusion(denoiser="unet"),
    "roads/history": {**_diffusion(), "encoder.frames": 2},
    "roads/masks": {**_diffusion(), **_MASKS},
    "roads/camera-tokens": {
        **_diffusion(),
        "encoder": {"class_path": "CameraEncoder", "init_args": _CAMERA_TOKENS},
    },
    "roads/velocities": {**_diffusion(), "codec": f"{CODECS}.Velocities"},
    "roads/metres": {**_diffusion(), "codec": f"{CODECS}.Metres"},
    "roads/raw-yaw": {**_diffusion(), "codec": f"{CODECS}.RawYaw"},
}
_TRAINED_ONCE = ("roads/mse", "roads/masks")  # for orientation; no claim rests on them


@dataclass(frozen=True)
class Run:
    out: Path
    variant: str
    seed: int

    @property
    def course(self) -> str:
        return self.variant.partition("/")[0]

    @property
    def name(self) -> str:
        return self.variant.partition("/")[2]

    @property
    def data(self) -> Path:
        return self.out / "data" / self.course

    @property
    def folder(self) -> Path:
        return self.out / "runs" / f"{self.variant}-{self.seed}"

    @property
    def losses(self) -> Path:
        """Exists once training has finished."""
        return self.folder / "losses.json"


def claim(out: Path) -> None:
    """Refuse to go on with runs that other settings began."""
    courses = {name: (c.drives, c.image_size, c.steps) for name, c in COURSES.items()}
    settings, path = repr((VARIANTS, courses, _BASE.read_text("utf-8"))), out / "settings.txt"
    if path.exists() and path.read_text("utf-8") != settings:
        raise SystemExit(f"{out} holds a study with other settings; name a new folder")
    write_text(path, settings)


def runs_of(out: Path, variant: str) -> list[Run]:
    seeds = 1 if variant in _TRAINED_ONCE else COURSES[variant.partition("/")[0]].seeds
    return [Run(out, variant, seed) for seed in range(seeds)]


def train(accelerator: str, run: Run) -> None:
    """Goes on from where an earlier call stopped."""
    options = {f"model.{key}": value for key, value in VARIANTS[run.variant].items()}
    options |= {
        "seed_everything": run.seed,
        "model.image_size": COURSES[run.course].image_size,
        "data.path": str(run.data),
        "trainer.default_root_dir": str(run.folder),
        "trainer.max_steps": COURSES[run.course].steps,
        "trainer.accelerator": accelerator,
    }
    if (last := run.folder / "last.ckpt").exists():
        options["ckpt_path"] = str(last)
    torch.set_num_threads(1)
    logging.disable(logging.INFO)
    words = [f"--{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in options.items()]
    fit(["--config", str(_BASE), *words])
    write_json(run.losses, _last_losses(run.folder))


def _last_losses(run: Path) -> dict[str, float]:
    rows = []
    for table in sorted(run.glob("logs/*/metrics.csv"), key=lambda path: path.stat().st_mtime):
        with table.open() as file:
            rows += csv.DictReader(file)
    names = [name for row in rows[-1:] for name in row if name.startswith("train/")]
    return {n.removeprefix("train/"): fmean(float(row[n]) for row in rows[-20:]) for n in names}
