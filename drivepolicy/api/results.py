"""What the functions return. Results print as tables, also in a notebook."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drivepolicy.base.choices import TableFormat
from drivepolicy.viz.tables import Table, format_table

if TYPE_CHECKING:
    import pandas as pd

    from drivepolicy.data.converting import Summary
    from drivepolicy.evaluation.audit import Audit
    from drivepolicy.evaluation.results import DriveResult
    from drivepolicy.evaluation.scoring import Scores
    from drivepolicy.world.trajectory import Trajectory

_EPISODES_LISTED = 20
_NAMES_SHOWN = 5


class Results:
    """The methods that the results of `drive`, `evaluate`, `score`, `audit` and `predict` share."""

    report: Path | None = None

    def to_frame(self) -> "pd.DataFrame":
        """Returns a pandas DataFrame with a row for each episode, sample or trial."""
        import pandas as pd

        return pd.DataFrame(self._rows())

    def to_dict(self) -> dict[str, Any]:
        """Returns every figure, as the command's `--json` writes them."""
        raise NotImplementedError

    def to_text(self, format: TableFormat = "text") -> str:
        """Returns the tables as "text", "markdown" or "latex"."""
        return "\n".join(format_table(table, format) for table in self.tables(format))

    def tables(self, format: TableFormat = "text") -> list[Table]:
        """With the headline last, where a terminal leaves it in view."""
        raise NotImplementedError

    def _rows(self) -> Any:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        from drivepolicy.viz.report import tables_as_html

        return tables_as_html(self.tables()[::-1])


@dataclass(frozen=True, repr=False)
class ClosedLoopResults(Results):
    """What `drive` returns.

    Attributes:
        runs: One for each planner, with its `episodes` and `notes`.
        report: The HTML file, if there was an `out`.
    """

    runs: Sequence["DriveResult"]
    report: Path | None = None

    @property
    def success_rate(self) -> float | None:
        """The first planner's, from 0 to 1. It is None if no episode counts."""
        return headline.success_rate if (headline := self.runs[0].headline) else None

    @property
    def score(self) -> float | None:
        """The first planner's mean score, with 0 for a failure."""
        return headline.score if (headline := self.runs[0].headline) else None

    def to_dict(self) -> dict[str, Any]:
        from drivepolicy.evaluation.results import results_as_json

        return results_as_json(self.runs)

    def tables(self, format: TableFormat = "text") -> list[Table]:
        from drivepolicy.viz.closed_loop_tables import closed_loop_tables, episode_table

        few = len(self.runs) == 1 and len(self.runs[0].episodes) <= _EPISODES_LISTED
        return [
            *([episode_table(self.runs[0])] if few else []),
            *closed_loop_tables(self.runs)[::-1],
        ]

    def _rows(self) -> list[dict[str, Any]]:
        rows = []
        for run in self.runs:
            for episode in run.episodes:
                row = {"planner": run.planner, **episode.as_json(), "group": episode.group}
                terms = {f"{name}_term": value for name, value in row.pop("terms").items()}
                rows.append(row | terms)
        return rows


@dataclass(frozen=True, repr=False)
class OpenLoopResults(Results):
    """What `evaluate` and `score` return. The tables also hold the baselines.

    Attributes:
        scores: The planner's figures and then the baselines', as `results`.
        split: None against a file of logged plans.
        report: The HTML file, if there was an `out`.
    """

    scores: "Scores"
    split: str | None
    report: Path | None = None

    @property
    def l2(self) -> dict[str, float | None]:
        """For each protocol, the planner's mean of the L2 at 1, 2 and 3 s, in metres."""
        protocols = self.scores.results[0].protocols
        return {
            name: each.mean_l2.value if each.mean_l2 else None for name, each in protocols.items()
        }

    @property
    def score(self) -> float | None:
        """The planner's PDMS or EPDMS, from 0 to 1, if that was the protocol."""
        return self.scores.navsim[0].score.value if self.scores.navsim else None

    def to_dict(self) -> dict[str, Any]:
        return {"split": self.split, **self.scores.as_json()}

    def tables(self, format: TableFormat = "text") -> list[Table]:
        from drivepolicy.viz.open_loop_tables import open_loop_tables, with_notes

        *others, last = tables = open_loop_tables(self.scores)
        if format == "text":
            return [*others, with_notes(last, self.scores)]
        return [with_notes(table, self.scores) for table in tables]  # these travel alone

    def _rows(self) -> Mapping[str, Any]:
        columns = self.scores.results[0].by_sample
        navsim = self.scores.navsim[0].by_sample if self.scores.navsim else {}
        return columns | {
            name: [values.get(token, math.nan) for token in columns["token"]]
            for name, values in navsim.items()
        }


