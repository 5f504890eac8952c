"""Closed-loop results, and what follows from them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from statistics import fmean, median
from typing import Any

from drivepolicy.control.execution import Execution
from drivepolicy.evaluation.trace import Trace
from drivepolicy.metrics.intervals import (
    Interval,
    mean_interval,
    paired_rate_interval,
    poisson_interval,
    wilson_interval,
)
from drivepolicy.metrics.score import Terms
from drivepolicy.render.sources import ImageSource
from drivepolicy.sim.loop import Outcome
from drivepolicy.world.planner import Needs
from drivepolicy.world.trajectory import Trajectory
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

SHORT_LOGS = "logs under 10 m"  # standing still may pass them, so they stay out of the headline


@dataclass(frozen=True)
class EpisodeResult:
    scenario: str
    seed: int
    group: str  # the row of the table that it counts in
    outcome: Outcome
    terms: Terms
    steps: int
    metres: float  # along the route
    tracking_error: float | None  # m
    top_speed: float  # m/s
    error: str | None
    plans: list[Trajectory]  # enough to replay the episode without its planner
    plan_seconds: list[float]
    invalid_views: int = 0  # plans made from photos that were reprojected too far
    unfamiliar_cameras: str = ""
    vehicle: Vehicle = DEFAULT_VEHICLE
    hung: bool = False  # the error is that a plan did not come in time
    trace: Trace | None = None  # for the report

    @property
    def success(self) -> bool:
        return self.outcome == "completed"

    @property
    def score(self) -> float:
        """nuPlan's has no term for a red light or the route, so alone it flatters a failure."""
        return self.nuplan_score if self.success else 0.0

    @property
    def nuplan_score(self) -> float:
        return 0.0 if self.outcome == "planner-error" else self.terms.score

    def as_json(self) -> dict[str, Any]:
        names = (
            "scenario",
            "seed",
            "success",
            "outcome",
            "score",
            "nuplan_score",
            "steps",
            "metres",
            "tracking_error",
            "error",
            "invalid_views",
        )
        return {**{name: getattr(self, name) for name in names}, "terms": asdict(self.terms)}


@dataclass(frozen=True)
class Summary:
    episodes: int
    success_rate: float
    success_interval: Interval
    score: float
    nuplan_score: float
    terms: dict[str, float]
    tracking_error: float | None
    km: float
    km_per_failure: float | None  # None without a failure
    km_per_failure_interval: tuple[float, float | None]  # likewise its upper end


def summarise(episodes: Sequence[EpisodeResult]) -> Summary:
    """Every episode counts, however it ended."""
    successes, terms = sum(e.success for e in episodes), [asdict(e.terms) for e in episodes]
    errors = [e.tracking_error for e in episodes if e.tracking_error is not None]
    km, failures = sum(e.metres for e in episodes) / 1000, len(episodes) - successes
    return Summary(
        episodes=len(episodes),
        success_rate=successes / len(episodes),
        success_interval=wilson_interval(successes, len(episodes)),
        score=fmean(episode.score for episode in episodes),
        nuplan_score=fmean(episode.nuplan_score for episode in episodes),
        terms={name: fmean(row[name] for row in terms) for name in terms[0]},
        tracking_error=fmean(errors) if errors else None,
        km=km,
        km_per_failure=km / failures if failures else None,
        km_per_failure_interval=poisson_interval(km, failures),
    )


@dataclass(frozen=True)
class DriveResult:
    planner: str
    images: str
    privileged: bool
    execution: Execution
    notes: list[str]
    episodes: list[EpisodeResult]
    # With these two, a replay can make the planner's observations again.
    needs: Needs
    image_source: ImageSource

    @property
    def plan_ms(self) -> float | None:
        seconds = [value for episode in self.episodes for value in episode.plan_seconds]
        return 1000 * median(seconds) if seconds else None

    @property
    def counted(self) -> list[EpisodeResult]:
        return [episode for episode in self.episodes if episode.group != SHORT_LOGS]

    @property
    def headline(self) -> Summary | None:
        return summarise(self.counted) if self.counted else None

    def groups(self) -> dict[str, Summary]:
        names = dict.fromkeys(episode.group for episode in self.episodes)
        return {name: summarise([e for e in self.episodes if e.group == name]) for name in names}

    def worst_first(self) -> list[int]:
        """Indices into `episodes`."""
        ranks = [(episode.success, episode.nuplan_score) for episode in self.episodes]
        return sorted(range(len(ranks)), key=ranks.__getitem__)

    def as_json(self) -> dict[str, Any]:
        headline = self.headline
        return {
            "planner": self.planner,
            "images": self.images,
            "privileged": self.privileged,
            "execution": asdict(self.execution),
            "notes": self.notes,
            **(asdict(headline) if headline else dict.fromkeys(x.name for x in fields(Summary))),
            "plan_ms": self.plan_ms,
            "groups": {name: asdict(summary) for name, summary in self.groups().items()},
            "episodes": [episode.as_json() for episode in self.episodes],
        }


@dataclass(frozen=True)
class Difference:
    """`planner` less `baseline`, episode by episode, with 95% intervals."""

    planner: str
    baseline: str
    success_rate: float
    success_interval: Interval
    score: float
    score_interval: Interval


def difference(result: DriveResult, baseline: DriveResult) -> Difference:
    pairs = list(zip(result.counted, baseline.counted, strict=True))
    outcomes = [a.success - b.success for a, b in pairs]
    scores = [a.score - b.score for a, b in pairs]
    return Difference(
        result.planner,
        baseline.planner,
        fmean(outcomes),
        paired_rate_interval(outcomes.count(1), outcomes.count(-1), len(pairs)),
        fmean(scores),
        mean_interval(scores),
    )


def differences(results: Sequence[DriveResult]) -> list[Difference]:
    """Of each from the first."""
    return [difference(result, results[0]) for result in results[1:] if result.counted]


def results_as_json(results: Sequence[DriveResult]) -> dict[str, Any]:
    if len(results) == 1:
        return results[0].as_json()
    return {
        "planners": [result.as_json() for result in results],
        "differences": [asdict(each) for each in differences(results)],
    }
