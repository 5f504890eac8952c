"""A table of plain text, and its forms for the terminal, Markdown and LaTeX."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import rich.box
import rich.console
import rich.table

from drivepolicy.base.choices import TableFormat, check_choice

_WHOLE_ROWS = 1000  # characters: outside a terminal, no row is folded
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|&~$]")
_LATEX_SIGNS = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[*"},  # or the line end before would take them
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


def print_table(table: Table, form: TableFormat = "text") -> None:
    if form != "text":
        print(format_table(table, form))
        return
    console = _console()
    _draw(table, console if console.is_terminal else _console(width=_WHOLE_ROWS))


def format_table(table: Table, form: TableFormat = "text") -> str:
    check_choice("format", form, TableFormat)
    if form != "text":
        return as_markdown(table) if form == "markdown" else as_latex(table)
    _draw(
        table,
        _console(
            file=(text := io.StringIO()), width=_WHOLE_ROWS, force_jupyter=False, color_system=None
        ),
    )
    return text.getvalue().removesuffix("\n")


def _console(**settings: Any) -> rich.console.Console:
    """Users' names stay text."""
    return rich.console.Console(markup=False, emoji=False, highlight=False, **settings)


def _draw(table: Table, console: rich.console.Console) -> None:
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for i, name in enumerate(table.header):
        grid.add_column(name, justify="right" if i else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*row)
    console.print(f"\n{table.title}", style="bold")
    console.print(grid)
    for note in table.notes:
        console.print(note, style="dim")


def as_markdown(table: Table) -> str:
    def text(words: str) -> str:
        return _MARKDOWN_SIGNS.sub(r"\\\g<0>", " ".join(words.split()))

    rule = ["---", *["---:"] * (len(table.header) - 1)]
    rows = [map(text, table.header), rule, *(map(text, row) for row in table.rows)]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([f"**{text(table.title)}**", grid, *map(text, table.notes)]) + "\n"


def as_latex(table: Table) -> str:
    """For the booktabs package. The notes go into the caption, so that they are not lost."""

    def text(words: str) -> str:
        return " ".join(words.split()).translate(_LATEX_SIGNS)

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in (table.header, *table.rows))
    lines = [
        r"\begin{table*}",
        r"\centering\small",
        rf"\caption{{{text(' '.join([f'{table.title}.', *table.notes]))}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"
