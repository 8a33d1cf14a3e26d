"""Columns of numbers, from delimited text or a .npy file."""

import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from netwright.arrays import Array
from netwright.domain import variable_name
from netwright.errors import InputError
from netwright.expr.parse import printable
from netwright.interop.files import reading

MAX_BYTES = 1_000_000_000

Row = tuple[int, list[str]]  # a line number and its cells
_PARTS = {"i": "q", "re": "im", "real": "imag"}
_MISSING = re.compile(r"n/?a|null|none|missing|-+|\?+|\S+!|NAME\?", re.IGNORECASE)
_DIGIT = re.compile(r"\d|^\s*[-+]?(nan|inf)\s*$", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def _tidy(cell: str) -> str:
    return cell.strip().strip('"')


def _number(cell: str) -> complex | None:
    text = unicodedata.normalize("NFKC", _tidy(cell)).replace("\N{MINUS SIGN}", "-")
    text = re.sub(r"\s*([-+])\s*", r"\1", text.replace(",", "."))
    text = re.sub(r"(?<=[\d.])[iIJ](?=\)?$)", "j", text)
    if text.startswith("(") and not text.endswith("j)"):  # to an accountant, (5) is negative
        return None
    try:
        return complex(text) if re.search(r"\d|nan|inf", text, re.I) and "_" not in text else None
    except ValueError:
        return None


@dataclass(frozen=True)
class Columns:
    """`header` is empty if the file has none. `lines` holds each row's place in the file."""

    source: str
    header: list[str]
    cells: Sequence[Any]
    lines: Array

    def _label(self, k: int) -> str:
        return f"'{self.header[k]}'" if self.header else str(k + 1)

    def _fail(self, k: int, row: int, problem: str) -> InputError:
        cell = str(self.cells[k][row])[:40]
        place = f"{self.source}, line {self.lines[row]}, column {self._label(k)}"
        return InputError(printable(f"{place}: '{cell}' {problem}"))

    def _parse(self, k: int) -> Array:
        cells = self.cells[k]
        try:
            return np.asarray(cells, complex if np.iscomplexobj(cells[0]) else float)
        except ValueError:
            cells = list(map(_tidy, cells))
        numbers = list(map(_number, cells))
        if None in numbers:
            raise self._fail(k, numbers.index(None), "is not a number. Fix it, or remove the row.")
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        if commas and (
            any("." in cell for cell in cells)
            or all(_THOUSANDS.fullmatch(cells[r]) for r in commas)
        ):
            problem = "is ambiguous: its comma may mark thousands or decimals. Write 1234.5."
            raise self._fail(k, commas[0], problem)
        written_complex = any(cell.rstrip(")")[-1] in "ijIJ" for cell in cells)
        return np.array(numbers) if written_complex else np.array(numbers).real

    def values(self, group: tuple[int, ...]) -> Array:
        """One column, or two that are the real and imaginary parts."""
        parts = [self._parse(k) for k in group]
        for k, part in zip(group, parts, strict=True):
            if not np.isfinite(part).all():
                row = int(np.isfinite(part).argmin())
                raise self._fail(k, row, "is not finite. Fix it, or remove the row.")
        return parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]

    def _stem(self, k: int) -> str | None:
        """What is left of two names such as z_re, z_im or I, Q, if columns k and k + 1 pair up."""
        words = [re.findall(r"[^\W_]+", name) for name in self.header[k : k + 2]]
        if len(words) < 2 or len(words[0]) != len(words[1]):
            return None
        differing = [(a.lower(), b.lower()) for a, b in zip(*words, strict=True) if a != b]
        if len(differing) != 1 or _PARTS.get(differing[0][0]) != differing[0][1]:
            return None
        return "_".join(a for a, b in zip(*words, strict=True) if a == b)

    def _is_notes(self, k: int) -> bool:
        return all(isinstance(cell, str) and not _DIGIT.search(cell) for cell in self.cells[k])

    def groups(self) -> list[tuple[str, tuple[int, ...]]]:
        """Names and columns, with complex pairs joined. Notes and a frame's index are left out."""
        found: list[tuple[str, tuple[int, ...]]] = []
        k = int(len(self.header) > 1 and not self.header[0])
        while k < len(self.cells):
            stem = self._stem(k)
            found.append((self.name((k,)), (k,)) if stem is None else (stem, (k, k + 1)))
            k += len(found[-1][1])
        return [pair for pair in found if not self._is_notes(pair[1][0])]

    def name(self, group: tuple[int, ...]) -> str:
        if len(group) == 2:
            return self._stem(group[0]) or ""
        return self.header[group[0]] if self.header else ""

    def find(self, name: str) -> tuple[int, ...] | None:
        named: list[tuple[str, tuple[int, ...]]] = [
            (text, (k,)) for k, text in enumerate(self.header)
        ]
        named += [pair for pair in self.groups() if len(pair[1]) == 2]
        for spell in (str, variable_name, lambda text: variable_name(text).casefold()):
            matches = [group for text, group in named if text and spell(text) == spell(name)]
            if len(matches) > 1:
                raise InputError(printable(f"{self.source} has two columns '{name}': rename one."))
            if matches:
                return matches[0]
        return None

    def select(self, choice: str) -> tuple[int, ...]:
        """By name, by position from 1, or as REAL:IMAGINARY."""
        if group := self.find(choice.strip()):
            return group
        if choice.count(":") == 1:
            return tuple(self.select(part)[0] for part in choice.split(":"))
        if choice.strip().isdecimal() and 0 < int(choice) <= len(self.cells):
            return (int(choice) - 1,)
        raise self.missing(choice)

    def missing(self, name: str) -> InputError:
        known = ", ".join(map(self._label, range(len(self.cells))))
        return InputError(printable(f"{self.source} has no column '{name}'. It has {known}."))


