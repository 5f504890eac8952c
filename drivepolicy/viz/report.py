"""One self-contained HTML page: the tables, then the worst episodes with their videos."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from drivepolicy.base.files import write_text
from drivepolicy.base.parallel import Workers
from drivepolicy.control.execution import Execution
from drivepolicy.evaluation.cases import Case
from drivepolicy.evaluation.closed_loop import replay
from drivepolicy.evaluation.results import DriveResult, EpisodeResult
from drivepolicy.viz.tables import Table, closed_loop_tables, episode_table
from drivepolicy.viz.video import frames, write_video


@dataclass(frozen=True)
class _Clip:
    path: Path
    caption: str
    case: Case
    episode: EpisodeResult
    execution: Execution

    def data(self) -> str:
        return base64.b64encode(self.path.read_bytes()).decode()


def write_report(
    folder: Path,
    results: Sequence[DriveResult],
    cases: Sequence[Case],
    ranks: Sequence[int],
    workers: Workers,
    more_tables: Sequence[Table] = (),
) -> Path:
    """Films each planner's episodes at `ranks`, where 0 is its worst, into `folder`/videos too."""
    sections = []
    for number, result in enumerate(results, 1):
        clips, order = [], result.worst_first()
        for i in dict.fromkeys(order[rank] for rank in ranks if rank < len(order)):
            episode = result.episodes[i]
            name = re.sub(r"[^\w-]+", "_", f"{number}-{episode.scenario[:100]}-{episode.seed}")
            caption = f"{Path(result.planner).name}, images: {result.images}"
            path = folder / "videos" / f"{name}.mp4"
            clips.append(_Clip(path, caption, cases[i], episode, result.execution))
        sections.append((episode_table(result), clips))
    list(workers.run(_film, [clip for _, clips in sections for clip in clips], "filming"))

    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    overview, *details = closed_loop_tables(results)
    page = templates.get_template("report.html.jinja")
    path = folder / "report.html"
    write_text(path, page.render(tables=[overview, *more_tables, *details], sections=sections))
    return path


def _film(clip: _Clip) -> None:
    simulation = replay(clip.case, clip.episode, clip.execution)
    write_video(clip.path, frames(simulation, clip.caption, clip.episode.outcome))
