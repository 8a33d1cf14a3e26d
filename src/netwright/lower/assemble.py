"""A schedule into weights: fuse each layer's read-out with the next layer's input map."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from netwright import progress
from netwright.arrays import NONZERO, Array, quiet, sparse_product
from netwright.errors import OutOfReachError, require
from netwright.lower.carry import Carry, two_layer_weights
from netwright.lower.schedule import Batch, Layer, Schedule
from netwright.model.activation import Activation
from netwright.model.network import Network, size_excess
from netwright.model.program import Block, Witness
from netwright.model.regions import Interval
from netwright.rigorous import wide

_MOST_HELD = 256  # signals whose ranges are kept apart: a long sum would take quadratic time


@dataclass(frozen=True)
class Affine:
    """matrix @ (y - reference) + constant, for the outputs y of the layer before.

    Measuring from a typical output keeps large constants from cancelling in floating point.
    """

    matrix: Array
    constant: Array

    def mapped(self, matrix: Array, constant: Any = 0.0) -> "Affine":
        return Affine(sparse_product(matrix, self.matrix), matrix @ self.constant + constant)

    @staticmethod
    def stack(items: list["Affine"]) -> "Affine":
        return Affine(
            np.concatenate([i.matrix for i in items]), np.concatenate([i.constant for i in items])
        )


@lru_cache(maxsize=256)
def _at_centre(block: Block, activation: Activation) -> tuple[Array, Array]:
    """Each unit's value at the centre of the block's reach, and the outputs there."""
    centre = np.array([region.center for region in block.reach.regions])
    typical = np.nan_to_num(block.units(activation, centre[None])[0])
    return typical, wide.affine(block.outer, typical, block.offset).astype(complex)


def cancelling(block: Block, activation: Activation) -> float:
    """The size of the terms in the block's sums, over the size of what is left of them."""
    terms = np.abs(block.outer) @ np.abs(_at_centre(block, activation)[0])
    return float((terms / (block.radius + NONZERO)).max()) + block.gain


@lru_cache(maxsize=256)
def _partial_radii(block: Block, activation: Activation) -> Array:
    """How far each output's first k terms lie from their value at the centre."""
    reach, (lo, hi) = block.reach, block.reach.box
    centre, half = (lo + hi) / 2, (hi - lo) / 2
    ends = [
        block.units(activation, reach.points(centre + sign * np.diag(half))) for sign in (1, -1)
    ]
    slopes = (ends[0] - ends[1]) / 2
    points = reach.sample(16 if reach.dimension == 1 else 160, 0)
    linear = ((reach.coordinates(points) - centre) / half) @ slopes
    bends = np.abs(block.units(activation, points) - _at_centre(block, activation)[0] - linear).max(
        axis=0
    )
    linear_part = np.abs(np.cumsum(block.outer[:, None] * slopes, axis=2)).sum(axis=1)
    return np.nan_to_num(linear_part + np.cumsum(np.abs(block.outer) * bends, axis=1))


