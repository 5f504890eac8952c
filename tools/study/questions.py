"""The study's tables. Every cell names the measurement that fills it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from drivepolicy.control.execution import Execution

Measure = Literal["losses", "forks", "test-forks", "open-loop", "closed-loop", "time"]


@dataclass(frozen=True)
class Row:
    label: str
    variant: str
    planning: dict[str, Any] = field(default_factory=dict)
    memory: Literal["none", "noise", "both"] = "both"  # of its noise, and of its last plan
    averaged: bool = True
    execution: Execution = field(default_factory=Execution)
    skip: tuple[Measure, ...] = ()  # these would repeat another row, or take hours


@dataclass(frozen=True)
class Column:
    label: str
    measure: Measure
    key: str
    digits: int = 0
    scale: float = 1.0


@dataclass(frozen=True)
class Question:
    name: str
    rows: list[Row]
    columns: list[Column]


def _percent(label: str, measure: Measure, key: str | None = None) -> Column:
    return Column(f"{label}, %", measure, key or label, scale=100.0)


def _steps(sampler: str, steps: int) -> dict[str, Any]:
    return {"sampler": sampler, "sampling_steps": steps}


_SUCCESS = _percent("success", "closed-loop")
_BY_FAMILY = [_percent(family, "closed-loop") for family in ("fork", "lead-brakes", "curves")]
_ERROR = Column("error, m", "open-loop", "error", 2)
_BEST = Column("best of 16, m", "open-loop", "best_error", 2)
_DIVERSITY = Column("spread, m", "open-loop", "diversity", 2)
_TIME = Column("one plan, ms", "time", "ms", 1)
_JERK = Column("jerk, m/s³", "closed-loop", "jerk", 2)
_WAYS = [_percent(way, "forks") for way in ("left", "right", "obstacle", "off-road")]

_SAMPLERS = [("ddpm", 100), *(("ddim", n) for n in (15, 10, 5, 2)), ("dpm-solver", 5)]
_NAMES = {"ddpm": "DDPM", "ddim": "DDIM", "dpm-solver": "DPM-Solver++"}
LATENCIES = (0.0, 0.2, 0.5)
_SAMPLED = {"temperature": 1.0}

MODES = Question(
    "modes",
    [
        Row("regression, MSE", "fork/mse"),
        Row("ACT, z = 0", "fork/act"),
        Row("ACT, z sampled", "fork/act", _SAMPLED),
        Row("ACT with β = 0.01, z = 0", "fork/act-low-beta"),
        Row("ACT with β = 0.01, z sampled", "fork/act-low-beta", _SAMPLED),
        Row("diffusion, DDIM 10", "fork/diffusion"),
        Row("diffusion, DDIM 2", "fork/diffusion", _steps("ddim", 2)),
        Row("diffusion, DDIM 5", "fork/diffusion", _steps("ddim", 5)),
        Row("diffusion, DPM-Solver++ 10", "fork/diffusion", _steps("dpm-solver", 10)),
        Row("diffusion, DDPM 100", "fork/diffusion", _steps("ddpm", 100), skip=("closed-loop",)),
        Row("lane follower, blind to traffic", "fork/lane-follower", skip=("forks",)),
    ],
    [*_WAYS, _percent("forks with both sides", "forks", "both"), _SUCCESS],
)
UNSEEN = Question(
    "modes on the test pool",
    [row for row in MODES.rows if row.label.endswith(("MSE", "DDIM 10", "++ 10"))],
    [replace(column, measure="test-forks") for column in _WAYS],
)
LATENTS = Question(
    "latents",
    [Row("β = 10", "fork/act"), Row("β = 0.01", "fork/act-low-beta")],
    [Column("KL, nats", "losses", "kl", 4), Column("active of 32", "losses", "active_latents", 1)],
)
COMMITMENT = Question(
    "commitment",
    [
        Row("one plan, fresh noise", "fork/diffusion", memory="none"),
        Row("one plan, noise held", "fork/diffusion"),
        Row("one plan, noise held, temperature 0.3", "fork/diffusion", {"temperature": 0.3}),
        Row("chosen from 16, fresh noise", "fork/diffusion", {"plans": 16}, "none"),
        Row("chosen from 16, noise held", "fork/diffusion", {"plans": 16}, "noise"),
        Row(
            "chosen from 16, noise held, keeping to the last path", "fork/diffusion", {"plans": 16}
        ),
    ],
    [_SUCCESS, _JERK],
)
SAMPLERS = Question(
    "samplers",
    [
        Row(f"{label}, {_NAMES[sampler]} {steps}", variant, _steps(sampler, steps))
        for label, variant in (("sample", "roads/diffusion"), ("noise", "roads/noise"))
        for sampler, steps in _SAMPLERS
    ],
    [_ERROR, _BEST, _DIVERSITY, _TIME],
)
HEADS = Question(
    "heads",
    [
        Row("transformer, sample", "roads/diffusion"),
        Row("transformer, noise", "roads/noise"),
        Row("U-Net, sample", "roads/unet"),
        Row("transformer, sample, temperature 0.3", "roads/diffusion", {"temperature": 0.3}),
        Row("transformer, sample, without EMA", "roads/diffusion", averaged=False),
        Row(
            "transformer, sample, chosen from 16",
            "roads/diffusion",
            {"plans": 16},
            skip=("open-loop",),
        ),
        Row("ACT, z = 0", "roads/act"),
        Row("regression, MSE", "roads/mse"),
        Row("constant velocity", "roads/constant-velocity", skip=("time",)),
        Row("lane follower, blind to traffic", "roads/lane-follower", skip=("open-loop", "time")),
    ],
    [_ERROR, *_BY_FAMILY, _SUCCESS, _TIME],
)
EXECUTION = Question(
    "execution",
    [
        Row(f"{head}, {mode}, {latency:g} s", variant, execution=Execution(mode, latency=latency))
        for head, variant in (("ACT", "roads/act"), ("diffusion", "roads/diffusion"))
        for mode in ("chunk", "receding", "ensemble")
        for latency in LATENCIES
    ],
    [_SUCCESS, _JERK, Column("plans a second", "closed-loop", "calls", 2)],
)
ENCODERS = Question(
    "encoders",
    [
        Row("top view, one frame", "roads/diffusion"),
        Row("top view, two frames", "roads/history"),
        Row("top view, with masks", "roads/masks"),
        Row("camera tokens", "roads/camera-tokens"),
    ],
    [_ERROR, *_BY_FAMILY, _SUCCESS, _TIME],
)
CODECS = Question(
    "codecs",
    [
        Row("positions, min-max, (cos, sin)", "roads/diffusion"),
        Row("velocities", "roads/velocities"),
        Row("no normalisation", "roads/metres"),
        Row("raw yaw", "roads/raw-yaw"),
    ],
    [_ERROR, _DIVERSITY, _SUCCESS, _JERK],
)
QUESTIONS = [MODES, UNSEEN, LATENTS, COMMITMENT, SAMPLERS, HEADS, EXECUTION, ENCODERS, CODECS]
