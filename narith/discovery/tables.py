"""A reader's table: from a delimited file to columns of numbers, saying what was left out."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from narith.errors import NarithError, require_choice

MOST_BYTES = 200_000_000
COMMA_NUMBER = r"[-+]?\d[\d.]*(,\d[\d.]*)+([eE][-+]?\d+)?|[-+]?\d{1,3}([.'\s]\d{3})+([.,]\d+)?"


def _rows(path: Path) -> dict[int, list[str]]:
    """The cells of each row that has any, by line number."""
    if not path.is_file():
        raise NarithError(f"There is no file {path}.")
    if path.stat().st_size > MOST_BYTES:
        raise NarithError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB.")
    match = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise NarithError(f"{path} is not text. Save it as CSV, in UTF-8.")
    text = str(match)
    if not text.strip():
        raise NarithError(f"{path} is empty.")
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ","]  # beside either of the others, a comma is part of a number
    lines = [line[:2000] for line in text[:200_000].splitlines() if line.strip()]
    try:
        delimiter = sniffer.sniff("\n".join(lines[len(lines) // 2 :][:4]), "\t;,").delimiter
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        return {line: row for line, row in rows if any(row)}
    except csv.Error as error:
        raise NarithError(
            f"{path} needs the same commas, semicolons or tabs in each row ({error})."
        ) from None


def read(path: Path, target: str) -> pd.DataFrame:
    """Every cell as text, indexed by line. The header is the first row that names `target`."""
    rows = _rows(path)
    filled = {line: sum(map(bool, row)) for line, row in rows.items()}
    first = next((line for line in rows if filled[line] > max(filled.values()) / 2), 0)
    top = next((line for line, row in rows.items() if target in row and filled[line] > 1), 0)
    if not top:
        require_choice("column", target, rows.get(first, []))
        raise NarithError(f"{path} has no column but {target!r}.")
    header = rows[top]
    if (
        top > first
        and header[0] == target
        and pd.to_numeric(pd.Series(header[1:]), "coerce").notna().any()
    ):
        raise NarithError(
            f"{target!r} names a row. Transpose the table: each quantity needs a column."
        )
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise NarithError(f"{path} has more than one column named {twice[0]!r}.")
    body = {line: row for line, row in rows.items() if line > top}
    for line, row in body.items():
        if any(row[len(header) :]):
            raise NarithError(
                f"Line {line} has {len(row)} cells and the header {len(header)}. If a number there "
                "has a decimal comma or a thousands separator, save it like 1234.5."
            )
    # A short row may have lost any of its cells, so none of it is trusted.
    whole = [
        row[: len(header)] if len(row) >= len(header) else [""] * len(header)
        for row in body.values()
    ]
    cells = pd.DataFrame(whole, list(body), header, dtype=object)
    return cells.loc[:, cells.columns != ""]


@dataclass(frozen=True)
class Table:
    X: pd.DataFrame
    y: pd.Series
    columns_left_out: dict[str, str]  # with the reason for each
    rows_left_out: dict[str, list[int]]  # the lines, for each reason


def _numbers(cells: pd.Series) -> pd.Series:
    """NaN for a cell with no finite number. One that could be read in two ways is an error."""
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    rest = cells[numbers.isna()].str.replace("\N{MINUS SIGN}", "-")
    numbers[rest.index] = pd.to_numeric(rest, errors="coerce").astype(float)
    doubtful = rest[rest.str.fullmatch(COMMA_NUMBER).astype(bool)]
    if len(doubtful):
        raise NarithError(
            f"Column {cells.name!r} has {doubtful.iloc[0]!r} on line {doubtful.index[0]}: "
            "a decimal comma or a thousands separator, which is ambiguous. Save it like 1234.5."
        )
    return numbers.where(np.isfinite(numbers))


def choose(cells: pd.DataFrame, target: str, inputs: Sequence[str] = ()) -> Table:
    """The target and the inputs as numbers; by default, every column that is mostly numbers."""
    if cells.empty:
        raise NarithError("The table has a header and no rows.")
    for name in (target, *inputs):
        require_choice("column", name, cells.columns)
    if target in inputs:
        raise NarithError(f"{target!r} cannot be both the target and an input.")
    numbers = {name: _numbers(cells[name]) for name in dict.fromkeys([target, *(inputs or cells)])}
    y, columns = numbers.pop(target), {}
    for name, column in ({target: y} | numbers).items():
        if column.isna().all() and (name == target or inputs):
            raise NarithError(f"Column {name!r} holds no numbers.")
    for name in cells.columns.drop(target):
        if name not in numbers:
            columns[name] = "not among the inputs"
        elif not inputs and numbers[name][y.notna()].notna().mean() < 0.75:
            columns[name] = (
                "numbers in under 3/4 of the rows" if numbers[name].count() else "no numbers"
            )
        elif not inputs and numbers[name].nunique() == 1:
            columns[name] = "constant"
    X = pd.DataFrame({name: column for name, column in numbers.items() if name not in columns})
    if X.empty:
        raise NarithError(f"No column but {target!r} holds numbers that vary.")
    rows, keep = {}, pd.Series(True, cells.index)
    used = pd.concat([y, X], axis=1)
    if np.allclose(used.iloc[-1], used.iloc[:-1].sum(), rtol=1e-3, atol=0):
        rows["totals of the other rows"], keep.iloc[-1] = [int(cells.index[-1])], False
    for name, column in [(target, y), *X.items()]:
        if (lost := keep & column.isna()).any():
            rows[f"no number for {name}"], keep = lost.index[lost].tolist(), keep & ~lost
    return Table(X[keep], y[keep], columns, rows)