class _Assembler:
    def __init__(
        self, plan: Schedule, carry: Carry | None, activation: Activation, dtype: str
    ) -> None:
        self.plan, self.carry, self.activation = plan, carry, activation
        self.dtype = np.result_type(dtype, *[1j] * activation.is_complex)
        program, regions = plan.program, plan.program.domain.regions
        self.layers: list[tuple[Array, Array]] = []
        self.roles: list[Array] = []
        # A block's signal is held less its value at the centre; `shift` is that value.
        self.shift, self.centre = np.zeros((2, program.first[-1]), complex)
        self.radius, self.finished = np.zeros(program.first[-1]), np.zeros(program.first[-1], bool)
        self.centre[: len(regions)] = self.reference = np.array(
            [r.center for r in regions], complex
        )
        self.radius[: len(regions)] = [r.radius for r in regions]
        self.registers = Affine(plan.inputs, plan.inputs @ self.reference)
        # Each register as a combination of the signals that it holds, for its range.
        self.held, self.content = np.arange(len(regions)), plan.inputs

    def _constants(self, first: int, count: int) -> Array:
        forms = self.plan.sums[first : first + count]
        return np.array(
            [f.constant + sum(w * self.shift[s] for s, w in f.terms.items()) for f in forms]
        )

    def _ranges(self) -> tuple[Array, Array]:
        """Each register's centre, and a power of two that bounds its distance from it."""
        centre = self.content @ self.centre[self.held]
        radius = np.abs(self.content) @ self.radius[self.held] + 1e-9 * np.abs(centre) + 1e-30
        return centre, np.ldexp(1.0, np.frexp(radius * 0.99)[1])

    def _unshifted(self, centre: Array, shift: Array) -> Array:
        """A corner passes a positive number exactly, if nothing is added to it. So an input that
        spans decades keeps all its digits. `shift` is the centre that undoes the base point."""
        regions, centre = self.plan.program.domain.regions, centre.copy()
        for k in np.flatnonzero(np.count_nonzero(self.content, axis=1) == 1):
            (column,) = np.flatnonzero(self.content[k])
            region = regions[self.held[column]] if self.held[column] < len(regions) else None
            decades = (
                isinstance(region, Interval) and region.is_wide and region.lo > 1e-9 * region.hi
            )
            if decades and self.content[k, column].real > 0:
                centre[k] = shift[k]
        return centre

    def _append(self, inputs: Affine, roles: Array, reference: Array) -> None:
        def cast(values: Array) -> Array:
            return (values if self.activation.is_complex else values.real).astype(self.dtype)

        with quiet():
            weight = cast(inputs.matrix)
            bias = cast(wide.affine(weight, -self.reference, inputs.constant))
        if not (np.isfinite(bias).all() and np.isfinite(weight).all()):
            raise OutOfReachError(f"its weights overflow {self.dtype}")
        self.layers.append((weight, bias))
        self.roles.append(roles)
        self.reference = reference

    def _units(self, batch: Batch) -> tuple[Affine, Array, Array]:
        """The batch's inputs, typical outputs and outer weights."""
        block = self.plan.program.steps[batch.step].block
        assert block
        units = slice(batch.start, batch.stop)
        constants = self._constants(self.plan.first_row[batch.step], len(batch.arguments))
        inputs = self.registers.mapped(batch.arguments, constants).mapped(
            block.inner[units], block.bias[units]
        )
        typical = _at_centre(block, self.activation)[0][units]
        return inputs, typical.conj() if block.conjugate else typical, block.outer[:, units]

    def _advance(self, layer: Layer) -> None:
        """Update what the registers hold, and the ranges of the signals in progress."""
        new, fresh = [], []
        for batch in layer.batches:
            block, first = (
                self.plan.program.steps[batch.step].block,
                self.plan.program.first[batch.step],
            )
            assert block
            signals = np.arange(first, first + len(block.offset))
            self.shift[signals] = _at_centre(block, self.activation)[1]
            if batch.stop < len(block.bias):
                self.radius[signals] = _partial_radii(block, self.activation)[:, batch.stop - 1]
            else:
                self.finished[signals] = True
                self.centre[signals], self.radius[signals] = (
                    block.centre - self.shift[signals],
                    block.radius,
                )
            new += signals.tolist()
            fresh += [batch.start == 0] * len(signals)
        carried, mask = len(self.content), np.array(fresh, bool)
        content = np.hstack(
            [layer.merged[:, :carried] @ self.content, layer.merged[:, carried:][:, mask]]
        )
        live = content.any(axis=0)
        self.held, self.content = (
            np.append(self.held, np.array(new, int)[mask])[live],
            content[:, live],
        )
        if len(self.held) > _MOST_HELD:
            self._gather()

    def _gather(self) -> None:
        """Finished signals that only one register holds count as one, in the place of the first."""
        alone = self.finished[self.held] & (np.count_nonzero(self.content, axis=0) == 1)
        for row in self.content[np.count_nonzero(self.content[:, alone], axis=1) > 1]:
            columns = np.flatnonzero(alone & (row != 0))
            first, signals = columns[0], self.held[columns]
            self.centre[signals[0]] = row[columns] @ self.centre[signals] / row[first]
            self.radius[signals[0]] = np.abs(row[columns] / row[first]) @ self.radius[signals]
            self.content[:, columns[1:]] = 0

    def layer(self, layer: Layer) -> None:
        carry, units = self.carry, [self._units(batch) for batch in layer.batches]
        self.content = layer.carried @ self.content
        centre, scale = self._ranges()
        count, inputs, references = len(centre), [u[0] for u in units], [u[1] for u in units]
        roles = [
            np.column_stack([np.full(b.stop - b.start, b.step), np.arange(b.start, b.stop)])
            for b in layer.batches
        ]
        # Flipping the step each layer cancels the error of second order.
        step, read = 1.0, self.content[:0, :0]
        if carry:
            step = carry.step * (-1) ** (len(self.layers) // carry.layers)
            if self.activation.ramp and carry.a == 1 and carry.base.real > 0:
                step, centre = carry.step, self._unshifted(centre, carry.base / carry.step * scale)
            spread = np.kron(np.diag(step / scale), carry.turns[:, None])
            centred = self.registers.mapped(layer.carried, -centre)
            inputs.append(centred.mapped(spread, carry.base))
            references.append(np.full(len(spread), carry.value))
            roles.append(np.full((len(spread), 2), -1))
            read = np.kron(np.diag(scale / step), carry.turns.conj() / carry.neurons)
        self._append(Affine.stack(inputs), np.concatenate(roles), np.concatenate(references))
        self._advance(layer)
        starts = np.cumsum([count] + [len(u[2]) for u in units])
        added = [
            layer.merged[:, a:b] @ u[2] for a, b, u in zip(starts, starts[1:], units, strict=False)
        ]
        increments = np.hstack([np.zeros((len(layer.merged), 0)), *added])
        kept, centre = layer.merged[:, :count] @ read, layer.merged[:, :count] @ centre
        if carry and carry.layers == 2:
            self._second_layer(carry, step, increments, kept, centre)
        else:
            self.registers = Affine(
                np.hstack([increments, kept / (carry.a if carry else 1)]), centre
            )

    def _second_layer(
        self, carry: Carry, step: float, increments: Array, kept: Array, old: Array
    ) -> None:
        """Undo the first layer's real-linear map, and add the units' outputs on the way."""
        centre, scale = self._ranges()
        count, size = len(centre), (step / scale)[:, None]
        if carry.kind == "conjugate":
            inputs = Affine(
                np.hstack([increments.conj(), kept / carry.b]) * size,
                (old - centre).conj() * size[:, 0],
            )
            read = np.diag(1 / (size[:, 0] * carry.b))
        else:
            # A(x) - i A(i x) = 2 a x: a helper neuron cancels the conjugate of each increment.
            factor, gain = two_layer_weights(np.array(carry.a), np.array(carry.b))
            changed = np.flatnonzero(increments.any(axis=1))
            centre = np.where(increments.any(axis=1), centre, old)
            weight = gain / (2 * carry.a) * size
            added = Affine(
                np.hstack([increments, 0 * kept]) * weight, (old - centre) * weight[:, 0]
            )
            main = Affine(
                added.matrix + np.hstack([0 * increments, kept * factor * size]), added.constant
            )
            inputs = Affine.stack([main, added.mapped(1j * np.eye(count)[changed])])
            read = np.hstack([np.eye(count), -1j * np.eye(count)[:, changed]]) / (gain * size)
        rows = len(inputs.constant)
        self._append(
            Affine(inputs.matrix, inputs.constant + carry.base),
            np.full((rows, 2), -1),
            np.full(rows, carry.value),
        )
        self.registers = Affine(read, centre)

    def finish(self) -> tuple[Network, Witness]:
        count = len(self.plan.outputs)
        outputs = self.registers.mapped(
            self.plan.outputs, self._constants(len(self.plan.sums) - count, count)
        )
        self._append(outputs, np.zeros((0, 2), int), np.zeros(0))
        base = (self.carry.base, self.carry.a, self.carry.b) if self.carry else (0, 0, 0)
        return Network(self.layers, self.activation), Witness(
            self.plan.program, np.concatenate(self.roles), base
        )


def assemble(
    plan: Schedule, carry: Carry | None, activation: Activation, dtype: str
) -> tuple[Network, Witness]:
    copies = carry.layers if carry else 1
    units = copies * sum(layer.width for layer in plan.layers)
    excess = size_excess(copies * len(plan.layers) + 1, units, copies * plan.weights)
    require(not excess, f"the network would have {excess}")
    assembler = _Assembler(plan, carry, activation, dtype)
    for layer in plan.layers:
        progress.check_time()
        assembler.layer(layer)
    return assembler.finish()
