"""PDMS and EPDMS over a dataset's samples, with the expert as the reference for progress."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from drivepolicy.base.choices import NavsimProtocol
from drivepolicy.base.errors import InputError
from drivepolicy.base.progress import progress
from drivepolicy.base.seeds import derive_seed
from drivepolicy.data.dataset import Sample
from drivepolicy.evaluation.plans import Given, Plans
from drivepolicy.evaluation.summaries import Estimate, estimate_of
from drivepolicy.metrics.pdm.rollout import roll_out
from drivepolicy.metrics.pdm.score import Earlier, Terms, epdms_terms, pdms_terms, score_of
from drivepolicy.metrics.pdm.surroundings import surroundings_of
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.world.trajectory import WAYPOINT_TIMES

_ADJACENT = 0.55  # s: samples further apart have no extended comfort


@dataclass(frozen=True)
class NavsimResult:
    planner: str
    given: Given
    protocol: NavsimProtocol
    expected_samples: int
    score: Estimate
    terms: dict[str, Estimate | None]  # None for one that the dataset cannot give
    by_sample: dict[str, dict[str, float]]  # for the score and each term, by token

    def as_json(self) -> dict[str, Any]:
        return {
            "samples": self.score.samples,
            "expected_samples": self.expected_samples,
            "partial": self.score.samples < self.expected_samples,
            "score": self.score.value,
            "interval": self.score.interval,
            "terms": {name: term.value for name, term in self.terms.items() if term},
            "absent_terms": [name for name, term in self.terms.items() if not term],
        }


def navsim_samples(samples: Sequence[Sample], protocol: NavsimProtocol) -> list[Sample]:
    """Those that can be scored."""
    whole = [sample for sample in samples if sample.keyframes_left >= len(WAYPOINT_TIMES)]
    if found := [x for x in whole if x.header.has_map and x.header.has_boxes]:
        return found
    raise InputError(
        f"{protocol} needs a map, boxes and 4 s of log after a sample, and none of these "
        f"{len(samples)} samples has all three; choose another `protocol`"
    )


def score_navsim(
    planners: Sequence[Plans], samples: Sequence[Sample], protocol: NavsimProtocol
) -> list[NavsimResult]:
    """On those of `navsim_samples` that the first planner has a plan for, as the others must."""
    if not planners[0].poses:
        raise InputError(
            f"{protocol} needs poses with headings up to 4 s, which {planners[0].name} does not "
            "give; each plan must be eight of (x, y, yaw) in the ego frame, 0.5 s apart"
        )
    if not (planned := [sample for sample in samples if sample.id in planners[0].poses]):
        raise InputError(
            f"{planners[0].name} has no plan for any of the {len(samples)} samples that have a "
            "map, boxes and 4 s of log after them"
        )
    rows = [
        _terms_at(sample, before, planners, protocol)
        for sample, before in progress(
            list(zip(planned, [None, *planned], strict=False)), f"scoring {protocol}"
        )
    ]
    terms = {name: np.array([row[name] for row in rows]).T for name in rows[0]}  # [planner, sample]
    scores, ids = score_of(terms), [sample.id for sample in planned]
    scenes = np.array([sample.header.name for sample in planned])
    results = []
    for i, plans in enumerate(planners):
        score = estimate_of(scores[i], scenes)
        assert score is not None
        columns = {protocol: scores[i], **{name: values[i] for name, values in terms.items()}}
        results.append(
            NavsimResult(
                plans.name,
                plans.given,
                protocol,
                len(samples),
                score,
                {name: estimate_of(values[i], scenes) for name, values in terms.items()},
                {name: dict(zip(ids, x.tolist(), strict=True)) for name, x in columns.items()},
            )
        )
    return results


def reference_plan(sample: Sample) -> np.ndarray:
    """[8, 3]: the expert's, where NAVSIM has PDM-Closed's."""
    expert = Expert()
    expert.reset(derive_seed(sample.id))
    return expert.plan_from_state(sample.scene.state(sample.keyframe)).at(WAYPOINT_TIMES)


def _terms_at(
    sample: Sample, before: Sample | None, planners: Sequence[Plans], protocol: NavsimProtocol
) -> Terms:
    def plans_at(sample: Sample) -> np.ndarray:
        return np.array([plans.poses[sample.id] for plans in planners])

    around = surroundings_of(sample.scene, sample.keyframe)
    if protocol == "pdms":
        return pdms_terms(plans_at(sample), reference_plan(sample), around)
    earlier = None
    if before is not None and before.header == sample.header:
        then = sample.scene.state(before.keyframe)
        if 0 < (elapsed := around.state.time - then.time) <= _ADJACENT:
            earlier = Earlier(roll_out(plans_at(before), then), elapsed)
    return epdms_terms(plans_at(sample), reference_plan(sample), around, earlier)
