"""The measurements as Markdown tables and plots."""

from pathlib import Path
from statistics import fmean, stdev

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from drivepolicy.base.files import write_text
from drivepolicy.geometry.poses import to_world
from drivepolicy.viz.bev import draw_bev
from tools.study import measures
from tools.study.questions import EXECUTION, LATENCIES, MODES, QUESTIONS, Column, Question, Row
from tools.study.trials import trials_of

_COLOURS = {
    "left": (90, 255, 120),
    "right": (255, 225, 90),
    "obstacle": (255, 70, 70),
    "off-road": (255, 90, 220),
}
_DRAWN_FORKS = 2


def write_report(out: Path) -> Path:
    folder = out / "report"
    tables = [f"## {question.name}\n\n{_table(out, question)}" for question in QUESTIONS]
    write_text(folder / "tables.md", "\n".join(tables))
    _draw_modes(out).savefig(folder / "modes.png", dpi=100)
    _draw_execution(out).savefig(folder / "execution.png", dpi=100)
    return folder


def _values(out: Path, row: Row, column: Column) -> list[float]:
    """One for each training seed."""
    trials = trials_of(out, row, column.measure)
    return [column.scale * trial.result()[column.key] for trial in trials]


def _table(out: Path, question: Question) -> str:
    def cell(row: Row, column: Column) -> str:
        values = _values(out, row, column)
        figures = [fmean(values), stdev(values)] if len(values) > 1 else values
        return " ± ".join(f"{figure:z.{column.digits}f}" for figure in figures)

    lines = [["", *(column.label for column in question.columns)]]
    lines += [["---"] * len(lines[0])]
    lines += [[row.label, *(cell(row, c) for c in question.columns)] for row in question.rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _draw_modes(out: Path) -> Figure:
    rows = [row for row in MODES.rows if not row.skip and "sampler" not in row.planning]
    figure = Figure((1.8 * len(rows), 3.1 * _DRAWN_FORKS + 0.8), layout="constrained")
    for row, column in zip(rows, figure.subplots(_DRAWN_FORKS, len(rows)).T, strict=True):
        planner = trials_of(out, row, "forks")[0].planner()
        column[0].set_title(row.label.replace(", ", "\n"), fontsize=9)
        for seed, (fork, axes) in enumerate(
            zip(measures.first_forks(_DRAWN_FORKS), column, strict=True)
        ):
            state = fork.simulation.state
            lines = [
                (to_world(plan.anchored()[1], state.pose), _COLOURS[fork.way(plan)], 2)
                for plan in measures.plans_at(fork, planner, seed)
            ]
            axes.imshow(draw_bev(state, (840, 380), None, others=lines)[:660])
            axes.set_axis_off()
    keys = [Line2D([], [], color=np.divide(rgb, 255), label=way) for way, rgb in _COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    return figure


def _draw_execution(out: Path) -> Figure:
    figure, count = Figure((10, 3.6), layout="constrained"), len(LATENCIES)
    for axes, column in zip(figure.subplots(1, 2), EXECUTION.columns[:2], strict=True):
        for i in range(len(EXECUTION.rows) // count):
            rows = EXECUTION.rows[i * count : (i + 1) * count]
            values = np.array([_values(out, row, column) for row in rows])
            axes.errorbar(
                1000 * np.array(LATENCIES) + 4 * i - 10,  # side by side
                values.mean(axis=1),
                values.std(axis=1, ddof=min(values.shape[1] - 1, 1)),
                fmt=f"C{i % 3}o{'-' if i < 3 else '--'}",
                label=rows[0].label.rpartition(",")[0],
            )
        axes.set(xlabel="latency, ms", ylabel=column.label, ylim=(0, None))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure
