"""Columns of numbers, from delimited text or a .npy file."""

import contextlib
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from netwright.arrays import Array
from netwright.errors import InputError, printable
from netwright.interop.cells import AMBIGUOUS, decimal_mark, is_missing, read_number, tidy
from netwright.interop.files import reading
from netwright.interop.rows import read_layout
from netwright.model.domain import variable_name

MAX_BYTES = 1_000_000_000

_END_LENGTH = 30_000  # characters at each end of a long table
_PARTS = {"i": "q", "re": "im", "real": "imag"}
_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?")  # as pandas writes it, and reads it back
_DIGIT = re.compile(r"\d|^\s*[-+]?(nan|inf)\s*$", re.IGNORECASE)


@dataclass(frozen=True)
class Columns:
    """`header` is empty if the file has none. `lines` holds each row's place in the file."""

    source: str
    header: list[str]
    cells: Sequence[Any]
    lines: Array
    gaps: Sequence[int] = ()  # the lines of empty rows amid the data

    def _label(self, k: int) -> str:
        return f"'{self.header[k]}'" if self.header else str(k + 1)

    def _fail(self, k: int, row: int, problem: str) -> InputError:
        cell = str(self.cells[k][row])[:40]
        if is_missing(cell):
            problem = (
                "is a missing reading. Fill it in, or leave such rows out with --skip-missing."
            )
        place = f"{self.source}, line {self.lines[row]}, column {self._label(k)}"
        return InputError(printable(f"{place}: '{cell}' {problem}"))

    def require_every_row(self) -> None:
        """Where rows are matched by position or in time, an empty one would shift the rest."""
        if self.gaps:
            raise InputError(
                f"{printable(self.source)}, line {self.gaps[0]} is empty, and leaving it out would "
                "shift the rows after it. Fill it in, or remove it."
            )

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """Those that some number in the table surely uses."""
        marks = set[str]()
        for column in (column for column in self.cells if isinstance(column, list)):
            text = "".join(column)
            for mark in (mark for mark in ",." if mark in text):
                marks.add(next((mark for cell in column if decimal_mark(cell) == mark), ""))
        return marks - {""}

    def _check_marks(self, k: int) -> None:
        """1,000 is a decimal only among decimal commas, and 1.000 only where there are none."""
        cells, commas = self.cells[k], "," in self._decimal_marks
        for mark, doubtful in ((",", self._decimal_marks != {","}), (".", commas)):
            if doubtful and mark in "".join(cells):
                for row, cell in enumerate(cells):
                    if AMBIGUOUS[mark].fullmatch(tidy(cell)):
                        problem = (
                            f"is ambiguous: '{mark}' may mark thousands or decimals. Write 1234.5."
                        )
                        raise self._fail(k, row, problem)

    def _parse(self, k: int) -> Array:
        cells = self.cells[k]
        if not isinstance(cells, list):  # from a .npy file
            return np.asarray(cells, np.result_type(cells, float))
        self._check_marks(k)
        if "_" not in "".join(cells):  # which float() would skip
            with contextlib.suppress(ValueError):
                return np.asarray(cells, float)
        numbers = list(map(read_number, cells))
        if None in numbers:
            raise self._fail(k, numbers.index(None), "is not a number. Fix it, or remove the row.")
        written_complex = any(tidy(cell).rstrip(")")[-1] in "ijIJ" for cell in cells)
        return np.array(numbers) if written_complex else np.array(numbers).real

    def values(self, group: tuple[int, ...]) -> Array:
        """One column, or two that are the real and imaginary parts."""
        parts = [self._parse(k) for k in group]
        for k, part in zip(group, parts, strict=True):
            if not np.isfinite(part).all():
                row = int(np.isfinite(part).argmin())
                raise self._fail(k, row, "is not finite. Fix it, or remove the row.")
        return parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]

    def _pair(self, k: int) -> tuple[str, tuple[int, int]] | None:
        """If columns k and k + 1 have names such as z_re, z_im or Q, I: what the names share, and
        the real and the imaginary column."""
        words = [re.findall(r"[^\W_]+", name) for name in self.header[k : k + 2]]
        if len(words) < 2 or len(words[0]) != len(words[1]):
            return None
        differing = [(a.lower(), b.lower()) for a, b in zip(*words, strict=True) if a != b]
        stem = "_".join(a for a, b in zip(*words, strict=True) if a == b)
        for real, imaginary in _PARTS.items():
            if differing in ([(real, imaginary)], [(imaginary, real)]):
                return stem, (k, k + 1) if differing[0][0] == real else (k + 1, k)
        return None

    def _is_notes(self, k: int) -> bool:
        """Text, and not just lost readings: a named column that is empty may be the output."""
        cells = self.cells[k]
        if not all(isinstance(cell, str) and not _DIGIT.search(cell) for cell in cells):
            return False
        return not (self.name((k,)) and all(map(is_missing, cells)))

    def groups(self) -> list[tuple[str, tuple[int, ...]]]:
        """Names and columns, with complex pairs joined. Notes and a frame's index are left out."""
        found: list[tuple[str, tuple[int, ...]]] = []
        k = 0
        while k + 1 < len(self.header) and _INDEX.fullmatch(self.header[k]):
            k += 1
        while k < len(self.cells):
            found.append(self._pair(k) or (self.name((k,)), (k,)))
            k += len(found[-1][1])
        return [pair for pair in found if not self._is_notes(pair[1][0])]

    def name(self, group: tuple[int, ...]) -> str:
        if len(group) == 2:
            pair = self._pair(min(group))
            return pair[0] if pair else ""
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

    def lacks(self, groups: Sequence[tuple[int, ...]]) -> Array:
        """For each row: whether a reading in one of these columns is missing."""
        lacking = np.zeros(len(self.lines), bool)
        for cells in (self.cells[k] for group in groups for k in group):
            lacking |= list(map(is_missing, cells)) if isinstance(cells, list) else np.isnan(cells)
        return lacking

    def only(self, kept: Array) -> "Columns":
        if not kept.any():
            raise InputError(f"Every row of {printable(self.source)} has a missing reading.")
        cells = [list(compress(c, kept)) if isinstance(c, list) else c[kept] for c in self.cells]
        return replace(self, cells=cells, lines=self.lines[kept])


