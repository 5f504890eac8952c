"""A table of plain text, and its forms for the terminal, Markdown and LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import rich.box
import rich.console
import rich.table

Format = Literal["text", "markdown", "latex"]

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


def print_table(table: Table, form: Format = "text") -> None:
    if form != "text":
        print(as_markdown(table) if form == "markdown" else as_latex(table))
        return
    # Users' names stay text, and a pipe gets whole rows however long they are.
    console = rich.console.Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000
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
