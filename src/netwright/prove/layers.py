"""Checks that the stored layers compute the witness's program, and bounds how far they stray.

Affine arithmetic follows every neuron as a constant plus a combination of symbols: the inputs,
the outputs of finished blocks, the arguments and units of unfinished ones, and error terms in
[-1, 1]. A carry neuron is expanded about its base point, at the cost of a new error term. Each
block's argument is then *defined* as what its first units receive; the result is how far that
lies from the program's form for it. Each step assumes that the arguments before it were in their
blocks' reach, which `stages` confirms.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from netwright.arrays import EPS, Array, as_pairs, as_real_matrix, quiet
from netwright.bound.polyline import WIDE_EPS, Wide
from netwright.certificate import Witness
from netwright.errors import OutOfReachError
from netwright.expr.interval import Intervals
from netwright.expr.taylor import UP
from netwright.network import Network
from netwright.program import Block, Form
from netwright.prove.affine import Rows
from netwright.prove.carries import Expansion
from netwright.prove.neurons import Profile, profile, real_layers

_ERROR = -1  # the name of a column that is an error term


@dataclass
class _Open:
    """A block whose units have not all been folded into its outputs yet."""

    block: Block
    facts: Profile
    name: int  # of its first argument symbol; its units' symbols follow
    seen: int = 0


def _shares(rows: Array, outputs: Array) -> Array:
    """Weights with which the outputs nearly add up to each row. Any weights would be sound."""
    norms = np.linalg.norm(outputs, axis=1)
    norms[norms <= 1e-13 * norms.max()] = np.inf
    share = rows @ np.linalg.pinv(outputs / norms[:, None], 1e-9)
    share[np.abs(share) <= EPS * np.abs(rows).sum(axis=1)[:, None]] = 0
    return share / norms


class _Checker:
    """`rows` holds the inputs of the current layer and, after them, the open blocks' arguments."""

    def __init__(self, network: Network, witness: Witness) -> None:
        self.activation, self.program = network.activation, witness.program
        self.parts = parts = len(self.activation.graph)
        self.line = Expansion(self.activation, *map(complex, witness.base))
        self.wide: Any = np.clongdouble if parts == 2 else Wide
        signals = self.program.first[-1]
        self.middle, self.spread = np.zeros((2, signals * parts))
        self.finished = np.zeros(signals, bool)
        for k, region in enumerate(self.program.domain.regions):
            middle, spread = Intervals(*map(np.array, region.box())).ball()
            self.middle[k * parts :][: len(middle)], self.spread[k * parts :][: len(middle)] = (
                middle,
                spread,
            )
            self.finished[k] = True
        count = network.inputs * parts
        self.names, self.radii, self.fresh = np.arange(count), self.spread[:count], signals * parts
        weight, bias = (np.asarray(a, np.result_type(a, float)) for a in network.layers[0])
        inputs = Rows(np.eye(count), self.middle[:count].astype(Wide), np.zeros(count))
        self.rows = inputs.mapped(as_real_matrix(weight), as_pairs(bias), self.radii)
        self.open: dict[int, _Open] = {}
        self.pinned = np.zeros(0, int)  # the step that each extra row belongs to
        self.stray: dict[int, float] = {}
        self.dependent: dict[int, tuple[Array, Rows]] = {}  # an output, by its block's others
        self.flat: dict[int, tuple[Form, float]] = {}

    def _add_columns(self, names: Array, radii: Array, columns: Array) -> None:
        self.names, self.radii = np.append(self.names, names), np.append(self.radii, radii)
        self.rows.matrix = np.hstack([self.rows.matrix, columns])

    def _keep_columns(self, kept: Array) -> None:
        self.names, self.radii, self.rows.matrix = (
            self.names[kept],
            self.radii[kept],
            self.rows.matrix[:, kept],
        )

    def _flatten(self, form: Form) -> tuple[Form, float]:
        """The form in terms of finished signals, and a bound on the rounding in it."""
        pairs, slack, size = [], 0.0, abs(form.constant)
        for signal, weight in form.terms.items():
            if not self.finished[signal] and signal not in self.flat:
                raise OutOfReachError("the witness reads a signal before the layers have made it")
            inner, error = self.flat.get(signal) or (Form.of(signal), 0.0)
            pairs.append((self.wide(weight), inner))
            slack += abs(weight) * error
            size += abs(weight) * (
                abs(inner.constant) + sum(abs(w) * self._size(s) for s, w in inner.terms.items())
            )
        return Form.sum(pairs, self.wide(form.constant)), float(
            slack + WIDE_EPS * (len(pairs) + 3) * size
        ) * UP

    def _size(self, signal: int) -> float:
        rows = range(signal * self.parts, (signal + 1) * self.parts)
        return sum(abs(self.middle[k]) + self.spread[k] for k in rows)

    def _intended(self, forms: tuple[Form, ...]) -> Rows:
        """The program's forms, in the current symbols."""
        pending = [s for form in forms for s in form.terms]
        while pending:
            signal = pending[-1]
            step = self.program.definitions.get(signal)
            missing = (
                []
                if not step or signal in self.flat
                else [s for s in step.terms if s in self.program.definitions and s not in self.flat]
            )
            pending += missing
            if not missing and pending.pop() not in self.flat and step:
                self.flat[signal] = self._flatten(step)
        flat = [self._flatten(form) for form in forms]
        signals = sorted({s for form, _ in flat for s in form.terms})
        exact = as_real_matrix(
            np.array([[f.terms.get(s, 0) for s in signals] for f, _ in flat], self.wide)
        )
        weight = exact.astype(float)
        names = (np.array(signals, int)[:, None] * self.parts + np.arange(self.parts)).ravel()
        related = {
            k: self.dependent[n] for k, n in enumerate(names.tolist()) if n in self.dependent
        }
        needed = np.unique(np.concatenate([names, *(others for others, _ in related.values())]))
        absent = needed[~(needed[:, None] == self.names).any(axis=1)]
        if len(absent):
            self._add_columns(
                absent, self.spread[absent], np.zeros((len(self.rows.slop), len(absent)))
            )
        symbols = Rows(
            (names[:, None] == self.names) * 1.0,
            self.middle[names].astype(Wide),
            np.zeros(len(names)),
        )
        for k, (others, row) in related.items():
            symbols.matrix[k] = row.matrix[0] @ (others[:, None] == self.names)
            symbols.constant[k] += row.constant[0]
            symbols.slop[k] = row.slop[0] + WIDE_EPS * abs(symbols.constant[k])
        rows = symbols.mapped(
            weight, as_pairs(np.array([f.constant for f, _ in flat], self.wide)), self.radii
        )
        rows.slop += np.abs(exact - weight) @ symbols.size(self.radii) * UP
        rows.slop += np.repeat([slack for _, slack in flat], self.parts)
        return rows

    def _close(self, step: int, needed: bool) -> None:
        """Put a finished block's outputs in place of its own symbols."""
        item = self.open[step]
        facts, (outer, offset) = item.facts, real_layers(item.block)[1]
        radii, wide = np.append(facts.half, facts.radius), outer.astype(Wide)
        own = (self.names >= item.name) & (self.names < item.name + len(radii))
        # outputs = relation @ symbols + constant, exactly but for `rounding`.
        relation = np.hstack([wide @ facts.linear, wide])
        constant = wide @ facts.centre + offset - facts.middle
        sizes = np.abs(facts.linear) @ facts.half + np.abs(facts.centre) + facts.radius
        sizes = np.abs(outer) @ sizes + np.abs(offset) + np.abs(facts.middle)
        rounding = WIDE_EPS * (outer.shape[1] + len(outer) + 4) * sizes
        # The outputs' own rows come last: if some depend on others, these say how.
        held = np.vstack([self.rows.matrix[:, own], relation.astype(float)])
        share = _shares(held * radii, relation.astype(float) * radii)
        used = np.flatnonzero(share.any(axis=1))
        left, shift = np.abs(held) @ radii, share @ constant
        left[used] = np.abs(held[used] - share[used] @ relation) @ radii
        count, first = len(self.rows.slop), self.program.first
        if not needed and np.any(left[:count] > 1e-4 * np.abs(self.rows.matrix) @ self.radii):
            return  # half way through a two-layer carry, the rows are not yet sums of the outputs
        del self.open[step]
        names = np.arange(first[step] * self.parts, first[step + 1] * self.parts)
        if not np.allclose(share[count:], np.eye(len(names)), rtol=0, atol=1e-6):
            slop = (
                left[count:]
                + np.abs(share[count:]) @ rounding
                + rounding
                + EPS * np.abs(held[count:]) @ radii
            )
            rows = Rows(share[count:], constant - shift[count:], slop * UP)
            self.dependent |= {
                name: (names, rows[k : k + 1]) for k, name in enumerate(names.tolist())
            }
        self.rows.constant = self.rows.constant - shift[:count]
        moved = WIDE_EPS * np.abs(self.rows.constant).astype(float) * share[:count].any(axis=1)
        self.rows.slop = (self.rows.slop + left[:count] + moved) * UP
        self.middle[names], self.spread[names] = facts.middle, facts.spread
        self.finished[first[step] : first[step + 1]] = True
        self._keep_columns(~own)
        errors = np.full(len(names), _ERROR)
        self._add_columns(
            np.append(names, errors), np.append(facts.spread, rounding), np.tile(share[:count], 2)
        )
        self.rows = self.rows[
            np.append(np.ones(count - len(self.pinned), bool), self.pinned != step)
        ]
        self.pinned = self.pinned[self.pinned != step]

    def close_blocks(self, needed: bool) -> None:
        for step, item in list(self.open.items()):
            if item.seen >= len(item.block.bias):
                self._close(step, needed)

    def _drift(self, step: int, rows: Array, argument: Rows) -> Rows:
        """The inputs of the block's next units, less what they should be."""
        item = self.open[step]
        units = slice(item.seen * self.parts, item.seen * self.parts + len(rows))
        inner, bias = real_layers(item.block)[0]
        return self.rows[rows].minus(
            argument.mapped(inner[units], bias[units], self.radii), self.radii
        )

    def _open(self, step: int, rows: Array) -> None:
        block = self.program.steps[step].block
        if not block or step in self.stray:
            raise OutOfReachError("the witness gives a unit to a step that has none left")
        facts = profile(block, self.activation)
        self.open[step] = _Open(block, facts, self.fresh)
        intended = self._intended(self.program.steps[step].arguments)
        drift, inner = self._drift(step, rows, intended), real_layers(block)[0][0][: len(rows)]
        solve = (
            np.linalg.pinv(inner)
            if block.inner.shape[1] > 1
            else inner.T / ((inner[:, 0] ** 2).sum() + 1e-300)
        )
        argument = Rows(
            intended.matrix + solve @ drift.matrix,
            intended.constant + solve @ drift.constant,
            0 * intended.slop,
        )
        self.stray[step] = (
            float(np.linalg.norm(argument.minus(intended, self.radii).size(self.radii))) * UP
        )
        self.rows, count = Rows.stack([self.rows, argument]), len(facts.half)
        self.pinned = np.append(self.pinned, np.full(count, step))
        self._add_columns(
            self.fresh + np.arange(count), facts.half, np.zeros((len(self.rows.slop), count))
        )
        self.fresh += count + len(facts.radius)

    def _simplify(self) -> None:
        """Fold into `slop` the columns that are negligible or that no two rows share."""
        effect = np.abs(self.rows.matrix) * self.radii
        matters = (effect > EPS * effect.sum(axis=1)[:, None] / 64).sum(axis=0)
        errors = self.names == _ERROR
        dropped = np.where(
            errors,
            np.count_nonzero(effect, axis=0) <= 1,
            (matters == 0) & (self.names < len(self.middle)),
        )
        if np.count_nonzero(errors & ~dropped) > 384:
            weight = (effect / (effect[:, errors].sum(axis=1)[:, None] + 1e-300)).sum(axis=0)
            dropped |= errors & (weight <= np.sort(weight[errors & ~dropped])[-192])
        self.rows.slop = (self.rows.slop + effect[:, dropped].sum(axis=1)) * UP
        self._keep_columns(~dropped)

    def _units(self, item: _Open, units: Array, drift: Rows, moved: Array) -> Rows:
        """Some units' values, but for their own symbols. Their inputs are off by `drift`."""
        facts, own = item.facts, slice(units[0] * self.parts, (units[-1] + 1) * self.parts)
        start = int(np.flatnonzero(self.names == item.name)[0])
        matrix = np.zeros_like(drift.matrix)
        matrix[:, start : start + len(facts.half)] = facts.linear[own]
        # A drift that the units share cancels in their sum, as far as their slopes are constant.
        follow = len(units) <= 64 and not self.activation.ramp
        slope = (facts.wobble if follow else facts.lipschitz)[units]
        slop = np.repeat(slope * moved + facts.jitter[units], self.parts) * UP
        values = Rows(matrix, facts.centre[own].astype(Wide), slop)
        if not follow:
            return values
        slopes = np.einsum("kij,kl->kilj", facts.slope[units], np.eye(len(units)))
        change = drift.mapped(-slopes.reshape(len(slop), -1), 0 * slop, self.radii)
        return values.minus(change, self.radii)

    def advance(self, roles: Array, weight: Array, bias: Array) -> None:
        """Through the activation, and then the next layer's weights."""
        parts, count = self.parts, len(roles) * self.parts
        steps = [int(step) for step in dict.fromkeys(roles[:, 0].tolist()) if step >= 0]
        places = {step: np.flatnonzero(np.repeat(roles[:, 0] == step, parts)) for step in steps}
        self.close_blocks(bool(steps))
        for step in steps:
            if step not in self.open:
                self._open(step, places[step])
        outputs = Rows(np.zeros((count, len(self.names))), np.zeros(count, Wide), np.zeros(count))
        names, radii = [np.zeros(0, int)], [np.zeros(0)]
        for step, rows in places.items():
            item, facts = self.open[step], self.open[step].facts
            units = item.seen + np.arange(len(rows) // parts)
            if not np.array_equal(roles[rows[::parts] // parts, 1], units):
                raise OutOfReachError("the witness lists a block's units out of order")
            drift = self._drift(step, rows, self.rows[count + np.flatnonzero(self.pinned == step)])
            moved = np.hypot.reduce(drift.size(self.radii).reshape(-1, parts), axis=1) * UP
            if not np.all(moved <= facts.pad[units]):
                raise OutOfReachError("a unit's input strays too far from its block's argument")
            own = item.seen * parts + np.arange(len(rows))
            values = self._units(item, units, drift, moved)
            outputs.matrix[rows], outputs.constant[rows] = values.matrix, values.constant
            outputs.slop[rows] = values.slop
            names.append(item.name + len(facts.half) + own)
            radii.append(facts.radius[own])
            item.seen += len(units)
        self._carry(np.flatnonzero(np.repeat(roles[:, 0] < 0, parts)), outputs)
        # Each neuron's error becomes a symbol, so that its readers share it.
        shared = np.flatnonzero(outputs.slop) if count <= 400 else np.zeros(0, int)
        columns = np.hstack(
            [weight[:, np.concatenate([shared[:0], *places.values()])], weight[:, shared]]
        )
        sizes = np.concatenate([*radii, outputs.slop[shared]])
        outputs.slop[shared] = 0
        self.rows = Rows.stack([outputs.mapped(weight, bias, self.radii), self.rows[count:]])
        columns = np.vstack([columns, np.zeros((len(self.pinned), columns.shape[1]))])
        self._add_columns(np.concatenate([*names, np.full(len(shared), _ERROR)]), sizes, columns)
        self._simplify()

    def _carry(self, rows: Array, outputs: Rows) -> None:
        count = len(rows) // self.parts
        if not count:
            return
        inputs = self.rows[rows]
        inputs.constant = inputs.constant - np.tile(self.line.point, count)
        inputs.slop = inputs.slop + WIDE_EPS * np.abs(inputs.constant).astype(float)
        sizes = inputs.size(self.radii).reshape(-1, self.parts)
        reach = np.hypot.reduce(sizes, axis=1) * UP
        if not np.all(reach < 1e100):
            raise OutOfReachError("a carried value has no bound")
        levels = (
            np.ceil(2 * np.log2(np.maximum(reach, reach.max() / 8)) + 1e-6).astype(int).tolist()
        )
        errors = {level: self.line.error(level) for level in set(levels)}
        centres, radii = self.line.quadratic(sizes)
        matrix = np.kron(np.eye(count), self.line.matrix)
        linear = inputs.mapped(matrix, (self.line.value[0] + centres).ravel(), self.radii)
        outputs.matrix[rows], outputs.constant[rows] = linear.matrix, linear.constant
        remainders = np.array([errors[level] for level in levels])[:, None]
        outputs.slop[rows] = (linear.slop + (radii + remainders).ravel()) * UP

    def finish(self) -> float:
        self.close_blocks(True)
        intended = self._intended(tuple(map(Form.of, self.program.outputs)))
        return (
            float(
                np.linalg.norm(
                    self.rows[: len(intended.slop)].minus(intended, self.radii).size(self.radii)
                )
            )
            * UP
        )


def strays(network: Network, witness: Witness) -> tuple[dict[int, float], float]:
    """How far each block's arguments, and the outputs, lie from the program's forms for them."""
    with quiet():
        checker, start = _Checker(network, witness), 0
        for layer in network.layers[1:]:
            weight, bias = (np.asarray(a, np.result_type(a, float)) for a in layer)
            roles = witness.roles[start : start + weight.shape[1]]
            checker.advance(roles, as_real_matrix(weight), as_pairs(bias))
            start += len(roles)
        return checker.stray, checker.finish()
