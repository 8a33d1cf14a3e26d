"""Units into layers, under a width limit: the register model of Proposition 3.4.

One unit a layer gives the paper's widths, and more room gives a shallower network.
"""

import bisect
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netwright import progress
from netwright.arrays import Array
from netwright.errors import OutOfReachError
from netwright.lower.carry import Carry
from netwright.lower.registers import Column, span
from netwright.model.program import Block, Form, Program

_BREADTH = 64  # registers or units that steps out of turn may add, where weights are to be few

# Whether one block's sum rounds so badly that another's units must all read one copy of it.
Fragile = Callable[[Block, Block], bool]


class TooNarrowError(OutOfReachError):
    """The live values leave no room for a unit."""


@dataclass(frozen=True)
class Batch:
    """Units `start` to `stop` of a step. `arguments` reads its arguments from the registers."""

    step: int
    start: int
    stop: int
    arguments: Array


@dataclass(frozen=True)
class Layer:
    """`carried` makes the values to carry from the registers. After the layer, `merged` makes
    the new registers from those values and the batches' outputs."""

    batches: list[Batch]
    carried: Array
    merged: Array
    width: int


@dataclass(frozen=True)
class Schedule:
    program: Program
    sums: list[Form]  # each sum that is read: the steps' arguments, then the outputs
    first_row: dict[int, int]
    inputs: Array  # makes the first registers
    layers: list[Layer]
    outputs: Array  # reads the outputs from the last registers

    @property
    def weights(self) -> int:
        widths = [
            len(self.program.domain.regions),
            *(layer.width for layer in self.layers),
            len(self.outputs),
        ]
        return sum(a * b for a, b in itertools.pairwise(widths))


def _read(registers: list[Column], rows: range) -> Array:
    return np.array([[column.get(row, 0) for column in registers] for row in rows], complex)


