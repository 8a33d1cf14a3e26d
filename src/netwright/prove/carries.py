"""The values of a layer's carry neurons: see `Expansion` for one of them.

Carries are built so that their terms of second order cancel, between the neurons of one value or
from one layer to the next. So neurons whose offsets d are nearly multiples of one *reference* v
share the symbols that stand for the products of v's parts.
"""

from dataclasses import dataclass, replace

import numpy as np

from netwright.arrays import EPS, NONZERO, TINY, Array
from netwright.errors import require
from netwright.prove.expansion import Expansion
from netwright.prove.profile import real_slope
from netwright.rigorous import wide
from netwright.rigorous.affine import EXACT, Rows
from netwright.rigorous.rounding import UP, Arithmetic, norm_up, up

# The least squared cosines between an offset and its reference. Any would be sound.
_ALIKE, _SAME = 0.995, 1 - 1e-12


def part_sizes(rows: Rows, radii: Array, parts: int) -> Array:
    """By value and part: a bound that holds in both runs."""
    sizes: Array = rows.size(radii).sum(axis=1).reshape(-1, parts) * UP
    return sizes


def _past_corner(expansion: Expansion, offsets: Rows, radii: Array) -> Array:
    """The pair of bounds on |f(p) - p| = |left - 1| max(-p, 0), where `left` is the other slope."""
    assert expansion.activation.ramp
    spread = replace(offsets, constant=0 * offsets.constant).size(radii).cumsum(axis=1)
    centre = wide.rounded(offsets.constant) + expansion.base.real
    slack = 4 * EPS * (wide.size(offsets.constant) + expansion.base.real)
    below = np.maximum(up(spread + slack[:, None]) - centre[:, None], 0)
    bounds: Array = up((1 + abs(expansion.activation.ramp[0])) * below)
    return bounds


def linear_part(
    expansion: Expansion, offsets: Rows, radii: Array, arithmetic: Arithmetic | None
) -> Rows:
    """The neurons' values, but for their terms of second order."""
    parts = len(expansion.matrix)
    reach = norm_up(part_sizes(offsets, radii, parts))
    require(np.all(reach < 1e100), "a carried value has no bound")
    # Neurons of like reach share one search.
    levels = np.ceil(2 * np.log2(np.maximum(reach, reach.max() / 8)) + 1e-6).astype(int)
    errors = np.zeros((len(reach), 2))
    for level in set(levels.tolist()):
        exact = expansion.value[1] if expansion.is_identity else expansion.error(level)
        errors[levels == level] = exact, expansion.rounding(level, arithmetic)
    if expansion.is_identity:
        errors += _past_corner(expansion, offsets, radii)
    bias = np.tile(expansion.value[0], (len(reach), 1))
    values = offsets.mapped(np.kron(np.eye(len(reach)), expansion.matrix), bias, radii)
    values.remainder += np.repeat(errors, parts, axis=0)
    values.remainder *= UP
    return values


@dataclass(frozen=True)
class Match:
    """Each neuron's offset is within `miss` of turn @ (the candidate numbered `chosen`)."""

    chosen: Array
    turn: Array
    miss: Array


def match(offsets: Rows, candidates: Rows, radii: Array, parts: int) -> Match:
    """The first candidate that will do. The offsets themselves are the last candidates."""
    scaled = np.column_stack([candidates.matrix * radii[:, EXACT], candidates.constant[:, 0]])
    vectors = scaled[0::2] + 1j * scaled[1::2] if parts == 2 else scaled
    count, lengths = len(offsets.matrix) // parts, np.linalg.norm(vectors, axis=1) + NONZERO
    directions = vectors / lengths[:, None]
    cosines = directions[-count:] @ directions.conj().T
    cosines[:, -count:][np.diag_indices(count)] = 1
    # A neuron and its mirror image cancel within their layer, if their reference fits exactly.
    mirrored = (cosines[:, -count:].real < -_SAME).any(axis=1)
    cosines[mirrored, :-count] = 0
    chosen = (np.abs(cosines) ** 2 > np.where(mirrored, _SAME, _ALIKE)[:, None]).argmax(axis=1)
    factors = cosines[np.arange(count), chosen] * lengths[-count:] / lengths[chosen]
    turn = np.moveaxis(real_slope(factors, 0 * factors), -1, 0)[:, :parts, :parts]
    weight = np.zeros((count, parts, len(vectors), parts))
    weight[np.arange(count), :, chosen] = turn
    nothing = np.zeros_like(offsets.constant)
    multiples = candidates.mapped(weight.reshape(count * parts, -1), nothing, radii)
    return Match(chosen, turn, part_sizes(offsets.minus(multiples, radii), radii, parts))


def product_ranges(sizes: Array) -> tuple[Array, Array]:
    """For each reference, the middles and radii of the products of two of its parts. A square
    lies between 0 and its bound."""
    first, second = np.triu_indices(sizes.shape[1])
    radii = up(sizes[:, first] * sizes[:, second] / (1 + (first == second)))
    return radii * (first == second), radii


def second_order(bend: Array, found: Match, sizes: Array) -> tuple[Array, Array, Array]:
    """For each neuron's part: d @ bend @ d as coefficients of its reference's symbols, a constant
    and an error. `sizes` bound each neuron's reference.

    With d = u + e and u = turn @ v, |d B d - u B u| <= (|u| + |e| / 2) (|B| + |B|^T) |e|.
    """
    first, second = np.triu_indices(sizes.shape[1])
    turned = np.einsum("nja,ojk,nkb->noab", found.turn, bend, found.turn)
    weights = turned[..., first, second] + turned[..., second, first] * (first != second)
    constant = np.einsum("nos,ns->no", weights, product_ranges(sizes)[0])
    u, both = (
        np.einsum("nja,na->nj", np.abs(found.turn), sizes),
        np.abs(bend) + np.abs(bend.transpose(0, 2, 1)),
    )
    error = np.einsum("nj,ojk,nk->no", u + found.miss / 2, both, found.miss + 32 * EPS * u)
    error = up(error + TINY * (1 + both.sum()) * (1 + sizes.max() ** 2))
    return weights.reshape(-1, len(first)), wide.of(constant.ravel()), error.ravel()
