"""Chosen episodes, replayed for the report: a video, and the moment of each plan."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from drivepolicy.base.files import remove_partials
from drivepolicy.base.parallel import Workers
from drivepolicy.base.video import write_video
from drivepolicy.control.bicycle import STEP
from drivepolicy.evaluation.cases import Case, Recorded
from drivepolicy.evaluation.closed_loop import replay
from drivepolicy.evaluation.results import DriveResult
from drivepolicy.render.sources import RENDERED, REPROJECTED, TEXTURED, ImageSource
from drivepolicy.sim.loop import Simulation
from drivepolicy.viz.moments import Json, MaskNetwork, Moment, moment_as_json
from drivepolicy.viz.video import frames

Key = tuple[int, int]  # the index of a planner, and that of an episode

_UNFILMED_FAILURES = 40  # of each planner, which get their last plans
_LAST_PLANS = 4
_QUALITY, _TEXTURED_QUALITY = 28, 32  # CRF. Textures would otherwise fill the page by themselves
# Bytes for the moments of one episode.
_ROOM_FOR_ALL_FILMED, _LEAST_ROOM_FILMED, _ROOM_UNFILMED = 18e6, 1e6, 2e5


@dataclass(frozen=True)
class Clip:
    video: Path | None
    moments: list[Json]
    note: str = ""


@dataclass(frozen=True)
class _Job:
    key: Key
    run: DriveResult  # with this one episode, since a job travels to a worker
    case: Case
    network: MaskNetwork | None
    video: Path | None
    room: float
    look: ImageSource | None  # of its video, or None for a showcase


def make_clips(
    folder: Path,
    runs: Sequence[DriveResult],
    cases: Sequence[Case],
    networks: Sequence[MaskNetwork | None],
    videos: int,
    workers: Workers,
) -> dict[Key, Clip]:
    """The most telling first. Each planner's worst episodes are filmed for all planners."""
    remove_partials(folder / "videos")
    filmed, unfilmed = _choose(runs, videos)
    jobs = []
    for key in (*filmed, *unfilmed):
        (planner, i), video, room = key, None, _ROOM_UNFILMED
        if key in filmed:
            name = re.sub(r"[^\w-]+", "_", f"{planner + 1}-{cases[i].name[:100]}-{cases[i].seed}")
            video = folder.absolute() / "videos" / f"{name}.mp4"
            room = max(_ROOM_FOR_ALL_FILMED / len(filmed), _LEAST_ROOM_FILMED)
        run = replace(runs[planner], episodes=[runs[planner].episodes[i]])
        jobs.append(_Job(key, run, cases[i], networks[planner], video, room, _look(run, runs)))
    clips = dict(workers.run(_make, jobs, "writing videos"))
    return {job.key: clips[job.key] for job in jobs}


def _look(run: DriveResult, runs: Sequence[DriveResult]) -> ImageSource | None:
    """The rendered images that it saw, or else those of a planner that it is compared with."""
    seen = (each.image_source for each in (run, *runs) if each.images != "none")
    return next((source for source in seen if source.is_rendered), None)


def _choose(runs: Sequence[DriveResult], videos: int) -> tuple[list[Key], list[Key]]:
    """Those to film, and those to show the end of: failures, and at least one for a picture."""
    by_rank = list(zip(*(run.worst_first() for run in runs), strict=True))
    worst = dict.fromkeys(i for rank in by_rank[:videos] for i in rank)
    unfilmed = [
        (planner, i)
        for place, rank in enumerate(by_rank[: videos + _UNFILMED_FAILURES])
        for planner, i in enumerate(rank)
        if i not in worst and (place == 0 or not runs[planner].episodes[i].success)
    ]
    return [(planner, i) for i in worst for planner in range(len(runs))], unfilmed


def _make(job: _Job) -> tuple[Key, Clip]:
    run, [episode] = job.run, job.run.episodes
    trace = episode.trace
    assert trace is not None
    hit = [collision.track for collision in trace.collisions]
    # A planner that fails has seen one more observation than it has made plans.
    count = len(episode.plans) + (episode.error is not None)
    shown = range(count) if job.video else range(count)[-_LAST_PLANS:]
    seen = {}

    def look(simulation: Simulation, i: int) -> None:
        if i in shown:
            observation = (
                None if run.privileged else simulation.observe(run.needs, run.image_source)
            )
            seen[i] = len(simulation.states) - 1, observation

    simulation = replay(job.case, episode, run.execution, look)
    if not trace.matches(simulation):
        note = "There are no pictures, since this scenario does not repeat under the same seed."
        return job.key, Clip(None, [], note)

    moments: list[Json] = []
    room = job.room
    for i in reversed(shown):  # where room runs out, the end of an episode matters most
        plan = episode.plans[i] if i < len(episode.plans) else None
        candidates = np.empty(0) if plan is None else trace.candidates[i]
        moment = Moment(simulation.states, *seen.pop(i), plan, candidates)
        share = room / (len(seen) + 2)  # one share is spare, for all but the images
        drawn = moment_as_json(moment, episode.seed, hit, job.network, share)
        if (room := room - len(json.dumps(drawn))) < 0 and moments:
            break
        moments.insert(0, {"number": i + 1, **drawn})
    if job.video:
        _film(job.video, run, job.case, simulation, job.look)
    return job.key, Clip(job.video, moments)


def _film(
    path: Path, run: DriveResult, case: Case, simulation: Simulation, look: ImageSource | None
) -> None:
    caption = f"{Path(run.planner).name}, images: {run.images}"
    photographed = _cameras_to_show(case, run.images)
    if run.images == "blank" or (run.images == "none" and photographed):
        caption += f" (shown {'reprojected' if photographed else (look or TEXTURED).name})"
    pictures = frames(simulation, caption, run.episodes[0].outcome, look, photographed)
    is_textured = not photographed and look != RENDERED
    write_video(path, pictures, round(1 / STEP), _TEXTURED_QUALITY if is_textured else _QUALITY)


def _cameras_to_show(case: Case, images: str) -> tuple[str, ...]:
    """Photos are shown where the planner saw them, or saw nothing and there is no map to render."""
    if not isinstance(case, Recorded):
        return ()
    header = case.header
    if images != REPROJECTED.name and (images != "none" or header.has_map):
        return ()
    fullest = header.has_photo[header.has_photo.sum(axis=1).argmax()]
    return tuple(compress(header.cameras, fullest))
