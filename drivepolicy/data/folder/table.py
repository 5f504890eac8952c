"""Reads a table of timed numbers as people save it."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.limits import TABLE_BYTES, read_at_most
from drivepolicy.data.drafts import Gaps

_TITLE_LINES = 50  # at most, above the header
_MISSING = dict.fromkeys(("", "na", "n/a", "#n/a", "null", "none"), "nan")
_COMMANDS = {"left": "0", "straight": "1", "right": "2"} | dict.fromkeys(_MISSING, "1")
_PLAIN = "a plain number, without a unit or a sign for thousands"
_THOUSANDS = re.compile(r"-?\d{0,3}(,\d{3})*")


def read_table(
    path: Path, choose: Callable[[list[str]], list[str]], gaps: Gaps, header: str = ""
) -> dict[str, np.ndarray]:
    """Columns by name, with their `line` numbers. `header` is for a file that has none of its own.

    `choose` picks the columns to read from a line's cells, or none if that is not the header.
    """
    text = read_at_most(path, TABLE_BYTES).decode("utf-8-sig", errors="replace")
    lines = io.StringIO(text, newline=None)
    for number, line in [(0, header)] if header else enumerate(islice(lines, _TITLE_LINES), 1):
        for separator in ",;\t| ":
            names = [x.strip("'").lower() for x in next(_rows(path, [line.strip("# ")], separator))]
            if columns := choose(names):
                body = ("" if each.startswith("#") else each for each in lines)
                cells = _cells(path, _rows(path, body, separator), number, names, columns)
                return _numbers(path, cells, columns, gaps)
    return {}


def _rows(path: Path, lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    lines = (line.strip().replace("\t", " ") for line in lines) if separator == " " else lines
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            yield [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}); look for an open quote") from error


def _cells(
    path: Path, rows: Iterable[list[str]], above: int, names: list[str], columns: list[str]
) -> dict[int, list[str]]:
    """By line number, without empty rows or the headers of files that were joined."""
    if twice := [name for name in columns if names.count(name) > 1]:
        raise InputError(f"{path} must have the column '{twice[0]}' exactly once; rename the other")
    cells, places = {}, [names.index(name) for name in columns]
    for line, row in enumerate(rows, above + 1):
        own = [row[place] if place < len(row) else "" for place in places]
        if any(own) and own[0].lower() != columns[0]:
            if any(row[len(names) :]):
                raise InputError(f"{path}, line {line} has more than {len(names)} columns")
            cells[line] = own
    return cells


def _numbers(
    path: Path, cells: dict[int, list[str]], columns: list[str], gaps: Gaps
) -> dict[str, np.ndarray]:
    has_points = any("." in cell for row in cells.values() for cell in row)
    table, lines = np.empty((len(columns), len(cells))), np.array(list(cells), int)
    for column, texts in enumerate(zip(*cells.values(), strict=True)):
        # A comma is the decimal sign, unless it might as well mark thousands.
        commas = not any("." in text for text in texts)
        commas &= not (has_points and all(map(_THOUSANDS.fullmatch, texts)))
        words = _COMMANDS if columns[column] == "command" else _MISSING
        for row, text in enumerate(texts):
            plain = (text.replace(",", ".") if commas else text).replace("\N{MINUS SIGN}", "-")
            try:
                table[column, row] = float(words.get(plain.lower(), plain))
            except ValueError:
                wanted = "left, straight or right" if words is _COMMANDS else _PLAIN
                raise InputError(
                    f"{path}, line {lines[row]}: {columns[column]} is {text[:40]!r}; give {wanted}"
                ) from None
    if "yaw" in columns and np.isnan(table[yaw := columns.index("yaw")]).all():
        table, columns = np.delete(table, yaw, axis=0), columns[:yaw] + columns[yaw + 1 :]
    whole = np.isfinite(table).all(axis=0)
    for line in lines[~whole]:
        gaps["poses with a missing value: left out"].append(f"{path}, line {line}")
    return dict(zip(columns, table[:, whole], strict=True)) | {"line": lines[whole]}
