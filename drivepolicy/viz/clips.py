"""Videos of chosen episodes, for the report."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from drivepolicy.base.files import remove_partials
from drivepolicy.base.parallel import Workers
from drivepolicy.base.video import write_video
from drivepolicy.control.bicycle import STEP
from drivepolicy.control.execution import Execution
from drivepolicy.evaluation.cases import Case, Recorded
from drivepolicy.evaluation.closed_loop import replay
from drivepolicy.evaluation.results import DriveResult, EpisodeResult
from drivepolicy.render.sources import REPROJECTED
from drivepolicy.viz.closed_loop_tables import episode_table
from drivepolicy.viz.tables import Table
from drivepolicy.viz.video import frames


@dataclass(frozen=True)
class Clip:
    path: Path
    caption: str
    case: Case
    episode: EpisodeResult
    execution: Execution
    photographed: tuple[str, ...]  # the cameras to show reprojected photos of


def write_videos(
    folder: Path,
    results: Sequence[DriveResult],
    cases: Sequence[Case],
    ranks: Sequence[int],
    workers: Workers,
) -> list[tuple[Table, list[Clip]]]:
    """Each planner's episodes, and its clips in `folder`/videos. Rank 0 is its worst."""
    sections = []
    remove_partials(folder / "videos")
    for number, result in enumerate(results, 1):
        clips, order = [], result.worst_first()
        for i in dict.fromkeys(order[rank] for rank in ranks if rank < len(order)):
            episode = result.episodes[i]
            name = re.sub(r"[^\w-]+", "_", f"{number}-{episode.scenario[:100]}-{episode.seed}")
            caption = f"{Path(result.planner).name}, images: {result.images}"
            photographed = _cameras_to_show(cases[i], result.images)
            if result.images == "blank" or (result.images == "none" and photographed):
                caption += f" (shown {'reprojected' if photographed else 'rendered'})"
            path = folder.absolute() / "videos" / f"{name}.mp4"
            clips.append(Clip(path, caption, cases[i], episode, result.execution, photographed))
        sections.append((episode_table(result), clips))
    list(workers.run(_write, [clip for _, clips in sections for clip in clips], "writing videos"))
    return sections


def _cameras_to_show(case: Case, images: str) -> tuple[str, ...]:
    """Photos are shown where the planner saw them, or saw nothing and there is no map to render."""
    if not isinstance(case, Recorded) or case.traffic == "generated":
        return ()
    header = case.header
    if images != REPROJECTED.name and (images != "none" or header.has_map):
        return ()
    fullest = header.has_photo[header.has_photo.sum(axis=1).argmax()]
    return tuple(compress(header.cameras, fullest))


def _write(clip: Clip) -> None:
    simulation = replay(clip.case, clip.episode, clip.execution)
    pictures = frames(simulation, clip.caption, clip.episode.outcome, clip.photographed)
    write_video(clip.path, pictures, round(1 / STEP))
