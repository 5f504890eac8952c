"""Scores plans on the samples that have one, and says what was left out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.evaluation.plans import Given, Plans
from drivepolicy.evaluation.sample_metrics import measure_on_logged_plans, measure_on_samples
from drivepolicy.evaluation.summaries import OpenLoopResult, summarise
from drivepolicy.metrics.intervals import FEWEST
from drivepolicy.metrics.paths import STEPS
from drivepolicy.metrics.protocols import OpenLoopProtocol

if TYPE_CHECKING:
    from drivepolicy.data.dataset import Sample
    from drivepolicy.evaluation.navsim import NavsimResult

# nuScenes' validation split, on which the papers report: its keyframes, and those with a future.
PAPERS_SAMPLES, _PAPERS_WHOLE_FUTURES = 6019, 5119


@dataclass(frozen=True)
class Scores:
    results: Sequence[OpenLoopResult]  # the planner's, then its baselines' on the same samples
    samples: int  # in the split, or in the file of logged plans
    missing_plans: int
    unmatched_plans: int
    notes: Sequence[str]
    navsim: Sequence["NavsimResult"] = ()  # likewise, under pdms or epdms

    def as_json(self) -> dict[str, Any]:
        own, *baselines = everyone = [result.as_json() for result in self.results]
        for content, result in zip(everyone, self.navsim, strict=False):
            content["protocols"][result.protocol] = result.as_json()
        counts = {name: getattr(self, name) for name in ("missing_plans", "unmatched_plans")}
        notes = [*own["notes"], *self.notes]
        return {**own, "samples": self.samples, **counts, "notes": notes, "baselines": baselines}


def score_on_samples(
    planners: Sequence[Plans], samples: Sequence["Sample"], protocols: Sequence[OpenLoopProtocol]
) -> Scores:
    """On the samples that the first planner has a plan for, which the others must have too."""
    planned = [sample for sample in samples if sample.id in planners[0].points]
    truth, measured = measure_on_samples(planners, planned, protocols)
    expected = {p.name: sum(p.covers(s.keyframes_left) for s in samples) for p in protocols}
    results = [summarise(truth, each, expected) for each in measured]
    return _scores(results, planners[0], len(samples), len(planned), [])


def score_on_logged_plans(
    plans: Plans, logged: Plans, protocols: Sequence[OpenLoopProtocol]
) -> Scores:
    whole = [sample_id for sample_id in logged.points if sample_id not in logged.cut_short]
    if len(whole) in (0, PAPERS_SAMPLES):
        raise InputError(
            f"{logged.name} must hold 3 s of what was driven, which no scene's last six samples "
            "have; leave those out"
        )
    sample_ids = matching(plans, whole, logged.name)
    still = dict.fromkeys(sample_ids, np.zeros((STEPS, 2)))
    baseline = Plans("stand-still", "lidar", still, given=Given("none", False, False))
    truth, measured = measure_on_logged_plans([plans, baseline], logged, sample_ids, protocols)
    count, with_tails = len(whole), len(logged.points) if logged.cut_short else None
    with_tails = PAPERS_SAMPLES if count == _PAPERS_WHOLE_FUTURES else with_tails
    expected: Mapping[str, int | None] = {
        protocol.name: count if protocol.whole_futures_only else with_tails
        for protocol in protocols
    }
    notes = ["Collisions and the baselines that need ego state take a dataset."]
    if count != _PAPERS_WHOLE_FUTURES:
        notes.append(f"The papers score {_PAPERS_WHOLE_FUTURES} samples, so this does not compare.")
    if not all(protocol.whole_futures_only for protocol in protocols):
        notes.append(
            "UniAD also counts each scene's last six samples, with their absent steps as zero. A "
            "file of logged plans lacks them, so figures under uniad are higher than its own."
        )
    if plans.frame != logged.frame:
        notes.append("The files' frames differ. Without calibration that costs a few centimetres.")
    results = [summarise(truth, each, expected) for each in measured]
    return _scores(results, plans, count, len(sample_ids), notes)


def matching(plans: Plans, sample_ids: Collection[str], source: str) -> list[str]:
    if not (found := [sample_id for sample_id in sample_ids if sample_id in plans.points]):
        raise InputError(
            f"none of the {len(plans.points)} plans in {plans.name} is for a sample of {source}: "
            f"it has tokens such as '{next(iter(plans.points))}', not '{next(iter(sample_ids))}'"
        )
    return found


def _scores(
    results: Sequence[OpenLoopResult], plans: Plans, samples: int, planned: int, notes: list[str]
) -> Scores:
    missing, unmatched = samples - planned, len(plans.points) - planned
    gaps = [f"{missing} of {samples} samples have no plan."] * bool(missing)
    gaps += [f"{unmatched} of {len(plans.points)} plans match no sample."] * bool(unmatched)
    scored, whole = results[0].protocols.values(), results[0].slices["all"]
    if not whole.samples:
        gaps.append("No sample with a plan has six more keyframes, which most figures need.")
    if any(x.mean_l2 and x.mean_l2.value and not x.mean_l2.interval for x in scored):
        gaps.append(f"An interval takes a dataset with {FEWEST} scenes or more in the split.")
    if any(
        x.mean_collision_percent and x.mean_collision_percent.samples < x.samples for x in scored
    ):
        counts = (f"{x.samples}" for p in scored if (x := p.mean_collision_percent))
        gaps.append(f"Collision rates are of the {' / '.join(counts)} samples that have boxes.")
    if (mapped := whole.figures.get("off_road_percent")) and mapped.samples < whole.samples:
        gaps.append(f"Leaving the road is of the {mapped.samples} samples that have a map.")
    return Scores(results, samples, missing, unmatched, [*gaps, *notes])
