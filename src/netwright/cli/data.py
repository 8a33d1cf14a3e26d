"""The files of `fit` and `run`: which columns are which variables, and results as text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from netwright.arrays import Array, as_pairs
from netwright.errors import InputError, printable
from netwright.interop.files import replacing
from netwright.interop.tables import Columns, read_columns
from netwright.model.network import Network
from netwright.result.compiled import Compiled, network_of
from netwright.result.table import FixedTable

Group = tuple[int, ...]


@dataclass(frozen=True)
class NamedColumns:
    """As much of a data frame as `fit` needs to name its variables."""

    values: Array
    columns: list[str]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self.values


def _stack(table: Columns, groups: list[Group]) -> Array:
    return np.column_stack([table.values(group) for group in groups])


def _skippable(lacking: Array, table: Columns, in_time: bool) -> Array:
    if in_time and lacking.any():
        raise InputError(
            f"Line {table.lines[lacking.argmax()]} has a missing reading, and with taps, leaving "
            "it out would shift the signal. Fill it in."
        )
    return lacking


def _chosen(table: Columns, choices: list[str]) -> list[Group]:
    items = [
        c for choice in choices for c in ([choice] if table.find(choice) else choice.split(","))
    ]
    groups = [table.select(item) for item in items]
    pairs = [group for _, group in table.groups() if len(group) == 2]
    for first, second in pairs:  # naming both halves of a pair means the pair
        if (first,) in groups and (second,) in groups:
            groups[groups.index((first,))] = first, second
            groups.remove((second,))
    return groups


def read_samples(
    inputs: Path,
    outputs: Path | None,
    x: list[str],
    y: list[str],
    in_time: bool = False,
    skip: bool = False,
) -> tuple["NamedColumns", Array, int]:
    """The inputs, the outputs, and how many rows were skipped for a missing reading.

    From one file, the last column is the output unless the options say otherwise.
    """
    first = read_columns(inputs)
    second = read_columns(outputs) if outputs else first
    if outputs or in_time:
        first.require_every_row()
        second.require_every_row()
    xs, ys = _chosen(first, x), _chosen(second, y)
    taken = set() if outputs else {k for group in xs + ys for k in group}
    left, right = ([g for _, g in t.groups() if taken.isdisjoint(g)] for t in (first, second))
    ys = ys or (right if outputs else right[-1:])
    xs = xs or [group for group in left if outputs or group not in ys]
    if not (xs and ys):
        raise InputError(
            f"{printable(first.source)} has no column left for the {'input' if ys else 'output'}. "
            "Give a second file of outputs, or choose columns with --x and --y."
        )
    lacking = np.zeros(0, bool)
    if skip and len(first.lines) == len(second.lines):
        lacking = _skippable(first.lacks(xs) | second.lacks(ys), first, in_time)
        first, second = first.only(~lacking), second.only(~lacking)
    named = NamedColumns(_stack(first, xs), [first.name(g) for g in xs])
    return named, _stack(second, ys), int(lacking.sum())


def _variables(table: Columns, result: Compiled | Network | FixedTable) -> list[Group]:
    """Columns go by their headings, or by position if either side has no names."""
    if isinstance(result, FixedTable):
        name = result.goal.domain.names[0]
        if not (codes := (0,) if len(table.cells) == 1 else table.find(name)):
            raise table.missing(name)
        return [codes]
    network = network_of(result)
    real, names = [not network.activation.is_complex] * network.inputs, tuple[str, ...]()
    if isinstance(result, Compiled):
        domain = result.problem.domain
        real, names = list(domain.real[result.signals]), domain.names[result.signals]
    groups = [group for _, group in table.groups()]
    if table.header and names:
        unnamed = [group for name, group in table.groups() if len(group) == 2 and not name]
        found = [
            table.find(name) or (unnamed[0] if unnamed and real == [False] else ())
            for name in names
        ]
        if () in found:
            raise table.missing(names[found.index(())])
        return found
    if len(groups) != len(real):
        ends = np.cumsum([0] + [2 - r for r in real]).tolist()
        if ends[-1] != len(table.cells):
            raise InputError(
                f"{printable(table.source)} has {len(table.cells)} columns, and the network has "
                f"{len(real)} inputs. Give one column for each, or two for a complex one."
            )
        groups = [tuple(range(ends[k], ends[k + 1])) for k in range(len(real))]
    return groups


def read_points(
    path: Path, result: Compiled | Network | FixedTable, skip: bool = False
) -> tuple[Array, int]:
    """The points, and how many rows were skipped for a missing reading."""
    table = read_columns(path)
    groups, lacking = _variables(table, result), np.zeros(0, bool)
    in_time = isinstance(result, Compiled) and result.report is not None and result.report.taps > 1
    if in_time or not skip:
        table.require_every_row()
    if skip:
        lacking = _skippable(table.lacks(groups), table, in_time)
        table = table.only(~lacking)
    return _stack(table, groups), int(lacking.sum()) + len(table.gaps)


def as_text(values: Array) -> str:
    """CSV that `read_columns` reads back exactly."""
    names = ["y"] if values.shape[1] == 1 else [f"y{k + 1}" for k in range(values.shape[1])]
    if np.iscomplexobj(values):
        names = [f"{name}_{part}" for name in names for part in ("re", "im")]
    columns: Any = (map(repr, column) for column in as_pairs(values).T.tolist())
    return "\n".join([",".join(names), *map(",".join, zip(*columns, strict=True))])


def write_values(values: Array, path: Path) -> None:
    with replacing(path) as stream:
        if path.suffix.lower() == ".npy":
            np.save(stream, values)
        else:
            stream.write(as_text(values).encode() + b"\n")
