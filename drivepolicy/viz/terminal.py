"""Tables in the terminal."""

import rich.box
import rich.console
import rich.table

from drivepolicy.viz.tables import Table


def print_table(table: Table) -> None:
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
