"""The data of the report's episode viewer, which `viewer.js` shows."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict

import numpy as np

from drivepolicy.control.bicycle import STEP
from drivepolicy.evaluation.results import DriveResult, EpisodeResult
from drivepolicy.evaluation.trace import TTC_HORIZON
from drivepolicy.viz.clips import Clip, Key
from drivepolicy.viz.closed_loop_tables import headline_of
from drivepolicy.viz.hits import describe
from drivepolicy.viz.moments import Json
from drivepolicy.viz.report import data_url

_MOST_BYTES = 28e6  # with the tables and the script, a page stays under 30 MB
_LONGEST_ERROR = 1000  # characters


def viewer_data(
    runs: Sequence[DriveResult], clips: Mapping[Key, Clip], command_of: Callable[[int, int], str]
) -> Json:
    """Clips go in, in their order, while there is room. `command_of` takes the parts of a `Key`."""
    episodes = [
        [_episode(episode, command_of(planner, i)) for i, episode in enumerate(run.episodes)]
        for planner, run in enumerate(runs)
    ]
    room = _MOST_BYTES - len(json.dumps(episodes))
    for (planner, i), clip in clips.items():
        video = clip.video and data_url("video/mp4", clip.video.read_bytes())
        media: Json = {"video": video, "moments": clip.moments, "note": clip.note}
        if (size := len(json.dumps(media))) <= room:
            room -= size
        else:
            place = f" Its video is videos/{clip.video.name}." if clip.video else ""
            media = {"note": f"The page has no room for this episode's pictures.{place}"}
        episodes[planner][i] |= media
    planners = [
        {
            "name": run.planner,
            "images": run.images,
            "headline": headline_of(run),
            "worstFirst": run.worst_first(),
            "episodes": own,
        }
        for run, own in zip(runs, episodes, strict=True)
    ]
    return {"stepSeconds": STEP, "ttcHorizon": TTC_HORIZON, "planners": planners}


def _episode(episode: EpisodeResult, command: str) -> Json:
    trace = episode.trace
    assert trace is not None
    return {
        "scenario": episode.scenario,
        "seed": str(episode.seed),  # JavaScript would round a large one
        "family": episode.group,
        "outcome": episode.outcome,
        "score": episode.score,
        "nuplanScore": episode.nuplan_score,
        "lostTerms": [
            f"{name.replace('_', ' ')} {value:.2f}"
            for name, value in asdict(episode.terms).items()
            if value < 0.995
        ],
        "trackingError": episode.tracking_error and round(episode.tracking_error, 3),
        "steps": episode.steps,
        "plans": len(episode.plans),
        "error": episode.error and episode.error[:_LONGEST_ERROR],
        "collisions": [{"time": hit.time, "text": describe(hit)} for hit in trace.collisions],
        "speed": _series(trace.speed),
        "steering": _series(np.degrees(trace.steering_angle)),
        "ttc": _series(trace.time_to_collision),
        "command": command,
        "moments": [],
    }


def _series(values: np.ndarray) -> list[float | None]:
    """JSON has no infinity."""
    return [x if math.isfinite(x) else None for x in values.round(2).tolist()]
