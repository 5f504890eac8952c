"""Reads poses.csv as people save it."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from drivepolicy.base.errors import InputError
from drivepolicy.base.limits import TABLE_BYTES, read_at_most
from drivepolicy.data.drafts import Gaps

COLUMNS = ("time", "x", "y", "yaw")
_SEPARATORS = (",", ";", "\t", "|", r"\s+")
_TITLE_LINES = 50  # at most, above the header


def read_poses(path: Path, gaps: Gaps) -> np.ndarray:
    """Rows of `COLUMNS`, in order of time."""
    text = read_at_most(path, TABLE_BYTES).decode("utf-8-sig", errors="replace")
    cells = _cells(path, io.StringIO(text, newline=None).read())
    numbers = _numbers(path, cells)
    if (broken := ~np.isfinite(numbers).all(axis=1)).any():
        gaps["poses with a missing value: left out"] += [
            f"{path}, line {line}" for line in numbers.index[broken]
        ]
    numbers = numbers[~broken].drop_duplicates().sort_values("time", kind="stable")
    if len(twins := numbers.index[numbers["time"].duplicated(keep=False)]):
        raise InputError(
            f"{path}: lines {twins[0]} and {twins[1]} have the same time, "
            f"{cells['time'][twins[0]]}, and different poses; save times with all their decimals"
        )
    return numbers.to_numpy(float)


def _cells(path: Path, text: str) -> pd.DataFrame:
    """The four columns as text, indexed by line number, without rows that are empty in all."""
    lines = text.split("\n", _TITLE_LINES)
    for number, line in enumerate(lines[:_TITLE_LINES]):
        for separator in _SEPARATORS:
            pattern = separator if separator == r"\s+" else re.escape(separator)
            names = [x.strip().strip("\"'").lower() for x in re.split(pattern, line.strip("# "))]
            if set(COLUMNS) <= set(names):
                rows = "\n".join(lines[number + 1 :])
                rows = re.sub(r"[,;|\t ]+$", "", rows, flags=re.MULTILINE)  # empty last cells
                return _table(path, f"{line.lstrip('# ')}\n{rows}", separator, number)
    raise InputError(
        f"{path} has no header with the columns {', '.join(COLUMNS)}: it begins with "
        f"{text.strip()[:60]!r}. Name them so, and save it as UTF-8"
    )


def _table(path: Path, text: str, separator: str, lines_above: int) -> pd.DataFrame:
    try:
        table = pd.read_csv(
            io.StringIO("\n" * lines_above + text),  # so that pandas counts lines as the user does
            sep=separator,
            skiprows=lines_above,
            header=None,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).fillna("")
    except pd.errors.ParserError as error:
        raise InputError(
            f"{path}: {str(error).strip()}; give each row the header's columns"
        ) from error
    table.index += lines_above + 1
    names = table.iloc[0].str.strip().str.strip("'").str.lower()
    if twice := [name for name in COLUMNS if (names == name).sum() != 1]:
        raise InputError(f"{path} must have the column '{twice[0]}' exactly once; rename the other")
    cells = pd.DataFrame({x: table[names.index[names == x][0]].str.strip() for x in COLUMNS})[1:]
    headers = cells["time"].str.lower() == "time"  # of files that were joined
    return cells[(cells != "").any(axis=1) & ~headers]


def _numbers(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    has_points = cells.stack().str.contains(".", regex=False).any()
    columns = {}
    for name, texts in cells.items():
        texts = texts.str.replace("\N{MINUS SIGN}", "-")
        # A comma is the decimal sign, unless it might as well mark thousands.
        thousands = has_points and texts.str.fullmatch(r"-?\d{0,3}(,\d{3})*").all()
        if not thousands and not texts.str.contains(".", regex=False).any():
            texts = texts.str.replace(",", ".")
        missing = texts.str.lower().isin(["", "nan", "-nan", "na", "n/a", "#n/a", "null", "none"])
        if (bad := pd.to_numeric(texts, errors="coerce").isna() & ~missing).any():
            line = bad.idxmax()
            raise InputError(
                f"{path}, line {line}: {name} is {cells[name][line][:40]!r}; give a plain number, "
                "without a unit or a sign for thousands"
            )
        columns[name] = texts.mask(missing, "nan").astype(float)
    return pd.DataFrame(columns)
