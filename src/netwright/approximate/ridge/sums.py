"""Ridge sums, sum(c_k * activation(a_k . x + b_k)): the shallow networks of Theorem 4.1.

The theorem gives no weights. Units are added greedily from random candidates and the least
useful are dropped. Then all inner weights move by Levenberg-Marquardt with the outer ones
projected out (Golub and Pereyra's variable projection). Reweighting turns least squares towards
the largest error.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from netwright.activation.points import bends, corners
from netwright.approximate.neuron import Neuron
from netwright.arrays import NONZERO, Array, as_pairs, finite
from netwright.model.domain import Domain, normalise
from netwright.model.program import Block, Meaning


@dataclass(frozen=True)
class Solution:
    """The best outer weights for given inner ones. Rows of `weights` are (a_k, b_k)."""

    weights: Array
    outer: Array  # one row a unit, then the offset
    basis: Array  # orthonormal, spanning the weighted columns
    residual: Array
    noise: Array
    triangle: Array  # the columns in that basis

    @property
    def loss(self) -> float:
        return float(np.linalg.norm(self.residual))


class LeastSquares:
    """Weighted samples. Rows of `x` end in a 1."""

    def __init__(self, neuron: Neuron, x: Array, y: Array, emphasis: Array) -> None:
        self.neuron, self.x, self.y = neuron, x, y
        self.scale = np.sqrt(emphasis / emphasis.sum())[:, None]
        self.work = 0.0
        self.flops = 8 if neuron.is_complex else 2

    def columns(self, weights: Array) -> tuple[Array, Array]:
        p = self.x @ weights.T
        values = finite(self.neuron(p), 1e100)
        self.work += 150.0 * self.flops * p.size
        noise = self.neuron.noise(p, values) / 2
        # A unit that is silent at these samples may speak elsewhere, so it too pays for its weight.
        alive = np.sort(noise[noise > 1e-299])
        floor = 1e-3 * alive[len(alive) // 2] if len(alive) else 1e-16
        return values * self.scale, np.maximum(noise, floor)

    def solve(self, weights: Array) -> Solution:
        columns, noise = self.columns(weights)
        count = len(weights)
        matrix = np.block([[columns, self.scale], [np.diag(noise), np.zeros((count, 1))]])
        target = np.concatenate([self.y * self.scale, np.zeros((count, self.y.shape[1]))])
        q, r = np.linalg.qr(matrix)
        along = q.conj().T @ target
        self.work += 4.0 * self.flops * matrix.size * count
        return Solution(weights, np.linalg.solve(r, along), q, target - q @ along, noise, r)

    def project(self, solution: Solution, columns: Array) -> Array:
        q = solution.basis[: len(columns)]
        self.work += 2.0 * self.flops * columns.size * q.shape[1]
        return columns - q @ (q.conj().T @ columns)

    def grow(self, solution: Solution, candidates: Array, count: int) -> Solution:
        """Add the candidates that lower the residual most, one after another."""
        columns, noise = self.columns(candidates)
        floor = noise**2 + 1e-28 * (np.abs(columns) ** 2).sum(axis=0)
        columns = self.project(solution, columns)
        gram, moments = (
            columns.conj().T @ columns,
            columns.conj().T @ solution.residual[: len(columns)],
        )
        self.work += self.flops * columns.size * len(candidates)
        floor += 1e-12 * gram.diagonal().real
        chosen: list[int] = []
        for _ in range(count):
            size = np.abs(gram.diagonal().real) + floor
            gain = np.nan_to_num((np.abs(moments) ** 2).sum(axis=1) / size)
            gain[chosen] = -1
            best = int(gain.argmax())
            chosen.append(best)
            overlap = gram[:, best] / size[best]
            moments, gram = (
                moments - np.outer(overlap, moments[best]),
                gram - np.outer(overlap, gram[best]),
            )
        return self.solve(np.concatenate([solution.weights, candidates[chosen]]))

    def prune(self, solution: Solution, count: int) -> Solution:
        """Drop the units whose loss the others make up best, one after another."""
        rows, outer = np.linalg.inv(solution.triangle), solution.outer
        kept = np.ones(len(solution.weights), bool)
        for _ in range(count):
            sizes = (np.abs(rows) ** 2).sum(axis=1) + NONZERO
            cost = finite((np.abs(outer) ** 2).sum(axis=1) / sizes, np.inf)[:-1]
            k = int(np.where(kept, cost, np.inf).argmin())
            overlap = rows @ rows[k].conj() / sizes[k]
            rows, outer = rows - np.outer(overlap, rows[k]), outer - np.outer(overlap, outer[k])
            kept[k] = False
        return self.solve(solution.weights[kept]) if count else solution

    def refine(self, solution: Solution, rounds: int, steepest: float) -> Solution:
        """No weight grows past `steepest`: where scale is free, it would grow without end."""
        damping, rows = 1e-3, len(self.x)
        for _ in range(rounds):
            weights = solution.weights
            a, b = self.neuron.slopes(self.x @ weights.T)
            reach = np.linalg.norm(weights[:, :-1], axis=1)[:, None] + 1e-3 * np.abs(
                weights[:, -1:]
            )
            x = (
                self.x[:, None, :] * self.scale[:, None] * reach
            )  # steps are relative to each unit's size
            change = a[..., None] * x
            if self.neuron.is_complex:
                mirrored = b[..., None] * x.conj()
                change = np.stack([change + mirrored, 1j * (change - mirrored)], axis=-1)
            change = self.project(solution, change.reshape(rows, -1))
            each = change.shape[1] // len(weights)
            normal, slope = 0.0 * np.eye(change.shape[1]), np.zeros(change.shape[1])
            for outer, residual in zip(
                solution.outer[:-1].T, solution.residual[:rows].T, strict=True
            ):
                jacobian = as_pairs((change * np.repeat(outer, each)).T)
                normal += jacobian @ jacobian.T
                slope += jacobian @ as_pairs(residual)
                self.work += 150.0 * self.flops * a.size + jacobian.size * len(jacobian)
            metric = np.diag(normal.diagonal() + 0.1 * normal.diagonal().mean() + NONZERO)
            if not np.isfinite(normal).all():
                break
            for _ in range(5):
                move = np.linalg.solve(normal + damping * metric, slope).view(weights.dtype)
                self.work += len(slope) ** 3
                moved = weights + move.reshape(weights.shape) * reach
                escaped = np.abs(moved).max(axis=1) > np.maximum(
                    steepest, np.abs(weights).max(axis=1)
                )
                trial = self.solve(np.where(escaped[:, None], weights, moved))
                if trial.loss < solution.loss:
                    break
                damping *= 8
            else:
                break
            solution, damping = trial, max(damping / 6, 1e-13)
        return solution


def candidates(
    neuron: Neuron, x: Array, need: Array, known: Array, count: int, rng: np.random.Generator
) -> Array:
    """Units that bend near samples in `need`, gentle ones, and neighbours of `known` units."""

    def normal(*shape: int) -> Array:
        draw = rng.standard_normal((*shape, 1 + neuron.is_complex))
        return draw.view(complex)[..., 0] if neuron.is_complex else draw[..., 0]

    places, lengths = bends(neuron.activation)
    pick = rng.integers(len(places), size=count)
    sharp = np.append(corners(neuron.activation), 0)
    place = np.where(rng.random(count) < 0.25, rng.choice(sharp, count), places[pick])
    centre = x[rng.choice(len(x), count, p=need / need.sum()), :-1]
    others = x[rng.integers(len(x), size=(count, 48)), :-1]
    gaps = np.linalg.norm(others - centre[:, None], axis=2)
    finest = np.clip(np.where(gaps > 0, gaps, 1).min(axis=1), 1e-12, 0.3)
    steepness = 0.15 * (1 / (0.15 * finest)) ** (rng.random(count) ** 1.5)
    direction = normal(count, centre.shape[1])
    direction /= np.linalg.norm(direction, axis=1)[:, None]
    centre = (
        centre
        + normal(*centre.shape) * (rng.random(count) < 0.4)[:, None] / steepness[:, None] * 0.7
    )
    inner = direction * (steepness * lengths[pick])[:, None]
    fresh = np.column_stack([inner, place - (inner * centre).sum(axis=1)])
    if len(known):
        parents = known[rng.integers(len(known), size=count // 4)]
        size = np.linalg.norm(parents[:, :-1], axis=1)[:, None] * 10 ** rng.uniform(
            -1.5, -0.3, (len(parents), 1)
        )
        fresh[: len(parents)] = parents + normal(*parents.shape) * size
    return fresh


def as_block(
    neuron: Neuron,
    solution: Solution,
    domain: Domain,
    reach: Domain,
    values: Array,
    meaning: Meaning = "",
) -> Block:
    centre, radius = normalise(domain)
    inner = solution.weights[:, :-1] / radius
    layers = (
        inner,
        solution.weights[:, -1] - inner @ centre,
        solution.outer[:-1].T,
        solution.outer[-1],
    )
    return neuron.block(layers, reach, values, meaning)


def inputs(neuron: Neuron, domain: Domain, points: Array) -> Array:
    centre, radius = normalise(domain)
    x = np.column_stack([(points - centre) / radius, np.ones(len(points))])
    return x.astype(complex) if neuron.is_complex else x
