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
    inputs: Path, outputs: Path | None, x: list[str], y: list[str], in_time: bool = False
) -> tuple["NamedColumns", Array]:
    """From one file, the last column is the output unless the options say otherwise."""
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
    return NamedColumns(_stack(first, xs), [first.name(g) for g in xs]), _stack(second, ys)


def read_points(path: Path, result: Compiled | Network) -> Array:
    """Columns go by their headings, or by position if either side has no names."""
    table, network = read_columns(path), network_of(result)
    table.require_every_row()
    real, names = [not network.activation.is_complex] * network.inputs, tuple[str, ...]()
    if isinstance(result, Compiled):
        taps, domain = result.report.taps if result.report else 1, result.problem.domain
        real, names = list(domain.real[::taps]), domain.names[::taps]
    groups = [group for _, group in table.groups()]
    if table.header and names:
        unnamed = [group for name, group in table.groups() if len(group) == 2 and not name]
        found = [
            table.find(name) or (unnamed[0] if unnamed and real == [False] else ())
            for name in names
        ]
        if () in found:
            raise table.missing(names[found.index(())])
        return _stack(table, found)
    if len(groups) != len(real):
        ends = np.cumsum([0] + [2 - r for r in real]).tolist()
        if ends[-1] != len(table.cells):
            raise InputError(
                f"{printable(table.source)} has {len(table.cells)} columns, and the network has "
                f"{len(real)} inputs. Give one column for each, or two for a complex one."
            )
        groups = [tuple(range(ends[k], ends[k + 1])) for k in range(len(real))]
    return _stack(table, groups)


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
