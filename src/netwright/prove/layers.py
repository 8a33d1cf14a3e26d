"""Checks that the stored layers compute the witness's program, and bounds how far they deviate.

Affine arithmetic follows every neuron as a constant plus a combination of symbols: the inputs,
the outputs of finished blocks, the arguments and units of unfinished ones, and error terms. A
carry neuron is expanded about its base point, at the cost of a new error term. Each block's
argument is then *defined* as what its first units receive. Its *deviation* is how far that lies
from the program's form for it. Each step assumes that the arguments before it were in their
blocks' reach, which `stages` confirms in the same order.

The rounding of a run in the network's dtype enters as further error terms, so every size is a
pair: see `rigorous.affine`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from netwright import progress
from netwright.arrays import EPS, NONZERO, TINY, Array, quiet
from netwright.errors import OutOfReachError, require
from netwright.model.network import Network
from netwright.model.program import Block, Form, Witness
from netwright.prove import carries
from netwright.prove.bundles import LEAST_BUNDLED, Bundles, alike
from netwright.prove.context import Deviations
from netwright.prove.expansion import Expansion
from netwright.prove.forms import Signals
from netwright.prove.profile import Profile, profile, real_layers, unit_errors
from netwright.rigorous import wide
from netwright.rigorous.affine import EXACT, ROUNDING, Rows, explained, pair
from netwright.rigorous.pieces import Layer
from netwright.rigorous.rounding import UP, Arithmetic, dot_up, norm_up, up

_ERROR = -1  # the name of a column that is an error term
# These trade time for tightness. Any values would be sound.
_MOST_ERROR_COLUMNS = 384
_WIDEST_SHARED = 400  # in a wider layer, neurons' errors do not become symbols
_MOST_FOLLOWED = 64  # units of a block in one layer, whose shared drift may cancel


@dataclass(frozen=True)
class Blur:
    """Each neuron's value is off by at most the pair `absolute` and, in a run, by `relative`
    times the size of its input too."""

    absolute: Array
    relative: float


@dataclass
class _Open:
    """A block whose units have not all been folded into its outputs yet."""

    block: Block
    facts: Profile
    name: int  # of its first argument symbol; its units' symbols follow
    seen: int = 0


def _relation(item: _Open) -> tuple[Array, Array, Array]:
    """A block's outputs, less their middles, are relation @ (its own symbols) + constant.

    Both are double-doubles. The third result bounds the error of any use of them here.
    """
    facts, (outer, offset) = item.facts, real_layers(item.block)[1]
    relation = np.hstack([wide.matmul(outer, wide.of(facts.linear)), wide.of(outer)])
    constant = wide.add(wide.matmul(outer, wide.of(facts.centre)), wide.of(offset))
    sizes = np.abs(facts.linear) @ facts.half + np.abs(facts.centre) + facts.radius
    sizes = np.abs(outer) @ sizes + np.abs(offset) + np.abs(facts.middle)
    error = wide.ERROR * (outer.shape[1] + len(outer) + 8) * sizes + TINY * (1 + facts.half.sum())
    return relation, wide.add(constant, wide.of(-facts.middle)), error


class _Checker:
    """`rows` holds the inputs of the current layer and, after them, the open blocks' arguments.

    Column k of its matrix belongs to the symbol names[k], which lies within radii[k] of 0.
    """

    def __init__(self, network: Network, witness: Witness, arithmetic: Arithmetic | None) -> None:
        self.activation, self.program = network.activation, witness.program
        self.parts, self.arithmetic = len(self.activation.graph), arithmetic
        self.expansion = Expansion(self.activation, *map(complex, witness.base))
        self.signals = Signals(self.program, self.parts)
        self.bundles, count = Bundles(self.signals), network.inputs * self.parts
        self.names, self.radii = np.arange(count), pair(self.signals.spread[:count])
        self.fresh = len(self.signals.middle)  # the next unused name
        self.rows = Rows.zeros(0, count)
        self._room = np.zeros((0, 0))  # once the matrix has grown, it is a corner of this
        self.open: dict[int, _Open] = {}
        self.pinned = np.zeros(0, int)  # the step or the reference that each extra row belongs to
        self.references: dict[int, tuple[Array, Array]] = {}  # by a negative key: names and sizes
        self.deviation: dict[int, Array] = {}
        self.dependent: dict[int, tuple[Array, Rows]] = {}  # an output, by its block's others

    def _grow(self, rows: int, columns: int) -> None:
        """Add rows and columns of zeros. Spare room saves copying the matrix for each block."""
        matrix = self.rows.matrix
        shape = len(matrix) + rows, matrix.shape[1] + columns
        if matrix.base is not self._room or np.any(np.greater(shape, self._room.shape)):
            self._room = np.zeros([size + size // 3 + 8 for size in shape])
            self._room[: len(matrix), : matrix.shape[1]] = matrix
        self.rows.matrix = self._room[: shape[0], : shape[1]]

    def _add_columns(self, names: Array, radii: Array, columns: Array | float = 0.0) -> None:
        self._grow(0, len(names))
        self.rows.matrix[:, len(self.names) :] = columns
        self.names, self.radii = np.append(self.names, names), np.vstack([self.radii, radii])

    def _pin(self, step: int, argument: Rows) -> None:
        """Keep a block's argument as extra rows, so that it follows every change of symbols."""
        count, rows = len(argument.matrix), self.rows
        self._grow(count, 0)
        rows.matrix[-count:] = argument.matrix
        rows.constant = np.vstack([rows.constant, argument.constant])
        rows.remainder = np.vstack([rows.remainder, argument.remainder])
        self.pinned = np.append(self.pinned, np.full(count, step))

    def _keep_columns(self, kept: Array) -> None:
        self.names, self.radii = self.names[kept], self.radii[kept]
        self.rows.matrix = self.rows.matrix[:, kept]

    def _values(self, names: Array) -> Rows:
        """Some parts of finished signals, in the current symbols."""
        related = {
            k: self.dependent[n] for k, n in enumerate(names.tolist()) if n in self.dependent
        }
        needed = np.unique(np.concatenate([names, *(others for others, _ in related.values())]))
        absent = needed[~(needed[:, None] == self.names).any(axis=1)]
        if len(absent):
            self._add_columns(absent, pair(self.signals.spread[absent]))
        values = Rows.zeros(len(names), len(self.names))
        values.matrix[:] = names[:, None] == self.names
        for k, (others, row) in related.items():
            matrix = row.matrix @ (others[:, None] == self.names)
            values.put(np.array([k]), Rows(matrix, row.constant, row.remainder))
        return values.shifted(wide.of(self.signals.middle[names]))

    def _intended(self, forms: Sequence[Form]) -> Rows:
        """The program's forms, in the current symbols."""
        flat = self.bundles.rewritten(self.signals.flatten(forms))
        values, weight = self._values(flat.names), flat.coefficients[:, :-1]
        rows = values.mapped(weight[..., 0], flat.coefficients[:, -1], self.radii)
        rows.remainder += dot_up(np.abs(weight[..., 1]), values.size(self.radii))
        rows.remainder[:, EXACT] += flat.error
        return rows

    def _close(self, step: int, needed: bool) -> None:
        """Put a finished block's outputs in place of its own symbols.

        A row holds `held` @ (own symbols). That is share @ (relation @ own symbols), which is
        share @ (outputs - constant), plus a leftover of at most |held - share @ relation| @ radii.
        """
        item, count = self.open[step], len(self.rows.matrix)
        radii = np.append(item.facts.half, item.facts.radius)
        own = (self.names >= item.name) & (self.names < item.name + len(radii))
        relation, constant, error = _relation(item)
        # The outputs' own rows come last: if some depend on others, these say how.
        held = np.vstack([wide.of(self.rows.matrix[:, own]), relation])
        share, leftover = explained(held, relation, radii)
        sizes = np.inf if needed else np.abs(self.rows.matrix) @ self.radii[:, EXACT]
        if np.any(leftover[:count] > 1e-4 * sizes + 2 * TINY):
            return  # half way through a two-layer carry, the rows are not yet sums of the outputs
        del self.open[step]
        names = self.signals.names_of(range(*self.program.first[step : step + 2]))
        shift = -wide.matmul(share, constant)
        if np.abs(share[count:] - np.eye(len(names))).max() > 1e-6:
            remainder = pair(up(leftover[count:] + np.abs(share[count:]) @ error + error))
            rows = Rows(share[count:], constant, remainder).shifted(shift[count:])
            for k, name in enumerate(names.tolist()):
                self.dependent[name] = names, rows[k : k + 1]
        self.rows.remainder[:, EXACT] += leftover[:count]
        self.rows = self.rows.shifted(shift[:count])
        self.signals.make(names, item.facts.middle, item.facts.spread)
        self.rows.matrix[:, own], self.names[own] = 0.0, _ERROR  # `_simplify` will drop them
        self._add_columns(names, pair(item.facts.spread), share[:count])
        self._add_columns(np.full(len(names), _ERROR), pair(error), share[:count])

    def _close_finished(self, needed: bool) -> None:
        for step, item in list(self.open.items()):
            if item.seen >= len(item.block.bias):
                self._close(step, needed)

    def _drift(self, step: int, rows: Array, argument: Rows) -> Rows:
        """The inputs of the block's next units, less what they should be for this argument."""
        item = self.open[step]
        units = slice(item.seen * self.parts, item.seen * self.parts + len(rows))
        inner, bias = real_layers(item.block)[0]
        ideal = argument.mapped(inner[units], wide.of(bias[units]), self.radii)
        return self.rows[rows].minus(ideal, self.radii)

    def _open(self, step: int, rows: Array) -> None:
        """Define the argument, as whatever explains the first units' inputs best."""
        block = self.program.steps[step].block
        if not block or step in self.deviation:
            raise OutOfReachError("the witness gives a unit to a step that has none left")
        facts = profile(block, self.activation)
        self.open[step] = _Open(block, facts, self.fresh)
        intended = self._intended(self.program.steps[step].arguments)
        drift, inner = self._drift(step, rows, intended), real_layers(block)[0][0][: len(rows)]
        if block.inner.shape[1] > 1:
            solve = np.linalg.pinv(inner)
        else:
            solve = inner.T / ((inner[:, 0] ** 2).sum() + NONZERO)
        argument = Rows(
            intended.matrix + solve @ drift.matrix,
            wide.add(intended.constant, wide.of(solve @ drift.constant[:, 0])),
            np.zeros_like(intended.remainder),
        )
        self.deviation[step] = norm_up(argument.minus(intended, self.radii).size(self.radii), 0)
        self._pin(step, argument)
        count = len(facts.half)
        self._add_columns(self.fresh + np.arange(count), pair(facts.half))
        self.fresh += count + len(facts.radius)

    def _simplify(self) -> None:
        """Fold into the remainders the columns that are negligible or that no two rows share."""
        effect = np.abs(self.rows.matrix) * self.radii.sum(axis=1)
        matters = (effect > EPS * effect.sum(axis=1)[:, None] / 64).any(axis=0)
        errors, signals = self.names == _ERROR, self.names < len(self.signals.middle)
        dropped = np.where(errors, np.count_nonzero(effect, axis=0) <= 1, signals & ~matters)
        if np.count_nonzero(errors & ~dropped) > _MOST_ERROR_COLUMNS:
            weight = (effect / (effect[:, errors].sum(axis=1)[:, None] + NONZERO)).sum(axis=0)
            cut = np.sort(weight[errors & ~dropped])[-_MOST_ERROR_COLUMNS // 2]
            dropped |= errors & (weight <= cut)
        folded = dot_up(np.abs(self.rows.matrix[:, dropped]), self.radii[dropped])
        self.rows.remainder = (self.rows.remainder + folded) * UP
        self._keep_columns(~dropped)

    def _bundle(self) -> None:
        """Put a few symbols in place of many signals that the rows hold only as one sum."""
        free = np.flatnonzero((self.names >= 0) & (self.names < len(self.signals.middle)))
        if len(free) < 2 * LEAST_BUNDLED:
            return
        free = free[[name not in self.dependent for name in self.names[free].tolist()]]
        group = free[alike(self.rows.matrix[:, free])] if len(free) else free
        if len(group) < LEAST_BUNDLED:
            return
        sizes = np.abs(self.rows.matrix) @ self.radii[:, EXACT]
        if made := self.bundles.make(self.names[group], self.rows.matrix[:, group], sizes):
            names, share, leftover = made
            self.rows.remainder = (self.rows.remainder + pair(leftover)) * UP
            self._keep_columns(np.delete(np.arange(len(self.names)), group))
            self._add_columns(names, pair(self.signals.spread[names]), share)

    def _units(self, item: _Open, drift: Rows) -> Rows:
        """The next units' values, but for their own symbols. Their inputs are off by `drift`:

        |activation(p + d) - activation(p) - slope @ d| <= slope_radius |d| + jitter.
        """
        facts, count = item.facts, len(drift.matrix) // self.parts
        units = slice(item.seen, item.seen + count)
        own = slice(item.seen * self.parts, units.stop * self.parts)
        moved = norm_up(drift.size(self.radii).reshape(count, self.parts, 2), 1)
        near = np.all(moved.sum(axis=1) * UP <= facts.pad[units])
        require(near, "a unit's input is too far from its block's argument")
        # A drift that the units share cancels in their sum, as far as their slopes are constant.
        follow = count <= _MOST_FOLLOWED and not self.activation.ramp
        remainder = (facts.slope_radius if follow else facts.lipschitz)[units, None] * moved
        remainder[:, EXACT] += facts.jitter[units]
        if self.arithmetic:
            remainder[:, ROUNDING] += unit_errors(item.block, self.activation, self.arithmetic)[
                units
            ]
        remainder = up(np.repeat(remainder, self.parts, axis=0))
        values = Rows(np.zeros_like(drift.matrix), wide.of(facts.centre[own]), remainder)
        start = int(np.flatnonzero(self.names == item.name)[0])
        values.matrix[:, start : start + len(facts.half)] = facts.linear[own]
        if not follow:
            return values
        slopes = np.einsum("kij,kl->kilj", facts.slope[units], np.eye(count))
        change = drift.mapped(-slopes.reshape(len(remainder), -1), 0 * values.constant, self.radii)
        return values.minus(change, self.radii)

    def _refer(self, offsets: Rows) -> carries.Match:
        """Match each offset with a reference. Those in use stay pinned, and the rest are let go."""
        held = np.flatnonzero(self.pinned < 0)
        pool = Rows.stack([self.rows[held - len(self.pinned)], offsets])
        found = carries.match(offsets, pool, self.radii, self.parts)
        keys, used = self.pinned[held[:: self.parts]].tolist(), {}
        sizes = carries.part_sizes(pool, self.radii, self.parts)
        new = [k for k in dict.fromkeys(found.chosen.tolist()) if k >= len(keys)]
        radii = carries.product_ranges(sizes[new])[1]
        names = self.fresh + np.arange(radii.size).reshape(radii.shape)
        for k in set(found.chosen.tolist()) - set(new):
            used[k] = keys[k]
        for k, own in zip(new, names, strict=True):
            used[k], self.references[-own[0]] = -own[0], (own, sizes[k])
            self._pin(used[k], pool[k * self.parts : (k + 1) * self.parts])
        self._add_columns(names.ravel(), pair(radii.ravel()))
        self.fresh += radii.size
        for key in self.references.keys() - set(used.values()):
            self.names[np.isin(self.names, self.references.pop(key)[0])] = _ERROR
        return replace(found, chosen=np.array([used[k] for k in found.chosen.tolist()]))

    def _carried(self, rows: Array) -> Rows:
        """Carry neurons' values. It may add columns."""
        expansion = self.expansion
        offsets = self.rows[rows].shifted(wide.of(-np.resize(expansion.point, len(rows))))
        values = carries.linear_part(expansion, offsets, self.radii, self.arithmetic)
        if not expansion.bend.any():
            return values
        found = self._refer(offsets)
        names, sizes = map(np.array, zip(*map(self.references.get, found.chosen), strict=True))
        weights, constant, error = carries.second_order(expansion.bend, found, sizes)
        columns = (np.repeat(names, self.parts, axis=0)[..., None] == self.names).argmax(axis=2)
        bent = Rows(np.zeros((len(rows), len(self.names))), -constant, pair(error))
        bent.matrix[np.arange(len(rows))[:, None], columns] = -weights
        new = len(self.names) - values.matrix.shape[1]
        values.matrix = np.pad(values.matrix, [(0, 0), (0, new)])
        return values.minus(bent, self.radii)

    def _through(self, layer: Layer, values: Rows, rows: Array, names: Array, radii: Array) -> None:
        """Apply a layer to `values`. Those in `rows` each have a new symbol to be added."""
        (weight, bias), count = layer, len(values.matrix)
        rounding = np.zeros(len(bias))
        if self.arithmetic:
            sizes = values.size(self.radii).sum(axis=1)
            sizes[rows] += radii
            rounding = self.arithmetic.layer_error(weight, bias, sizes[:, None] * UP)[:, 0]
        # Each neuron's error becomes a symbol, so that its readers share it.
        shared = np.arange(count if count <= _WIDEST_SHARED else 0)
        radii = np.vstack([pair(radii), values.remainder[shared]])
        values.remainder[shared] = 0
        summed = values.mapped(weight, wide.of(bias), self.radii)
        summed.remainder[:, ROUNDING] += rounding
        still_open = np.flatnonzero(np.isin(self.pinned, [*self.open, *self.references]))
        self.rows = Rows.stack([summed, self.rows[still_open - len(self.pinned)]])
        self.pinned = self.pinned[still_open]
        columns = weight[:, np.append(rows, shared)]
        columns = np.vstack([columns, np.zeros((len(self.pinned), columns.shape[1]))])
        self._add_columns(np.append(names, np.full(len(shared), _ERROR)), radii, columns)
        self._simplify()
        self._bundle()

    def start(self, layer: Layer) -> None:
        """The first layer, on inputs that were rounded to the dtype."""
        inputs, nothing = self._values(self.names), np.zeros(0, int)
        if self.arithmetic:
            sizes = inputs.size(self.radii)[:, EXACT]
            inputs.remainder[:, ROUNDING] += self.arithmetic.conversion_error(sizes)
        self._through(layer, inputs, nothing, nothing, np.zeros(0))

    def advance(self, roles: Array, layer: Layer, blur: Blur | None) -> None:
        """Through the activation, and then the next layer."""
        parts, count = self.parts, len(roles) * self.parts
        steps = [step for step in dict.fromkeys(roles[:, 0].tolist()) if step >= 0]
        places = {step: np.flatnonzero(np.repeat(roles[:, 0] == step, parts)) for step in steps}
        self._close_finished(needed=bool(steps))
        for step in steps:
            if step not in self.open:
                self._open(step, places[step])
        passing = np.flatnonzero(np.repeat(roles[:, 0] < 0, parts))
        carried = self._carried(passing) if len(passing) else None
        values = Rows.zeros(count, len(self.names))
        if carried:
            values.put(passing, carried)
        names, radii = [np.zeros(0, int)], [np.zeros(0)]
        for step, rows in places.items():
            item = self.open[step]
            own = item.seen * parts + np.arange(len(rows))
            in_order = np.array_equal(roles[rows // parts, 1], own // parts)
            require(in_order, "the witness lists a block's units out of order")
            argument = self.rows[count + np.flatnonzero(self.pinned == step)]
            values.put(rows, self._units(item, self._drift(step, rows, argument)))
            names.append(item.name + len(item.facts.half) + own)
            radii.append(item.facts.radius[own])
            item.seen += len(rows) // parts
        if blur:
            error = blur.absolute + pair(
                np.zeros(count), blur.relative * self.rows[:count].size(self.radii).sum(axis=1)
            )
            values.remainder = up(
                values.remainder + (error if self.arithmetic else pair(error[:, EXACT]))
            )
        rows = np.concatenate([names[0], *places.values()])
        self._through(layer, values, rows, np.concatenate(names), np.concatenate(radii))

    def finish(self) -> Deviations:
        self._close_finished(needed=True)
        intended = self._intended([Form.of(signal) for signal in self.program.outputs])
        gaps = self.rows[: len(intended.matrix)].minus(intended, self.radii)
        return Deviations(self.deviation, norm_up(gaps.size(self.radii), 0))


def deviations(
    network: Network, witness: Witness, arithmetic: Arithmetic | None, blur: Blur | None
) -> Deviations:
    """For a witness that `check_witness` has passed. With no `arithmetic`, rounding is left out."""
    with quiet():
        checker, start = _Checker(network, witness, arithmetic), 0
        layers = network.real_layers()
        checker.start(next(layers))
        for layer in layers:
            progress.check_time()
            stop = start + layer[0].shape[1] // checker.parts
            checker.advance(witness.roles[start:stop], layer, blur)
            start = stop
        return checker.finish()
