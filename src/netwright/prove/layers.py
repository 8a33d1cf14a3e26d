"""Checks that the stored layers compute the witness's program, and bounds how far they stray.

Affine arithmetic follows every neuron as a constant plus a combination of symbols: the inputs,
the outputs of finished blocks, the arguments and units of unfinished ones, and error terms in
[-1, 1]. A carry neuron is linearised, at the cost of a new error term. Each block's argument is
then *defined* as what its first units receive; the result is how far that lies from the
program's form for it. Each step assumes that the arguments before it were in their blocks'
reach, which `stages` confirms.
"""

from dataclasses import dataclass

import numpy as np

from netwright.arrays import EPS, TINY, Array, as_pairs, as_real_matrix, quiet
from netwright.bound.polyline import WIDE_EPS, Wide
from netwright.certificate import Witness
from netwright.errors import OutOfReachError
from netwright.expr.interval import Intervals
from netwright.expr.taylor import UP
from netwright.network import Network
from netwright.program import Block, Form
from netwright.prove.neurons import (
    Linearisation,
    Profile,
    base_value,
    carry_error,
    profile,
    real_layers,
)

_ERROR = -1  # the name of a column that is an error term


@dataclass
class _Rows:
    """Values that lie within `slop` of constant + matrix @ symbols."""

    matrix: Array
    constant: Array
    slop: Array

    def __getitem__(self, rows: Array | slice) -> "_Rows":
        return _Rows(self.matrix[rows], self.constant[rows], self.slop[rows])

    def size(self, radii: Array) -> Array:
        return ((np.abs(self.matrix) @ radii + np.abs(self.constant) + self.slop) * UP).astype(
            float
        )

    def mapped(self, weight: Array, bias: Array, radii: Array) -> "_Rows":
        sizes, count = np.abs(weight), np.count_nonzero(weight, axis=1) + 2
        rounding = EPS * (sizes @ (np.abs(self.matrix) @ radii))
        rounding += WIDE_EPS * (
            sizes @ np.abs(self.constant).astype(float) + np.abs(bias).astype(float)
        )
        slop = (sizes @ self.slop + count / 2 * rounding) * UP + TINY
        return _Rows(weight @ self.matrix, weight @ self.constant + bias, slop)

    def minus(self, other: "_Rows", radii: Array) -> "_Rows":
        matrix, constant = self.matrix - other.matrix, self.constant - other.constant
        rounding = EPS * (np.abs(matrix) @ radii) + WIDE_EPS * np.abs(constant).astype(float)
        return _Rows(matrix, constant, (self.slop + other.slop + rounding) * UP)

    @staticmethod
    def stack(items: list["_Rows"]) -> "_Rows":
        fields = zip(*((i.matrix, i.constant, i.slop) for i in items), strict=True)
        return _Rows(*map(np.concatenate, fields))


@dataclass
class _Open:
    """A block whose units have not all been folded into its outputs yet."""

    block: Block
    facts: Profile
    name: int  # of its first argument symbol; its units' symbols follow
    seen: int = 0


