"""Open-loop results as tables. Each names its protocol, its samples and the planners' inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from drivepolicy.evaluation.plans import Given
from drivepolicy.evaluation.scoring import Scores
from drivepolicy.evaluation.summaries import (
    MANOEUVRES,
    Estimate,
    OpenLoopResult,
    ProtocolResult,
    Slice,
)
from drivepolicy.viz.tables import Table

if TYPE_CHECKING:
    from drivepolicy.evaluation.audit import Audit
    from drivepolicy.evaluation.navsim import NavsimResult

_INPUTS = ("images", "ego state", "leaky command")
_ROWS = {
    "error": "error over all six steps, m",
    "lengthwise_error": "its lengthwise part, m",
    "sideways_error": "its sideways part, m",
    "path_error": "path error, m",
    "distance_percent": "distance covered, % of the log's",
    "heading_error": "heading error, degrees",
    "off_road_percent": "leaves the road, %",
    "undrivable_percent": "cannot be driven, %",
    "min_ade": "minADE, m",
    "min_fde": "minFDE, m",
    "diversity": "diversity, m",
}
_NAVSIM_TERMS = {  # as its papers head them
    "no_at_fault_collisions": ("NC", "collisions"),
    "drivable_area_compliance": ("DAC", "drivable area"),
    "driving_direction_compliance": ("DDC", "driving direction"),
    "traffic_light_compliance": ("TLC", "traffic lights"),
    "ego_progress": ("EP", "progress"),
    "time_to_collision_within_bound": ("TTC", "time to collision"),
    "comfort": ("C", "comfort"),
    "lane_keeping": ("LK", "lane keeping"),
    "history_comfort": ("HC", "history comfort"),
    "two_frame_extended_comfort": ("EC", "extended comfort"),
}


def open_loop_tables(scores: Scores) -> list[Table]:
    """With the headline last."""
    navsim = [_navsim_table(scores.navsim)] if scores.navsim else []
    return [*_detail_tables(scores), *protocol_tables(scores), *navsim]


def with_notes(table: Table, scores: Scores) -> Table:
    notes = [f"{result.planner}: {note}" for result in scores.results for note in result.notes]
    return replace(table, notes=[*table.notes, *notes, *scores.notes])


def protocol_tables(scores: Scores) -> list[Table]:
    """As the papers print them, one for each protocol."""
    tables = []
    for name, first in scores.results[0].protocols.items():
        header, rows = ["planner", *_INPUTS, "L2 at 1 / 2 / 3 s, m", "mean (95%)"], []
        header += ["collisions, %", "mean (95%)"] * bool(first.collision_percent)
        for result in scores.results:
            scored = result.protocols[name]
            cells = [_horizons(scored.l2, 3), _figure(scored.mean_l2, 3)]
            cells += [_horizons(scored.collision_percent), _figure(scored.mean_collision_percent)]
            rows.append([result.planner, *_inputs(result.given), *cells][: len(header)])
        title = f"Open loop under {name}: {_count(first)}"
        tables.append(Table(title, header, rows))
    return tables


def _navsim_table(results: Sequence["NavsimResult"]) -> Table:
    own = results[0]
    name, terms = (
        own.protocol.upper(),
        {x: _NAVSIM_TERMS[x] for x in _NAVSIM_TERMS if x in own.terms},
    )
    rows = [
        [
            result.planner,
            *_inputs(result.given),
            *(f"{x.value:.3f}" if (x := result.terms[term]) else "absent" for term in terms),
            _figure(result.score, 3),
        ]
        for result in results
    ]
    notes = [
        f"Not comparable with NAVSIM's leaderboard: the data is another, and progress is measured "
        f"against drivepolicy's expert. {', '.join(map(': '.join, terms.values()))}."
    ]
    for term, (short, _) in terms.items():
        if (known := x.samples if (x := own.terms[term]) else 0) < own.score.samples:
            notes.append(f"{short} is known in {known} samples; the others are scored without it.")
    title = f"{name} on this dataset: {_samples(own.score.samples, own.expected_samples)}"
    header = ["planner", *_INPUTS, *(short for short, _ in terms.values()), f"{name} (95%)"]
    return Table(title, header, rows, notes)


def _detail_tables(scores: Scores) -> list[Table]:
    """What the papers leave out: beside the baselines, and for each manoeuvre and speed."""
    own, *baselines = results = scores.results
    if not (whole := own.slices["all"].samples):
        return []
    protocol, scored = next(iter(own.protocols.items()))
    labels = {f"l2_{protocol}": "L2, m", f"collision_percent_{protocol}": "collisions, %", **_ROWS}
    under = f"under {protocol}: {_count(scored)}"
    under += f", {whole} of them with 3 s of future" * (whole < scored.samples)

    inputs = zip(_INPUTS, *(_inputs(result.given) for result in results), strict=True)
    rows = [*inputs, *_rows(labels, [result.slices["all"] for result in results])]
    tables = [Table(f"In detail, {under}", ["mean (95%)", *(r.planner for r in results)], rows)]
    speeds = [name for name in own.slices if name not in ("all", *MANOEUVRES)]
    for title, names in (("manoeuvre", MANOEUVRES), ("speed", speeds)):
        slices = [own.slices[name] for name in names]
        rows = [["samples", *(f"{each.samples}" for each in slices)], *_rows(labels, slices)]
        for baseline in baselines:
            label = {f"l2_{protocol}": f"L2 of {baseline.planner}, m"}
            rows += _rows(label, [baseline.slices[name] for name in names])
        header = ["mean (95%)", *names]
        tables.append(Table(f"By {title}, {under}", header, rows, [_given(own)]))
    return tables


def audit_table(audit: "Audit") -> Table:
    rows = [["nothing", f"{audit.l2:.3f}", "", "", ""]] + [
        [x.change, f"{x.l2:.3f}", _figure(x.rise, 3), f"{x.shift:.3f}", f"{x.verdict} it"]
        for x in audit.trials
    ]
    count = _samples(audit.samples, audit.expected_samples)
    return Table(
        f"Audit under {audit.protocol}: {count}",
        ["change", "L2, m", "rise (95%)", "plans move, m", "verdict"],
        rows,
        [_given(audit), *audit.notes, audit.statement],
    )


def _rows(labels: Mapping[str, str], slices: Sequence[Slice]) -> list[Sequence[str]]:
    return [
        [label, *(_figure(each.figures.get(key)) for each in slices)]
        for key, label in labels.items()
        if any(key in each.figures for each in slices)
    ]


def _count(scored: ProtocolResult) -> str:
    return _samples(scored.samples, scored.expected_samples)


def _samples(count: int, expected: int | None) -> str:
    if count == expected:
        return f"{count} sample{'s' * (count != 1)}"
    return f"{count} of {expected or 'an unknown number of'} samples, partial"


def _inputs(given: Given) -> list[str]:
    words = {True: "yes", False: "no", None: "not stated"}
    return [given.images or words[None], words[given.ego_state], words[given.leaky_command]]


def _given(result: "OpenLoopResult | Audit") -> str:
    pairs = zip(_INPUTS, _inputs(result.given), strict=True)
    return f"{result.planner}, with {', '.join(f'{name}: {value}' for name, value in pairs)}."


def _horizons(values: list[float] | None, digits: int = 2) -> str:
    return "-" if values is None else " / ".join(f"{value:.{digits}f}" for value in values)


def _figure(figure: Estimate | None, digits: int = 2) -> str:
    if figure is None:
        return "-"
    interval = " ({:z.2f} to {:z.2f})".format(*figure.interval) if figure.interval else ""
    return f"{figure.value:z.{digits}f}{interval}"
