"""Open-loop results: means over samples, with intervals from resampling scenes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from drivepolicy.evaluation.frame_checks import frame_warning
from drivepolicy.evaluation.plans import Given
from drivepolicy.evaluation.sample_metrics import Measured, Truth
from drivepolicy.metrics import plan_quality
from drivepolicy.metrics.intervals import scene_interval
from drivepolicy.metrics.paths import lengths
from drivepolicy.metrics.protocols import HORIZONS, PROTOCOLS, OpenLoopProtocol, over_time

MANOEUVRES = ("straight", "turning", "standing")
_WORST = 10  # samples to list
_SPEEDS = (0, 2, 5, 10, np.inf)  # m/s


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None  # None with few scenes, or with all samples alike
    samples: int


@dataclass(frozen=True)
class ProtocolResult:
    samples: int
    expected_samples: int | None  # the protocol's whole set; None where that cannot be known
    partial: bool
    l2: list[float] | None  # m at 1, 2 and 3 s; None without samples
    collision_percent: list[float] | None  # likewise, and None without boxes
    mean_l2: Estimate | None  # of those three
    mean_collision_percent: Estimate | None


@dataclass(frozen=True)
class Slice:
    samples: int
    figures: dict[str, Estimate]  # those that apply


@dataclass(frozen=True)
class OpenLoopResult:
    planner: str
    given: Given
    protocols: dict[str, ProtocolResult]
    # The rest is of the samples that have six more keyframes.
    slices: dict[str, Slice]  # "all", each of `MANOEUVRES`, and bands of speed
    error_by_step: list[float]  # m
    worst: dict[str, float]  # the tokens with the largest mean error, in metres
    notes: list[str]
    by_sample: dict[str, np.ndarray]  # columns, with NaN where a figure does not apply

    def as_json(self) -> dict[str, Any]:
        content = asdict(self)
        del content["by_sample"]
        return {"planner": content.pop("planner"), **content.pop("given"), **content}


def summarise(
    truth: Truth, measured: Measured, expected: Mapping[str, int | None]
) -> OpenLoopResult:
    """`expected` is the size of each protocol's whole set."""
    protocols, columns, whole = {}, _beyond_the_papers(truth, measured), truth.whole
    for name, count in expected.items():
        l2, collisions = at_horizons(PROTOCOLS[name], measured)
        means = [estimate_of(x.mean(axis=1), truth.scenes) for x in (l2, collisions)]
        samples = means[0].samples if means[0] else 0
        protocols[name] = ProtocolResult(
            samples, count, samples != count, _mean_row(l2), _mean_row(collisions), *means
        )
        columns[f"l2_{name}"] = l2.mean(axis=1)
        columns[f"collision_percent_{name}"] = collisions.mean(axis=1)

    slices = {}
    for name, chosen in _slices(truth).items():
        found = {
            k: estimate_of(np.where(chosen, x, np.nan), truth.scenes) for k, x in columns.items()
        }
        slices[name] = Slice(int(chosen.sum()), {key: x for key, x in found.items() if x})
    errors = lengths(measured.paths - truth.paths)
    ranked = np.argsort(-errors.mean(axis=1))[: min(_WORST, whole.sum())]  # NaN sorts last
    hint = frame_warning(measured.paths[whole], truth.paths[whole])
    return OpenLoopResult(
        measured.plans.name,
        measured.plans.given,
        protocols,
        slices,
        _mean_row(errors) or [],
        {truth.sample_ids[i]: float(errors[i].mean()) for i in ranked},
        [*measured.plans.notes, *([hint] if hint else [])],
        _by_sample(truth, columns),
    )


def _by_sample(truth: Truth, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    names = {"token": np.array(truth.sample_ids)}
    names |= {} if truth.scenes is None else {"scene": truth.scenes, "speed": truth.speeds}
    manoeuvres = plan_quality.manoeuvres(truth.at_full_size(truth.paths))
    figures = {
        name: values if name.endswith(tuple(PROTOCOLS)) else np.where(truth.whole, values, np.nan)
        for name, values in columns.items()
    }
    return {**names, "manoeuvre": np.where(truth.whole, manoeuvres, ""), **figures}


def at_horizons(protocol: OpenLoopProtocol, measured: Measured) -> tuple[np.ndarray, np.ndarray]:
    """L2 and percent of collision, each [sample, 3]."""
    errors, hits = measured.steps[protocol.name]
    return (
        over_time(errors, protocol.l2)[:, HORIZONS],
        over_time(hits, protocol.collisions)[:, HORIZONS],
    )


def estimate_of(values: np.ndarray, scenes: np.ndarray | None) -> Estimate | None:
    """Of the values that are not NaN."""
    if not (known := ~np.isnan(values)).any():
        return None
    interval = None if scenes is None else scene_interval(values[known], scenes[known])
    return Estimate(float(values[known].mean()), interval, int(known.sum()))


def _mean_row(rows: np.ndarray) -> list[float] | None:
    known = rows[~np.isnan(rows).any(axis=1)]
    return known.mean(axis=0).tolist() if len(known) else None


def _beyond_the_papers(truth: Truth, measured: Measured) -> dict[str, np.ndarray]:
    paths = measured.paths
    full_size = truth.at_full_size(paths), truth.at_full_size(truth.paths)
    lengthwise, sideways = truth.scales * plan_quality.error_parts(*full_size)
    undrivable = plan_quality.undrivable(paths, truth.times, truth.speeds, truth.wheelbases)
    columns = {
        "error": lengths(paths - truth.paths).mean(axis=1),
        "lengthwise_error": lengthwise,
        "sideways_error": sideways,
        "path_error": measured.path_errors,
        "distance_percent": 100.0 * plan_quality.distance_share(*full_size),
        "heading_error": plan_quality.heading_error(*full_size),
        "off_road_percent": 100.0 * measured.off_road,
        "undrivable_percent": 100.0 * undrivable,
    }
    if measured.candidates:
        rows = list(map(plan_quality.best_and_spread, measured.candidates, truth.paths))
        columns |= dict(zip(("min_ade", "min_fde", "diversity"), np.transpose(rows), strict=True))
    return columns


def _slices(truth: Truth) -> dict[str, np.ndarray]:
    manoeuvres = plan_quality.manoeuvres(truth.at_full_size(truth.paths))
    first_steps = lengths(truth.paths[:, 0]) / truth.times[:, 0]
    speeds = np.where(np.isnan(truth.speeds), first_steps, truth.speeds)
    slices = {"all": truth.whole, **{name: manoeuvres == name for name in MANOEUVRES}}
    for low, high in pairwise(_SPEEDS):
        name = f"{low}-{high} m/s" if np.isfinite(high) else f"over {low} m/s"
        slices[name] = (low <= speeds) & (speeds < high)
    return {name: chosen & truth.whole for name, chosen in slices.items()}