class _Checker:
    """`rows` holds the inputs of the current layer and, after them, the open blocks' arguments."""

    def __init__(self, network: Network, witness: Witness) -> None:
        self.activation, self.program = network.activation, witness.program
        self.parts = parts = len(self.activation.graph)
        self.line = Linearisation(self.activation, *map(complex, witness.base))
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
        inputs = _Rows(np.eye(count), self.middle[:count].astype(Wide), np.zeros(count))
        self.rows = inputs.mapped(as_real_matrix(weight), as_pairs(bias), self.radii)
        self.open: dict[int, _Open] = {}
        self.pinned = np.zeros(0, int)  # the step that each extra row belongs to
        self.stray: dict[int, float] = {}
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
            pairs.append((weight, inner))
            slack += abs(weight) * error
            size += abs(weight) * (
                abs(inner.constant) + sum(abs(w) * self._size(s) for s, w in inner.terms.items())
            )
        return Form.sum(pairs, form.constant), (slack + EPS * (len(pairs) + 3) * size) * UP

    def _size(self, signal: int) -> float:
        rows = range(signal * self.parts, (signal + 1) * self.parts)
        return sum(abs(self.middle[k]) + self.spread[k] for k in rows)

    def _intended(self, forms: tuple[Form, ...]) -> _Rows:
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
        kind = complex if self.parts == 2 else float
        weight = as_real_matrix(
            np.array([[f.terms.get(s, 0) for s in signals] for f, _ in flat], kind)
        )
        names = (np.array(signals, int)[:, None] * self.parts + np.arange(self.parts)).ravel()
        absent = names[~(names[:, None] == self.names).any(axis=1)]
        if len(absent):
            self._add_columns(
                absent, self.spread[absent], np.zeros((len(self.rows.slop), len(absent)))
            )
        symbols = _Rows(
            (names[:, None] == self.names) * 1.0,
            self.middle[names].astype(Wide),
            np.zeros(len(names)),
        )
        rows = symbols.mapped(
            weight, as_pairs(np.array([f.constant for f, _ in flat], kind)), self.radii
        )
        rows.slop += np.repeat([slack for _, slack in flat], self.parts)
        return rows

    def close_blocks(self) -> None:
        """Put each finished block's outputs in place of its own symbols."""
        for step, item in list(self.open.items()):
            if item.seen < len(item.block.bias):
                continue
            facts, (outer, offset) = item.facts, real_layers(item.block)[1]
            radii = np.append(facts.half, facts.radius)
            own = np.flatnonzero((self.names >= item.name) & (self.names < item.name + len(radii)))
            # outputs = relation @ symbols + constant, exactly but for `rounding`.
            relation = np.hstack([(outer.astype(Wide) @ facts.linear).astype(float), outer])
            constant = outer.astype(Wide) @ facts.centre + offset - facts.middle
            sizes = (
                np.abs(outer) @ (np.abs(facts.linear) @ facts.half + np.abs(facts.centre))
                + np.abs(offset)
                + np.abs(facts.middle)
            )
            rounding = WIDE_EPS * (outer.shape[1] + 3) * sizes + EPS * (len(outer) + 2) * (
                np.abs(relation) @ radii
            )
            held, scaled = self.rows.matrix[:, own], relation * radii
            norms = np.linalg.norm(scaled, axis=1)[:, None] + 1e-300
            share = (held * radii) @ np.linalg.pinv(scaled / norms, 1e-9) / norms.T
            share[np.abs(share) * norms.T <= EPS * (np.abs(held) @ radii)[:, None]] = 0
            rounding += WIDE_EPS * (len(outer) + 2) * np.abs(constant).astype(float)
            self.rows.constant = self.rows.constant - share @ constant
            slop = np.abs(held - share @ relation) @ radii + np.abs(share) @ rounding
            self.rows.slop = (
                self.rows.slop
                + slop
                + WIDE_EPS * np.abs(self.rows.constant).astype(float) * share.any(axis=1)
            ) * UP
            first = self.program.first[step]
            names = np.arange(first * self.parts, self.program.first[step + 1] * self.parts)
            self.middle[names], self.spread[names] = facts.middle, facts.spread
            self.finished[first : self.program.first[step + 1]] = True
            self._keep_columns(np.delete(np.arange(len(self.names)), own))
            self._add_columns(names, facts.spread, share)
            count = len(self.rows.slop) - len(self.pinned)
            self.rows = self.rows[np.append(np.ones(count, bool), self.pinned != step)]
            self.pinned = self.pinned[self.pinned != step]
            del self.open[step]

    def _drift(self, step: int, rows: Array, argument: _Rows) -> _Rows:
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
        argument = _Rows(
            intended.matrix + solve @ drift.matrix,
            intended.constant + solve @ drift.constant,
            0 * intended.slop,
        )
        self.stray[step] = (
            float(np.linalg.norm(argument.minus(intended, self.radii).size(self.radii))) * UP
        )
        self.rows, count = _Rows.stack([self.rows, argument]), len(facts.half)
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

    def advance(self, roles: Array, weight: Array, bias: Array) -> None:
        """Through the activation, and then the next layer's weights."""
        parts, count = self.parts, len(roles) * self.parts
        steps = [int(step) for step in dict.fromkeys(roles[:, 0].tolist()) if step >= 0]
        places = {step: np.flatnonzero(np.repeat(roles[:, 0] == step, parts)) for step in steps}
        if steps:
            self.close_blocks()
        for step in steps:
            if step not in self.open:
                self._open(step, places[step])
        outputs = _Rows(np.zeros((count, len(self.names))), np.zeros(count, Wide), np.zeros(count))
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
            start = int(np.flatnonzero(self.names == item.name)[0])
            outputs.matrix[rows, start : start + len(facts.half)] = facts.linear[own]
            outputs.constant[rows] = facts.centre[own]
            outputs.slop[rows] = (
                np.repeat(facts.lipschitz[units] * moved + facts.jitter[units], parts) * UP
            )
            names.append(item.name + len(facts.half) + own)
            radii.append(facts.radius[own])
            item.seen += len(units)
        self._carry(np.flatnonzero(np.repeat(roles[:, 0] < 0, parts)), outputs)
        # Each neuron's error becomes a symbol, so that its readers share it.
        shared = np.flatnonzero(outputs.slop) if count <= 64 else np.zeros(0, int)
        columns = np.hstack(
            [weight[:, np.concatenate([shared[:0], *places.values()])], weight[:, shared]]
        )
        radii = np.concatenate([*radii, outputs.slop[shared]])
        outputs.slop[shared] = 0
        self.rows = _Rows.stack([outputs.mapped(weight, bias, self.radii), self.rows[count:]])
        columns = np.vstack([columns, np.zeros((len(self.pinned), columns.shape[1]))])
        self._add_columns(np.concatenate([*names, np.full(len(shared), _ERROR)]), radii, columns)
        self._simplify()

    def _carry(self, rows: Array, outputs: _Rows) -> None:
        count = len(rows) // self.parts
        if not count:
            return
        inputs = self.rows[rows]
        inputs.constant = inputs.constant - np.tile(self.line.point, count)
        inputs.slop = inputs.slop + WIDE_EPS * np.abs(inputs.constant).astype(float)
        reach = np.hypot.reduce(inputs.size(self.radii).reshape(-1, self.parts), axis=1) * UP
        if not np.all(reach < 1e100):
            raise OutOfReachError("a carried value has no bound")
        levels = np.ceil(2 * np.log2(np.maximum(reach, reach.max() / 8)) + 1e-6).astype(int)
        errors = [carry_error(self.line, level) for level in levels.tolist()]
        linear = inputs.mapped(
            np.kron(np.eye(count), self.line.matrix),
            np.tile(base_value(self.line)[0], count),
            self.radii,
        )
        outputs.matrix[rows], outputs.constant[rows] = linear.matrix, linear.constant
        outputs.slop[rows] = (linear.slop + np.repeat(errors, self.parts)) * UP

    def finish(self) -> float:
        self.close_blocks()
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
