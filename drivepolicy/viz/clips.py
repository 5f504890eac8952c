"""Videos of chosen episodes, for the report."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from drivepolicy.base.parallel import Workers
from drivepolicy.control.execution import Execution
from drivepolicy.evaluation.cases import Case
from drivepolicy.evaluation.closed_loop import replay
from drivepolicy.evaluation.results import DriveResult, EpisodeResult
from drivepolicy.viz.closed_loop_tables import episode_table
from drivepolicy.viz.tables import Table
from drivepolicy.viz.video import frames, write_video


@dataclass(frozen=True)
class Clip:
    path: Path
    caption: str
    case: Case
    episode: EpisodeResult
    execution: Execution


def film(
    folder: Path,
    results: Sequence[DriveResult],
    cases: Sequence[Case],
    ranks: Sequence[int],
    workers: Workers,
) -> list[tuple[Table, list[Clip]]]:
    """Each planner's episodes, and its clips in `folder`/videos. Rank 0 is its worst."""
    sections = []
    for number, result in enumerate(results, 1):
        clips, order = [], result.worst_first()
        for i in dict.fromkeys(order[rank] for rank in ranks if rank < len(order)):
            episode = result.episodes[i]
            name = re.sub(r"[^\w-]+", "_", f"{number}-{episode.scenario[:100]}-{episode.seed}")
            caption = f"{Path(result.planner).name}, images: {result.images}"
            if result.images in ("blank", "reprojected"):
                caption += " (shown rendered)"
            path = folder / "videos" / f"{name}.mp4"
            clips.append(Clip(path, caption, cases[i], episode, result.execution))
        sections.append((episode_table(result), clips))
    list(workers.run(_write, [clip for _, clips in sections for clip in clips], "filming"))
    return sections


def _write(clip: Clip) -> None:
    simulation = replay(clip.case, clip.episode, clip.execution)
    write_video(clip.path, frames(simulation, clip.caption, clip.episode.outcome))
