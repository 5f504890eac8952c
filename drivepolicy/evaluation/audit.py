"""Finds out what a planner depends on, by spoiling its inputs one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.seeds import derive_rng
from drivepolicy.data.dataset import Sample
from drivepolicy.evaluation.asking import Alteration
from drivepolicy.evaluation.open_loop import Pool, make_altered_plans
from drivepolicy.evaluation.plans import Given
from drivepolicy.evaluation.sample_metrics import measure_on_samples
from drivepolicy.evaluation.summaries import Estimate, at_horizons, estimate_of
from drivepolicy.geometry.cameras import Rig
from drivepolicy.metrics.paths import lengths
from drivepolicy.metrics.protocols import OpenLoopProtocol
from drivepolicy.render.sources import BLANK, ImageSource
from drivepolicy.world.observation import GREY, Observation, PastFrame
from drivepolicy.world.planner import AnyPlanner, Needs, PrivilegedPlanner, needs_of
from drivepolicy.world.route import Command

_UNMOVED = 0.02  # m: the mean shift of plans that ignore an input
_WORSE, _FAR_WORSE = 0.1, 0.5  # shares of L2; few scenes make any interval wide

Verdict = Literal["depends on", "reacts to", "ignores"]
_VERDICTS: tuple[Verdict, ...] = ("depends on", "reacts to", "ignores")


@dataclass(frozen=True)
class Trial:
    change: str
    subject: str  # the input that was changed
    l2: float  # m: the protocol's mean of 1, 2 and 3 s
    rise: Estimate  # of L2, sample by sample
    shift: float  # m: how far the plans moved, on average
    verdict: Verdict


@dataclass(frozen=True)
class Audit:
    planner: str
    given: Given
    protocol: str
    samples: int
    expected_samples: int
    l2: float  # with nothing changed
    trials: list[Trial]
    statement: str
    notes: list[str]


def audit(
    planner: AnyPlanner,
    name: str,
    samples: Sequence[Sample],
    donors: Sequence[Sample],
    images: ImageSource,
    protocol: OpenLoopProtocol,
    pool: Pool | None = None,
) -> Audit:
    """`donors` are the samples, of any split, that may lend their images."""
    if isinstance(planner, PrivilegedPlanner):
        raise InputError(f"{name} is privileged, so it has no inputs to change; name another")
    if images == BLANK:
        raise InputError(
            "`images='blank'` leaves nothing to take away; the audit tries that itself"
        )
    if not (covered := [sample for sample in samples if protocol.covers(sample.keyframes_left)]):
        raise InputError(f"{protocol.name} needs samples with 3 s of future, and none has that")
    needs, changes, notes = needs_of(planner), _state_changes(), []
    changes |= {(f"{name} zero", name): partial(_without_extra, name) for name in needs.extras}
    shown = [s for s in covered if not images.from_photos or s.has_photos_for(needs)] or covered
    if cameras := images.rig(needs, shown[0].scene.rig).names:
        donors = [s for s in donors if not images.from_photos or s.has_photos_for(needs)]
        swap = partial(_from_another_scene, donors, needs, images)
        seen = {("images blank", "its images"): partial(_blanked, cameras)}
        if len({donor.header for donor in donors}) > 1:
            seen["images from another scene", "what its images show"] = swap
        else:
            notes.append("No other scene has images to put in their place.")
        seen |= {(f"{x} blank", x): partial(_blanked, (x,)) for x in cameras if len(cameras) > 1}
        changes = seen | changes

    plans, *spoilt = make_altered_plans(planner, name, covered, images, [*changes.values()], pool)
    # A change can make a planner look at photos that a sample does not have.
    if not (planned := [s for s in covered if all(s.id in x.points for x in spoilt)]):
        raise InputError(f"{name} needs photos that these samples lack; pass `images='rendered'`")
    truth, [intact, *others] = measure_on_samples([plans, *spoilt], planned, [protocol])
    l2, trials = at_horizons(protocol, intact)[0].mean(axis=1), []
    for (change, subject), other in zip(changes, others, strict=True):
        rise = estimate_of(at_horizons(protocol, other)[0].mean(axis=1) - l2, truth.scenes)
        assert rise is not None
        shift = float(lengths(other.paths - intact.paths).mean())
        moved = lengths(truth.at_full_size(other.paths - intact.paths)).mean() >= _UNMOVED
        certain = rise.interval is not None and rise.interval[0] > 0
        worse = rise.value > (_WORSE if certain else _FAR_WORSE) * l2.mean()
        verdict: Verdict = "ignores" if not moved else "depends on" if worse else "reacts to"
        trials.append(Trial(change, subject, float(l2.mean() + rise.value), rise, shift, verdict))
    notes = [*plans.notes, *notes]
    counts, statement = (len(planned), len(covered)), _statement(name, trials, bool(cameras))
    return Audit(
        name, plans.given, protocol.name, *counts, float(l2.mean()), trials, statement, notes
    )


def _state_changes() -> dict[tuple[str, str], Alteration]:
    def scaled(factor: float, _: Sample, seen: Observation) -> Observation:
        past = tuple(_further_back(frame, seen.rig, factor) for frame in seen.past)
        return replace(seen, speed=factor * seen.speed, past=past)

    def steady(_: Sample, seen: Observation) -> Observation:
        return replace(seen, acceleration=0.0, yaw_rate=0.0)

    def told(command: Command, _: Sample, seen: Observation) -> Observation:
        return replace(seen, command=command)

    return {
        **{(f"speed x {factor}", "its speed"): partial(scaled, factor) for factor in (0.5, 1.5)},
        ("no acceleration or yaw rate", "its recent motion"): steady,
        **{(f"always told {c.name.lower()}", "the command"): partial(told, c) for c in Command},
    }


def _without_extra(name: str, _: Sample, seen: Observation) -> Observation:
    return replace(seen, extras={**seen.extras, name: 0 * seen.extras[name]})


def _further_back(frame: PastFrame, now: Rig, factor: float) -> PastFrame:
    """Where a past frame was taken tells the speed too."""
    now_from_then = frame.rig.ego_from_camera @ np.linalg.inv(now.ego_from_camera)
    now_from_then[:, :3, 3] *= factor
    return replace(
        frame, rig=replace(frame.rig, ego_from_camera=now_from_then @ now.ego_from_camera)
    )


def _blanked(cameras: Sequence[str], _: Sample, seen: Observation) -> Observation:
    def blank(pixels: np.ndarray) -> np.ndarray:
        gone = np.isin(seen.rig.names, cameras)[:, None, None, None]
        return np.where(gone, np.uint8(GREY), pixels)

    if seen.pixels is None:
        return seen
    past = tuple(replace(frame, images=blank(frame.images)) for frame in seen.past)
    return replace(seen, pixels=blank(seen.pixels), past=past)


def _from_another_scene(
    donors: Sequence[Sample], needs: Needs, images: ImageSource, sample: Sample, seen: Observation
) -> Observation:
    """Calibration and motion stay the sample's own."""
    rng, donor = derive_rng("donor", sample.id), sample
    while donor.header.path == sample.header.path:
        donor = donors[int(rng.integers(len(donors)))]
    lent = donor.observe(needs, images)
    if lent.pixels is None:
        return replace(seen, pixels=None)
    # The donor may have fewer frames or cameras. Its own then come again, so that none is lost.
    frames = [lent.pixels, *(frame.images for frame in lent.past)]
    cameras = np.arange(len(seen.rig.names)) % len(lent.pixels)
    past = tuple(
        replace(own, images=frames[min(age, len(frames) - 1)][cameras])
        for age, own in enumerate(seen.past, 1)
    )
    return replace(seen, pixels=lent.pixels[cameras], past=past)


def _statement(name: str, trials: Sequence[Trial], has_cameras: bool) -> str:
    """Of several changes to one input, the one with the most effect decides."""
    verdicts = {trial.subject: trial.verdict for trial in trials}
    for trial in trials:
        verdicts[trial.subject] = min(verdicts[trial.subject], trial.verdict, key=_VERDICTS.index)
    forms = (
        "Its L2 depends on {}.",
        "Its plans change with {}, but L2 is not clearly worse when that is wrong.",
        "It ignores {}.",
    )
    sentences = [
        form.format(_listed(subjects))
        for verdict, form in zip(_VERDICTS, forms, strict=True)
        if (subjects := [subject for subject in verdicts if verdicts[subject] == verdict])
    ]
    if not has_cameras:
        sentences.append("It has no cameras.")
    elif verdicts.get("what its images show", verdicts["its images"]) != "depends on":
        sentences.append("So this L2 is no evidence that it can see.")
    return f"{name}: {' '.join(sentences)}"


def _listed(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"
