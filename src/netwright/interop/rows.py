"""Delimited text into a header and rows of data. A row that may be data is never dropped."""

import cmath
import io
import re
from collections import Counter
from dataclasses import dataclass

from netwright.errors import InputError
from netwright.interop.cells import is_unit, may_be_reading, read_number, tidy

Row = tuple[int, list[str]]  # a line number and its cells
_SPREADSHEET_ERROR = re.compile(r"#{2,}|#[A-Z][A-Z/0]*[!?]?")
_NEAR_END = 200  # rows, from which the table's shape is read: the last are data, whatever precedes


@dataclass(frozen=True)
class Layout:
    header: list[str]
    rows: list[Row]
    gaps: list[int]  # the lines of empty rows amid the data


def _is_comment(cells: list[str], width: int) -> bool:
    first = cells[0].lstrip()
    if not first.startswith(("#", "!", "%", "//")):
        return False
    return not (_SPREADSHEET_ERROR.fullmatch(first.rstrip()) and len(cells) >= width)


def _split(text: str) -> tuple[list[Row], list[Row], bool]:
    """The rows that have cells, those that are empty, and whether spaces separate the cells."""
    import clevercsv

    tail = [line for line in text[-20_000:].splitlines() if line.strip()]
    tail = [line for line in tail if re.search(r"\d", line) and not _is_comment([line], 2)] or tail
    # No number holds a semicolon or a tab, so one that is in every row is the delimiter.
    sure = [mark for mark in ";\t" if all(mark in line.strip(" \t;") for line in tail[-40:])]
    dialect = clevercsv.Detector().detect(
        "\n".join(tail[-40:]) + "\n", delimiters=sure or list(",;\t| ")
    )
    if dialect is None:
        raise InputError("its delimiter is unclear. Separate the columns with commas.")
    clevercsv.field_size_limit(len(text) + 1)  # a detector that fails leaves its own behind
    rows, empty, spaced = [], [], dialect.delimiter == " "
    for line, cells in enumerate(clevercsv.reader(io.StringIO(text), dialect), 1):
        if spaced:
            cells = [cell for cell in cells if cell]
        if not "".join(cells).strip():
            empty.append((line, cells))
            continue
        while not cells[-1].strip():
            cells.pop()
        rows.append((line, cells))
    return rows, empty, spaced


def _numbers(cells: list[str]) -> tuple[bool, ...]:
    return tuple(read_number(cell) is not None for cell in cells)


def _may_be_data(cells: list[str]) -> bool:
    names = [tidy(cell) for cell in cells]
    if names[0] == "" and names[1:] == list(map(str, range(len(names) - 1))):
        return False  # pandas' header for an array with its index
    repeated = len(names) > 1 and len(set(names)) == 1 and not is_unit(names[0])
    return any(_numbers(cells)) or all(map(may_be_reading, cells)) or repeated


def _are_units(cells: list[str]) -> bool:
    given = [cell for cell in cells if tidy(cell) not in ("", "-", "1")]
    return bool(given) and all(map(is_unit, given))


def _names(row: Row, width: int, spaced: bool) -> list[str] | None:
    """The row as a header, if it has a name for each column."""
    names = list(map(tidy, row[1]))
    if spaced:  # a unit in brackets belongs to the name before it, and "Data:" is a label
        names = re.split(r" (?![(\[])", " ".join(names))
        names = names[1:] if len(names) > width and names[0].endswith(":") else names
    fits = len(names) == width or (len(names) > width and not spaced)
    return names if fits and all(names[1:]) else None


def _comment_header(comments: list[Row], width: int, spaced: bool) -> list[str]:
    """As numpy.savetxt writes it."""
    for line, cells in comments[::-1]:
        first = cells[0].lstrip("#!%/ ")
        names = _names((line, [first, *cells[1:]] if first else cells[1:] or [""]), width, spaced)
        if names and len(names) == width and not _may_be_data(names):
            return names
    return []


def _header(above: list[Row], width: int, spaced: bool) -> tuple[list[str], list[Row]]:
    """The names, and those of the rows `above` the first complete one that may be data.

    The header is the last row of names. A row of units may follow it, and a title precede it.
    """
    headers = [
        (k, names)
        for k, row in enumerate(above)
        if (names := _names(row, width, spaced)) and not _may_be_data(row[1])
    ]
    if not headers:
        return [], [
            row
            for row in above
            if any(_numbers(row[1])) or (len(row[1]) >= width and _may_be_data(row[1]))
        ]
    (k, names), below = headers[-1], above[headers[-1][0] + 1 :]
    if below and _are_units(below[0][1]):
        return names, below[1:]
    if len(headers) == 1 or above[headers[-2][0]][0] + 1 != above[k][0]:
        return names, below
    if _are_units(names):
        return headers[-2][1], below
    title = above[k - 1][1]
    if any(len(cell.split()) > 2 or (cell[:1] == " " and " " in cell.strip()) for cell in title):
        return names, below
    raise InputError(
        f"line {above[k][0]} may be a second header or a row of lost readings. Remove it, or put "
        "# before the line that is not the header."
    )


def _refuse_column_numbers(rows: list[Row]) -> None:
    """pandas writes 0,1,... above an array, and then every float with its point."""
    (line, first), rest = rows[0], [cells for _, cells in rows[1:_NEAR_END]]
    if list(map(tidy, first)) != list(map(str, range(len(first)))) or len(rest) < 2:
        return
    pointed = any(all("." in cell for cell in column) for column in zip(*rest, strict=False))
    second, third = (read_number(cells[0]) or 0 for cells in rest[:2])
    if pointed and not cmath.isclose(third, 2 * second, rel_tol=0.01):  # no even grid from 0
        raise InputError(
            f"line {line} may be a sample or the columns' numbers. Write 0.0 there if it is a "
            "sample, and otherwise replace it with names."
        )


def _gaps(empty: list[Row], rows: list[Row], width: int) -> list[int]:
    """A blank line is only spacing, unless the table has one column and is not double-spaced."""
    first, last = rows[0][0], rows[-1][0]
    amid = [(line, cells) for line, cells in empty if first < line < last]
    blanks_count = width == 1 and len(amid) < len(rows) - 1
    return [line for line, cells in amid if len(cells) > 1 or blanks_count]


def read_layout(text: str) -> Layout:
    everything, empty, spaced = _split(text)
    shapes = (
        _numbers(cells) for _, cells in everything[-_NEAR_END:] if not _is_comment(cells, 10**9)
    )
    usual = Counter(shape for shape in shapes if any(shape)).most_common(1)
    if not usual:
        raise InputError("it has no rows of numbers.")
    shape, width = usual[0][0], len(usual[0][0])
    rows = [row for row in everything if not _is_comment(row[1], width)]
    start = next(k for k, (_, cells) in enumerate(rows) if _numbers(cells) == shape)
    header, doubtful = _header(rows[:start], width, spaced)
    if not header:
        comments = [
            r
            for r in everything[: rows[start][0]]
            if r[0] < rows[start][0] and _is_comment(r[1], width)
        ]
        header = _comment_header(comments, width, spaced)
    rows = doubtful + rows[start:]
    while len(rows[-1][1]) == 1 < width and not may_be_reading(rows[-1][1][0]):  # a footer
        rows.pop()
    if not header:
        _refuse_column_numbers(rows)
    return Layout(header, rows, _gaps(empty, rows, width))