@dataclass(frozen=True, repr=False)
class AuditResults(Results):
    """What `audit` returns.

    Attributes:
        audit: Its `trials`, and a `statement` that sums them up.
    """

    audit: "Audit"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self.audit)

    def tables(self, format: TableFormat = "text") -> list[Table]:
        from drivepolicy.viz.open_loop_tables import audit_table

        return [audit_table(self.audit)]

    def _rows(self) -> list[dict[str, Any]]:
        return [{**vars(trial), "rise": trial.rise.value} for trial in self.audit.trials]


@dataclass(frozen=True, repr=False)
class Predictions(Results):
    """What `predict` returns. Its frame has a row for each waypoint.

    Attributes:
        planner: Its name.
        video: The file that was written.
        plans: Each `Trajectory`, by the seconds in the video at which it was made.
        notes: What was assumed, and what was new to the planner.
    """

    planner: str
    video: Path
    plans: Mapping[float, "Trajectory"]
    notes: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        plans = [
            {
                "time": round(time, 6),
                "times": x.times.tolist(),
                "waypoints": x.poses.round(4).tolist(),
            }
            for time, x in self.plans.items()
        ]
        return {"planner": self.planner, "notes": list(self.notes), "plans": plans}

    def tables(self, format: TableFormat = "text") -> list[Table]:
        row = [self.planner, f"{len(self.plans)}", f"{self.video}"]
        return [Table("Plans on a video", ["planner", "plans", "video"], [row], self.notes)]

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {"time": time, "ahead": ahead, "x": x, "y": y, "yaw": yaw}
            for time, plan in self.plans.items()
            for ahead, (x, y, yaw) in zip(plan.times, plan.poses, strict=True)
        ]


@dataclass(frozen=True, repr=False)
class Written:
    """What `convert`, `generate`, `show` and `export` return. It can stand for its `path`.

    Attributes:
        path: The dataset or file.
        summary: What was written, and what was left out.
    """

    path: Path
    summary: str

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"{self.path}: {self.summary}"


def conversion_summary(done: "Summary", gaps: Mapping[str, list[str]], record: Path) -> str:
    keyframes = sum(len(header.sample_ids) for header in done.headers)
    photographed = sum(header.has_photo.all(axis=1).sum() for header in done.headers)
    splits = Counter(header.split for header in done.headers)
    lines = [
        f"{len(done.headers)} scenes, {keyframes} keyframes, {photographed} of them with all "
        "photos",
        ", ".join(f"{splits[x]} in {x}" for x in sorted({"train", "val", *splits})),
    ]
    if done.unchanged:
        lines[0] += f"; {done.unchanged} scenes were already there"
    if done.maps:
        own = f"{len(done.maps)} maps without logs: {', '.join(done.maps)}"
        lines = [*lines, own] if done.headers else [own]
    for gap, names in gaps.items():
        more = f", and more in {record}" if len(names) > _NAMES_SHOWN else ""
        lines.append(f"- {gap} ({len(names)}: {', '.join(names[:_NAMES_SHOWN])}{more})")
    return "\n".join(lines)
