"""The study's policies, and their training."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

from drivepolicy.base.files import write_json

FAMILIES = ("fork", "lead-brakes", "curves")
CODECS = "tools.study.codecs"

_SIZE = {"width": 64, "heads": 4, "feed_forward": 128}


def _head(name: str, **settings: Any) -> dict[str, Any]:
    return {"head": {"class_path": name, "init_args": {**_SIZE, **settings}}}


def _diffusion(**settings: Any) -> dict[str, Any]:
    return _head("DiffusionHead", layers=2, levels=2, draws=4, **settings)


def _act(**settings: Any) -> dict[str, Any]:
    return _head("ActHead", encoder_layers=1, decoder_layers=2, posterior_layers=1, **settings)


_CAMERA_TOKENS = {"backbone": "plainnet", "stride": 8, "width": 64}

# Options of `fit`, after `--model.`. The slowest come first, so that no core idles at the end.
VARIANTS: dict[str, dict[str, Any]] = {
    "history": {**_diffusion(), "encoder.frames": 2},
    "unet": _diffusion(denoiser="unet"),
    "unet-noise": _diffusion(denoiser="unet", prediction="noise"),
    "camera-tokens": {
        **_diffusion(),
        "encoder": {"class_path": "CameraEncoder", "init_args": _CAMERA_TOKENS},
    },
    "masks": {**_diffusion(), "encoder.mask_weight": 0.05},
    "diffusion": _diffusion(),
    "noise": _diffusion(prediction="noise"),
    "no-ema": {**_diffusion(), "ema": False},
    "velocities": {**_diffusion(), "codec": f"{CODECS}.Velocities"},
    "metres": {**_diffusion(), "codec": f"{CODECS}.Metres"},
    "raw-yaw": {**_diffusion(), "codec": f"{CODECS}.RawYaw"},
    "act": _act(),
    "act-low-beta": _act(beta=0.01),
    "mse": _head("RegressionHead", layers=2, error="mse"),
    "l1": _head("RegressionHead", layers=2, error="l1"),
}


def folder_of(out: Path, variant: str, seed: int) -> Path:
    return out / "runs" / f"{variant}-{seed}"


def is_trained(run: Path) -> bool:
    return (run / "trained.json").exists()


def train(out: Path, steps: int, accelerator: str, job: tuple[str, int]) -> None:
    """One `fit` on one thread. It goes on from where an earlier one stopped."""
    (variant, seed), run = job, folder_of(out, *job)
    options = {f"model.{key}": value for key, value in VARIANTS[variant].items()}
    options |= {"data.path": str(out / "data"), "seed_everything": seed}
    options |= {"trainer.default_root_dir": str(run), "trainer.max_steps": steps}
    options |= {"trainer.accelerator": accelerator}
    if (run / "last.ckpt").exists():
        options["ckpt_path"] = str(run / "last.ckpt")
    command = [sys.executable, "-m", "drivepolicy", "fit"]
    command += ["--config", str(Path(__file__).with_name("base.yaml"))]
    command += [f"--{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in options.items()]
    result = subprocess.run(
        command, env={**os.environ, "OMP_NUM_THREADS": "1"}, capture_output=True, text=True
    )
    if result.returncode:
        raise RuntimeError(f"training {run} failed:\n{result.stderr[-2000:]}")
    write_json(run / "trained.json", _last_losses(run))


def _last_losses(run: Path) -> dict[str, float]:
    rows = []
    for table in sorted(run.glob("logs/*/metrics.csv"), key=lambda path: path.stat().st_mtime):
        with table.open() as file:
            rows += csv.DictReader(file)
    names = [name for name in rows[-1] if name.startswith("train/")]
    return {n.removeprefix("train/"): fmean(float(row[n]) for row in rows[-20:]) for n in names}
