"""A reader's table: from a delimited file to columns of numbers, saying what was left out."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from narith.errors import NarithError, require_choice

MOST_BYTES = 200_000_000
DELIMITERS = "\t;, "  # of two that would do, the earlier is taken
COMMA_NUMBER = r"[-+]?\d[\d.]*(,\d[\d.]*)+([eE][-+]?\d+)?|[-+]?\d{1,3}([.'\s]\d{3})+([.,]\d+)?"
ONE_COMMA, THOUSANDS = r"[-+]?\d+,\d+([eE][-+]?\d+)?", r"[-+]?[1-9]\d{0,2},\d{3}"
# Names, in lower case: of a label, of something measured that may well count 1, 2, 3, of an error.
LABEL = r"row ?(names?|no|number)?|index|idx|id|no\.?|nr\.?|#|unnamed: 0"
QUANTITY = r"[a-hj-z]\d?|(time|second|minute|hour|day|week|month|year|age)s?|.*[(\[].+"
ERROR = r"err|error|unc|uncertainty|sd|std|stdev|stderr"

Rows = dict[int, list[str]]  # the cells of each row that has any, by line number


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _count_numbers(row: list[str]) -> int:
    return sum(not math.isnan(_number(cell.replace(",", "."))) for cell in row)


def _split(text: str, delimiter: str) -> Rows:
    text = text.replace("\t", " ") if delimiter == " " else text
    reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return {line: row for line, row in rows if any(row)}


def _rows(path: Path, target: str) -> Rows:
    if not path.is_file():
        raise NarithError(f"There is no file {path}.")
    if path.stat().st_size > MOST_BYTES:
        raise NarithError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB.")
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise NarithError(f"{path} is not text. Save it as CSV, in UTF-8.")
    text = re.sub(r"(?m)^# +(?=\w)", "", text)  # np.savetxt writes its header as a comment

    def merit(delimiter: str) -> tuple[float, bool]:
        """A typical row should part into two numbers or more, and some row should name `target`."""
        rows = _split(text[:100_000], delimiter).values()
        numbers = [count for count in map(_count_numbers, rows) if count] or [0]
        return min(np.median(numbers), 2), any(target in row and len(row) > 1 for row in rows)

    try:
        rows = _split(text, max(DELIMITERS, key=merit))
    except csv.Error as error:
        raise NarithError(f"{path} cannot be read as a table: {error}.") from None
    if not rows:
        raise NarithError(f"{path} is empty.")
    return rows


def _likely_header(rows: Rows) -> int:
    """The line above the first that is mostly numbers, or else the first line."""
    lines = list(rows)
    counts = [_count_numbers(rows[line]) for line in lines[:1000]]
    data = next((i for i, count in enumerate(counts) if count > max(counts) / 2), 0)
    return lines[max(data - 1, 0)]


def read(path: Path, target: str) -> pd.DataFrame:
    """Every cell as text, indexed by line. The header is the first row that names `target`."""
    rows = _rows(path, target)
    likely = _likely_header(rows)
    top = next((line for line, row in rows.items() if target in row and sum(map(bool, row)) > 1), 0)
    if not top:
        require_choice("column", target, [name for name in rows[likely] if name])
        raise NarithError(f"{path} has no column but {target!r}.")
    header = rows[top]
    if top > likely and header[0] == target and _count_numbers(header[1:]):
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
    sigma: pd.Series | None = None  # the standard error of each y


def _with_points(cells: pd.DataFrame) -> pd.DataFrame:
    """Decimal commas become points, if no number has a point and one comma cannot be thousands."""
    every = pd.Series(cells.to_numpy().ravel(), dtype=object)
    commas = every[every.str.fullmatch(ONE_COMMA)]
    if commas.str.fullmatch(THOUSANDS).all() or every.str.fullmatch(r"[-+]?\d*\.\d+").any():
        return cells
    return cells.map(lambda cell: cell.replace(",", "."))


def _numbers(cells: pd.Series) -> pd.Series:
    """NaN for a cell with no finite number. One that could be read in two ways is an error."""
    numbers = cells.map(_number).astype(float)
    rest = cells[numbers.isna()]
    doubtful = rest[rest.str.fullmatch(COMMA_NUMBER).astype(bool)]
    if len(doubtful):
        raise NarithError(
            f"Column {cells.name!r} has {doubtful.iloc[0]!r} on line {doubtful.index[0]}: "
            "a decimal comma or a thousands separator, which is ambiguous. Save it like 1234.5."
        )
    return numbers.where(np.isfinite(numbers))


def _numbers_rows(name: str, column: pd.Series) -> bool:
    """Whether it counts the rows from 0 or 1, or rises and is named like a label."""
    values = column.dropna().to_numpy()
    if re.fullmatch(LABEL, name.lower()):
        return bool((values % 1 == 0).all() and (np.diff(values) > 0).all())
    counts = values[0] in (0, 1) and (np.diff(values) == 1).all()
    return bool(counts) and not re.fullmatch(QUANTITY, name.lower())


def _holds_errors(name: str, column: pd.Series, names: Sequence[str], target: str) -> bool:
    """Whether it is named like the error of another column: yerr, sigma_y, y SD (m), dy, error."""

    def bare(name: str) -> str:
        return re.sub(r"[(\[].*|[\W_]", "", name.lower())

    other = "|".join(re.escape(bare(n)) for n in names if n != name and bare(n))
    word = f"{ERROR}|sigma|se|sem"
    pattern = f"{ERROR}|({other})({word})|({word})({other})|[dδe]{re.escape(bare(target))}"
    return bool(re.fullmatch(pattern, bare(name))) and not (column < 0).any()


def _why_no_input(name: str, column: pd.Series, y: pd.Series, names: Sequence[str]) -> str:
    if not column.count():
        return "no numbers"
    if column[y.notna()].notna().mean() < 0.75:
        return "numbers in under 3/4 of the rows"
    if column.nunique() == 1:
        return "constant"
    if _holds_errors(name, column, names, str(y.name)):
        return "measurement errors"
    return "row numbers" if _numbers_rows(name, column) else ""


def choose(cells: pd.DataFrame, target: str, inputs: Sequence[str] = (), sigma: str = "") -> Table:
    """The target, the inputs and the target's errors as numbers. See docs/discovery.md."""
    if cells.empty:
        raise NarithError("The table has a header and no rows.")
    named = [target, *dict.fromkeys(inputs), *([sigma] if sigma else [])]
    for name in named:
        require_choice("column", name, cells.columns)
        if named.count(name) > 1:
            raise NarithError(f"{name!r} can be only one of the target, an input and the errors.")
    wanted = cells[named] if inputs else cells
    wanted = _with_points(wanted.map(lambda cell: cell.replace("\N{MINUS SIGN}", "-")))
    numbers = {name: _numbers(wanted[name]) for name in wanted}
    for name in named:
        if numbers[name].isna().all():
            raise NarithError(f"Column {name!r} holds no numbers.")
    y, errors = numbers.pop(target), numbers.pop(sigma, None)

    columns = {name: "not among the inputs" for name in cells if name not in wanted}
    if not inputs:
        reasons = {name: _why_no_input(name, numbers[name], y, list(cells)) for name in numbers}
        counters = [name for name, why in reasons.items() if why == "row numbers"]
        if counters and all(reasons.values()):
            del reasons[counters[-1]]  # it is the only input
        columns = {name: why for name, why in reasons.items() if why}
    X = pd.DataFrame({name: column for name, column in numbers.items() if name not in columns})
    if X.empty:
        raise NarithError(f"No column but {target!r} holds numbers that vary.")
    rows, keep = {}, pd.Series(True, cells.index)
    used = pd.concat([y, X], axis=1)
    if np.allclose(used.iloc[-1], used.iloc[:-1].sum(), rtol=1e-3, atol=0):
        rows["totals of the other rows"], keep.iloc[-1] = [int(cells.index[-1])], False
    for name, column in pd.concat([used, errors], axis=1).items():
        if (lost := keep & column.isna()).any():
            rows[f"no number for {name}"], keep = lost.index[lost].tolist(), keep & ~lost
    if errors is not None and (bad := keep & (errors <= 0)).any():
        raise NarithError(f"An error must be above 0, unlike {sigma!r} on line {bad.idxmax()}.")
    return Table(X[keep], y[keep], columns, rows, None if errors is None else errors[keep])


def read_table(path: Path, target: str, inputs: Sequence[str] = (), sigma: str = "") -> Table:
    return choose(read(path, target), target, inputs, sigma)
