"""A sparse, regularised polynomial through samples of several real or complex variables.

Terms grow from the ones already chosen, one factor or one pair of factors at a time. Each round
screens those children, selects forward from the best of them, and keeps the prefix that does
best on held-out samples. Every term is at most 1 on the domain, so one penalty suits them all.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netwright import progress
from netwright.approximate.polynomial import chebyshev
from netwright.arrays import NONZERO, Array
from netwright.expr import algebra as al
from netwright.expr.graph import Expr
from netwright.model.domain import Domain, normalise

# Sorted factors: 2k is variable k, and 2k + 1 its conjugate. For a real variable, d copies of
# its factor stand for the Chebyshev polynomial of degree d.
Term = tuple[int, ...]

_MOST_ROWS = 30_000  # for choosing terms; the coefficients use every sample
_MOST_TERMS = 300
_MOST_CHILDREN = 6000
_POOL = 150
_ROUNDS = 30


class _Terms:
    """Terms' values at some rows of samples."""

    def __init__(self, x: Array, real: tuple[bool, ...]) -> None:
        self.x, self.real = np.ascontiguousarray(x.T), real
        self.powers: dict[tuple[int, int], Array] = {}

    def _power(self, factor: int, degree: int) -> Array:
        if (factor, degree) not in self.powers:
            z = self.x[factor // 2].conj() if factor % 2 else self.x[factor // 2]
            value = np.cos(degree * np.arccos(z.real)) if self.real[factor // 2] else z**degree
            self.powers[factor, degree] = value
        return self.powers[factor, degree]

    def rows(self, terms: Sequence[Term]) -> Array:
        table = np.ones((len(terms), self.x.shape[1]), self.x.dtype)
        for row, term in zip(table, terms, strict=True):
            for pair in Counter(term).items():
                row *= self._power(*pair)
        return table


def _children(term: Term, real: tuple[bool, ...]) -> list[Term]:
    steps: list[Term] = []
    for k, is_real in enumerate(real):
        if is_real:
            steps += [(2 * k,) * d for d in range(1, 5 if 2 * k in term or not term else 3)]
        else:  # an amplifier's terms keep the phase: one conjugate with each further factor
            partners = {k, *(factor // 2 for factor in term if not real[factor // 2])}
            steps += [(2 * k,), (2 * k + 1,), *((2 * j, 2 * k + 1) for j in sorted(partners))]
        if not term and len(real) <= 30:  # a product may matter though neither factor does
            steps += [(2 * j, 2 * k) for j in range(k + 1)]
    return [tuple(sorted(term + step)) for step in steps]


def _forward(gram: Array, moments: Array, most: int) -> tuple[list[int], Array, Array]:
    """Greedy order of the terms; the Cholesky factor in that order; and the target in its basis."""
    size, moments = gram.diagonal().real.copy(), moments.copy()
    factor, order, along = np.zeros((most, len(gram)), gram.dtype), list[int](), []
    for k in range(most):
        usable = size > 1e-13 * gram.diagonal().real
        usable[order] = False
        if not usable.any():
            break
        gains = np.where(usable, (np.abs(moments) ** 2).sum(axis=1) / np.maximum(size, NONZERO), -1)
        best = int(gains.argmax())
        factor[k] = (gram[best] - factor[:k, best].conj() @ factor[:k]) / size[best] ** 0.5
        along.append(moments[best] / size[best] ** 0.5)
        moments -= np.outer(factor[k].conj(), along[-1])
        size -= np.abs(factor[k]) ** 2
        order.append(best)
    return order, np.triu(factor[: len(order), order]), np.array(along)


@dataclass(frozen=True)
class Polynomial:
    terms: list[Term]
    coefficients: Array  # a row for each term, and a column for each output
    penalty: float
    domain: Domain

    def _tables(self, x: Array) -> list[tuple[slice, _Terms]]:
        centre, radius = normalise(self.domain)
        rows = [slice(k, k + _MOST_ROWS) for k in range(0, len(x), _MOST_ROWS)]
        return [(r, _Terms((x[r] - centre) / radius, self.domain.real)) for r in rows]

    def __call__(self, x: Array) -> Array:
        tables = self._tables(x)
        return np.concatenate(
            [tables.pop(0)[1].rows(self.terms).T @ self.coefficients for _ in tables[:]]
        )

    def refitted(self, x: Array, y: Array, count: int | None = None) -> "Polynomial":
        """The first `count` terms, fitted to these samples by QR, a part at a time."""
        terms, tables = self.terms[:count], self._tables(x)
        top = np.hstack(
            [np.eye(len(terms)) * self.penalty**0.5, np.zeros((len(terms), y.shape[1]))]
        )
        while tables:
            rows, table = tables.pop()
            block = np.vstack([top, np.hstack([table.rows(terms).T, y[rows]])])
            top = np.asarray(np.linalg.qr(block, "r"))
        square, along = np.hsplit(top[: len(terms)], [len(terms)])
        return Polynomial(terms, np.linalg.solve(square, along), self.penalty, self.domain)

    def formulas(self, offset: Array) -> list[Expr]:
        """Terms that differ only in one complex factor share their product with the rest."""
        real, scaled = self.domain.real, []
        for k, (centre, radius) in enumerate(zip(*normalise(self.domain), strict=True)):
            shifted = al.subtract(al.variable(k, real[k]), al.complex_number(centre))
            scaled.append(al.scale(1 / radius, shifted))

        def expr(term: Term) -> Expr:
            degrees, factors = Counter(term), []
            for k in sorted({factor // 2 for factor in term}):
                p, q, z = degrees[2 * k], degrees[2 * k + 1], scaled[k]
                phase = al.power(z if p > q else al.conj(z), abs(p - q))
                factors.append(
                    chebyshev(z, p)
                    if real[k]
                    else al.multiply(phase, al.power(al.abs2(z), min(p, q)))
                )
            return al.multiply(*factors)

        def splits(term: Term) -> list[tuple[Term, Term]]:
            loose = [
                f
                for f in sorted(set(term))
                if f % 2 == 0 and not real[f // 2] and term.count(f) > term.count(f + 1)
            ]
            if loose:
                return [((f,), term[: term.index(f)] + term[term.index(f) + 1 :]) for f in loose]
            cut = term.count(term[0]) if term else 0
            return [(term[:cut], term[cut:])]

        shared = Counter(rest for term in self.terms for _, rest in splits(term))
        groups: dict[Term, list[tuple[Term, Array]]] = {}
        for term, weights in zip(self.terms, self.coefficients, strict=True):
            head, rest = max(splits(term), key=lambda pair: shared[pair[1]])
            groups.setdefault(rest, []).append((head, weights))
        return [
            al.add(
                al.complex_number(offset[k]),
                *(
                    al.multiply(
                        expr(rest),
                        al.add(
                            *(
                                al.multiply(al.complex_number(c[k]), expr(head))
                                for head, c in members
                            )
                        ),
                    )
                    for rest, members in groups.items()
                ),
            )
            for k in range(len(offset))
        ]

    def promising(self, children: list[Term], x: Array, y: Array) -> list[Term]:
        """Those that would lower the error at these samples most, the best first."""
        table = self._tables(x.astype(np.result_type(x, y)))[0][1]
        return _screen(children, self.terms, table, table, y - self(x))


def _screen(
    children: list[Term], chosen: list[Term], few: _Terms, train: _Terms, residual: Array
) -> list[Term]:
    """The children that would lower the residual most. A few rows tell how new each one is."""
    basis = np.linalg.qr(few.rows(chosen).T)[0]
    scores = []
    for start in range(0, len(children), 128):
        batch = children[start : start + 128]
        rows = few.rows(batch)
        sizes = np.linalg.norm(rows, axis=1) ** 2
        novelty = sizes * (1 + 1e-9) - np.linalg.norm(rows @ basis.conj(), axis=1) ** 2
        moments = train.rows(batch) @ residual.conj().astype(train.x.dtype)
        scores.append(np.linalg.norm(moments, axis=1) ** 2 / (np.abs(novelty) + NONZERO))
    return [children[k] for k in np.argsort(-np.concatenate(scores), kind="stable")[:_POOL]]


def choose_terms(domain: Domain, x: Array, y: Array, held: Array, tol: float | None) -> Polynomial:
    """Terms in order of use, fitted to the samples that are not `held`. `y` has mean 0."""
    from scipy.linalg import solve_triangular

    (centre, radius), real = normalise(domain), domain.real
    scaled, stride = ((x - centre) / radius).astype(np.result_type(x, y)), 1 + len(x) // _MOST_ROWS
    fitted = np.flatnonzero(~held)[::stride]
    judged = np.flatnonzero(held)[::stride] if held.any() else fitted
    train, judge = _Terms(scaled[fitted], real), _Terms(scaled[judged], real)
    few = _Terms(scaled[fitted[:: 1 + len(fitted) // 1000]], real)
    size = float(np.abs(y).max()) + 1e-150
    chosen: list[Term] = [()]
    linear: list[Term] = [(2 * k,) for k in range(len(real))]
    residual, best, stale = y[fitted], None, 0
    least = noise = float(np.mean(np.abs(y) ** 2))
    for _ in range(_ROUNDS):
        parents = dict.fromkeys([(), *chosen])
        children = list(
            dict.fromkeys(c for p in parents for c in _children(p, real) if c not in parents)
        )
        screened = _screen(children[:_MOST_CHILDREN], list(parents), few, train, residual)
        pool = list(dict.fromkeys([*parents, *linear, *screened]))
        rows = train.rows(pool)
        gram, moments = rows.conj() @ rows.T, rows.conj() @ y[fitted]
        for _ in range(2):  # the penalty is the noise over a prior for the coefficients
            penalty = noise / (3 * size) ** 2 + 1e-14 * len(fitted)
            most = min(len(pool), _MOST_TERMS, max(len(fitted) // 2, 2))
            order, factor, along = _forward(gram + penalty * np.eye(len(pool)), moments, most)
            noise = (
                max(float(np.sum(np.abs(y[fitted]) ** 2) - np.sum(np.abs(along) ** 2)), 0)
                / y[fitted].size
            )
        basis = solve_triangular(factor, judge.rows([pool[k] for k in order]), trans="T")
        rest, errors = y[judged].astype(basis.dtype), []
        for row, weights in zip(basis, along, strict=True):
            rest = rest - np.outer(row, weights)
            errors.append(np.mean(np.abs(rest) ** 2))
        count = 1 + int(np.argmax(errors <= min(errors) * 1.002 + 1e-20 * size**2))
        count = len(order) if tol else count
        coefficients = solve_triangular(factor[:count, :count], along[:count])
        chosen, residual = (
            [pool[k] for k in order[:count]],
            y[fitted] - rows[order[:count]].T @ coefficients,
        )
        error = noise if tol else errors[count - 1]
        progress.report(f"regression: {count} terms, held-out RMS {errors[count - 1] ** 0.5:.3g}")
        stale = 0 if error < 0.99 * least else stale + 1
        if best is None or error < least:
            best, least = Polynomial(chosen, coefficients, penalty, domain), min(error, least)
        within = tol and np.linalg.norm(residual, axis=1).max() < 0.5 * tol
        if within or stale > (len(real) < 6) or least < 1e-15 * size**2:
            break
    assert best
    return best