class _Scheduler:
    def __init__(
        self, program: Program, carry: Carry | None, width: float, breadth: float, fragile: Fragile
    ) -> None:
        self.fragile, self.settling = fragile, list[tuple[int, int]]()
        self.program, self.width, self.breadth = program, width, breadth
        self.cost = carry.neurons if carry else math.inf
        self.helpers = carry is not None and carry.kind == "two layers"
        self.sums: list[Form] = []
        self.rows: dict[int, range] = {}
        self.left: dict[int, int] = {}
        flat = program.flat
        for k, step in enumerate(program.steps):
            if step.block:
                forms = [form.through(flat) for form in step.arguments]
                self.rows[k] = range(len(self.sums), len(self.sums) + len(forms))
                self.sums += forms
                self.left[k] = len(step.block.bias)
        self.output_rows = range(len(self.sums), len(self.sums) + len(program.outputs))
        self.sums += [flat[output] for output in program.outputs]
        self.columns: list[Column] = [{} for _ in flat]
        for row, form in enumerate(self.sums):
            for signal, weight in form.terms.items():
                self.columns[signal][row] = weight
        owner = {s: k for k in self.rows for s in self.signals(k)}
        self.waits = {
            k: {owner[s] for r in rows for s in self.sums[r].terms if s in owner}
            for k, rows in self.rows.items()
        }
        self.wakes: dict[int, list[int]] = {k: [] for k in self.rows}
        for k, sources in self.waits.items():
            for source in sources:
                self.wakes[source].append(k)
        self.ready = sorted(k for k, sources in self.waits.items() if not sources)
        self.unfinished = sorted(self.rows)
        # Rough sizes of the signals, of the registers, and of those after the layer last tried.
        # A sum that cancels counts as large, so that it is not mixed into several registers.
        blocks = (step.block for step in program.steps)
        sizes = [b.radius * max(1, b.gain / 100) if b else [0.0] for b in blocks]
        self.radii = np.concatenate([[r.radius for r in program.domain.regions], *sizes]) + 1e-100
        self.held = self.proposed = self.radii[:0]

    def signals(self, step: int) -> range:
        return range(self.program.first[step], self.program.first[step + 1])

    def _candidates(self, registers: int) -> list[int]:
        """Ready steps. One out of turn holds registers for longer, so it needs room to spare."""
        chosen, units = list[int](), 0
        for position, k in enumerate(self.ready):
            in_turn = k == self.unfinished[position]
            registers += self.program.steps[k].outputs
            spare = self.breadth and registers * min(self.cost, 4) <= min(
                self.width / 2, self.breadth
            )
            if units >= self.width or (
                chosen and not (spare or (in_turn and units < (self.breadth or math.inf)))
            ):
                break
            chosen.append(k)
            units += self.left[k]
        return chosen

    def _try(
        self, registers: list[Column], steps: list[int], whole: int
    ) -> tuple[list[Column], Layer] | None:
        """Finish the first `whole` steps, and give any room left to the next."""
        done = {row for k in steps[:whole] for row in self.rows[k]}
        columns = [
            {r: w for r, w in c.items() if r not in done} if done & c.keys() else c
            for c in registers
        ]
        kept, carried = (
            span(columns, self.held) if done else (list(range(len(columns))), np.eye(len(columns)))
        )
        counts = {k: self.left[k] for k in steps[:whole]}
        used = sum(counts.values()) + (len(kept) * self.cost if kept else 0)
        if used > self.width or used == math.inf:
            return None
        if whole < len(steps) and (
            extra := int(min(self.width - used, self.left[steps[whole]] - 1))
        ):
            counts[steps[whole]] = extra
            used += extra
        columns = [columns[k] for k in kept] + [
            self.columns[s] for k in counts for s in self.signals(k)
        ]
        new = [s for k in counts for s in self.signals(k)]
        radii = np.append(np.abs(carried) @ self.held, self.radii[new])
        after, merged = span(columns, radii)
        helpers = np.count_nonzero(merged[:, len(kept) :].any(axis=1))
        if self.helpers and len(after) + helpers > self.width:
            return None
        batches = []
        for k, count in counts.items():
            block = self.program.steps[k].block
            assert block
            start = len(block.bias) - self.left[k]
            batches.append(Batch(k, start, start + count, _read(registers, self.rows[k])))
        self.proposed = (np.abs(merged) * radii).max(axis=1, initial=0)
        return [columns[k] for k in after], Layer(batches, carried, merged, int(used))

    def _next(self, registers: list[Column]) -> tuple[list[Column], Layer]:
        steps = self._candidates(len(registers))
        most = int(np.searchsorted(np.cumsum([self.left[k] for k in steps]), self.width, "right"))
        for whole in range(most, -1, -1):
            for count in sorted({min(whole + 1, len(steps)), whole}, reverse=True):
                found = self._try(registers, steps[:count], whole)
                if found and found[1].batches:
                    return found
        raise TooNarrowError(
            f"its {len(registers)} live values leave no room for a unit at width {self.width}"
        )

    def run(self) -> Schedule:
        count = len(self.program.domain.regions)
        kept, inputs = span(self.columns[:count], self.radii[:count])
        self.held = np.abs(inputs) @ self.radii[:count]
        registers, layers = [self.columns[k] for k in kept], list[Layer]()
        while self.unfinished:
            progress.check_time()
            before, settled, self.settling = registers, self.settling, []
            if settled and self.ready[:1] != self.unfinished[:1]:
                layers += [self._idle(registers)] * (len(registers) * self.cost <= self.width)
                self._release(settled)
                continue
            registers, layer = self._next(registers)
            self.held = self.proposed
            # Two very wide layers in a row are cheaper with only the registers between them.
            if (
                0 < self.breadth < math.inf
                and layers
                and min(layers[-1].width, layer.width) > max(8 * len(before) * self.cost, 100)
            ):
                layers.append(self._idle(before))
            layers.append(layer)
            self._release(settled)
            for batch in layer.batches:
                self.left[batch.step] -= batch.stop - batch.start
                if not self.left[batch.step]:
                    self._finish(batch.step)
        if not layers:  # an affine map still gets one hidden layer, where it can be carried
            fits = len(registers) * self.cost <= self.width and self.cost < math.inf
            layers = [self._idle(registers)] if registers and fits else []
        first = {k: rows.start for k, rows in self.rows.items()}
        return Schedule(
            self.program, self.sums, first, inputs, layers, _read(registers, self.output_rows)
        )

    def _idle(self, registers: list[Column]) -> Layer:
        same = np.eye(len(registers))
        return Layer([], same, same, int(len(registers) * self.cost))

    def _finish(self, step: int) -> None:
        self.ready.remove(step)
        self.unfinished.remove(step)
        for k in self.wakes[step]:
            source, reader = self.program.steps[step].block, self.program.steps[k].block
            if source and reader and self.fragile(source, reader):
                self.settling.append((step, k))
            else:
                self._release([(step, k)])

    def _release(self, links: list[tuple[int, int]]) -> None:
        for step, k in links:
            self.waits[k].discard(step)
            if not self.waits[k]:
                bisect.insort(self.ready, k)


def schedule(
    program: Program, carry: Carry | None, width: float, shallow: bool, fragile: Fragile
) -> Schedule:
    """As `shallow` as the width allows, or else with few weights."""
    # Every layer carries the inputs, so with many of them each layer should do more.
    breadth = math.inf if shallow else max(_BREADTH, 1.5 * len(program.domain.regions))
    try:
        return _Scheduler(program, carry, width, breadth, fragile).run()
    except TooNarrowError:
        if width < 8:  # nothing ran out of turn
            raise
        return _Scheduler(program, carry, width, 0, fragile).run()