def _read_text(name: str, text: str) -> Columns:
    layout = read_layout(text)
    header, rows = layout.header, layout.rows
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
    return Columns(name, header, columns, np.array([line for line, _ in rows]), layout.gaps)


def _read_long(name: str, text: str) -> Columns | None:
    """A long table of plain numbers: only its ends need `read_layout`, and NumPy reads the rest."""
    start, stop = text.find("\n", _END_LENGTH) + 1, text.rfind("\n", 0, -_END_LENGTH) + 1
    middle = text[start:stop]
    others = set(middle.encode().translate(None, b"0123456789.eE+-\n").decode())
    if (
        not 0 < start < stop
        or not any(others <= {mark} for mark in ",;\t ")
        or "\n\n" in text[start - 1 : stop]
    ):
        return None
    with contextlib.suppress(ValueError):  # the careful reader will name the cause
        ends, cut = _read_text(name, text[:start] + text[stop:]), text.count("\n", 0, start)
        inner = np.loadtxt(io.StringIO(middle), delimiter=min(others, default=None), ndmin=2)
        before = int(np.searchsorted(ends.lines, cut, "right"))
        if (
            inner.shape[1] == len(ends.cells)
            and before
            and not ends.gaps
            and "_" not in "".join(map("".join, ends.cells))
        ):
            outer = np.asarray(ends.cells, float)
            lines = [
                ends.lines[:before],
                cut + 1 + np.arange(len(inner)),
                ends.lines[before:] + len(inner),
            ]
            cells = list(np.hstack([outer[:, :before], inner.T, outer[:, before:]]))
            return Columns(name, ends.header, cells, np.concatenate(lines))
    return None


def read_columns(path: Path) -> Columns:
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"it is larger than {MAX_BYTES:,} bytes, which is the limit. Split it."
            )
        if path.suffix.lower() != ".npy":
            from clevercsv.encoding import get_encoding

            text = path.read_text(get_encoding(path) or "utf-8")
            return _read_long(path.name, text) or _read_text(path.name, text)
        array = np.load(path)
        header = list(array.dtype.names or ())
        if array.ndim not in (1, 2) or not array.size or not (header or array.dtype.kind in "iufc"):
            raise InputError(f"it holds {array.dtype} shaped {array.shape}. Save rows of numbers.")
        columns = [array[name] for name in header] or list(array.reshape(len(array), -1).T)
        return Columns(path.name, header, columns, np.arange(1, len(array) + 1))