def _rows(path: Path) -> list[Row]:
    import clevercsv
    from clevercsv.encoding import get_encoding

    text = path.read_text(get_encoding(path) or "utf-8")
    # The last lines are data, whatever stands above them.
    sample = "\n".join([line for line in text[-20_000:].splitlines() if line.strip()][-40:])
    dialect = clevercsv.Detector().detect(sample + "\n", delimiters=list(",;\t| "))
    if dialect is None:
        raise InputError("its delimiter is unclear. Separate the columns with commas.")
    rows, spaced = [], dialect.delimiter == " "
    for line, cells in enumerate(clevercsv.reader(io.StringIO(text), dialect), 1):
        if spaced:
            cells = [cell for cell in cells if cell]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            rows.append((line, cells))
    return rows


def _split_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The header is the last full row of text above the data. Only rows above it are skipped."""

    def pattern(cells: list[str]) -> tuple[bool, ...]:
        return tuple(_number(cell) is not None for cell in cells)

    usual = Counter(p for _, cells in rows[-200:] if any(p := pattern(cells))).most_common(1)
    if not usual:
        raise InputError("it has no rows of numbers.")
    start = next(k for k, (_, cells) in enumerate(rows) if pattern(cells) == usual[0][0])
    for k in reversed(range(start)):
        cells = list(map(_tidy, rows[k][1]))
        names = [name.lstrip("# ") for name in cells[cells[0] == "#" :]]
        spare = len(names) - len(usual[0][0])  # columns that most rows leave empty
        fits = spare == 0 or (spare > 0 and k == start - 1 and cells[0][:1] != "#")
        if (
            fits
            and all(names[1:])
            and not any(pattern(names))
            and not _MISSING.fullmatch(names[-1])
        ):
            return names, rows[k + 1 :]
    return [], [row for k, row in enumerate(rows) if k >= start or any(pattern(row[1]))]


def _read_text(path: Path) -> Columns:
    header, rows = _split_header(_rows(path))
    # A comment is skipped. A spreadsheet's #N/A is a value, and will be reported.
    rows = [row for row in rows if row[1][0][:1] != "#" or row[1][0][1:2].isupper()]
    width = len(header) or max(len(cells) for _, cells in rows[:200])
    for line, cells in rows:
        if len(cells) > width:
            raise InputError(
                f"line {line} has {len(cells)} values, and the table has {width} columns. "
                "Check its delimiters and decimal marks."
            )
        if len(cells) < width:
            cells += [""] * (width - len(cells))
    columns = [[cells[k] for _, cells in rows] for k in range(width)]
    return Columns(path.name, header, columns, np.array([line for line, _ in rows]))


def read_columns(path: Path) -> Columns:
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"it is larger than {MAX_BYTES:,} bytes, which is the limit. Split it."
            )
        if path.suffix.lower() != ".npy":
            return _read_text(path)
        array = np.load(path)
        header = list(array.dtype.names or ())
        if array.ndim not in (1, 2) or not array.size or not (header or array.dtype.kind in "iufc"):
            raise InputError(f"it holds {array.dtype} shaped {array.shape}. Save rows of numbers.")
        columns = [array[name] for name in header] or list(array.reshape(len(array), -1).T)
        return Columns(path.name, header, columns, np.arange(1, len(array) + 1))
