"""Double-double numbers (Dekker): an array's last axis holds a high and a low part.

They need only IEEE 754 double precision, so every platform gets the same 100 bits. A sum of n
terms, by any function here, errs by at most (n + 2) * ERROR times the sum of the terms' sizes,
and TINY. That is Ogita, Rump and Oishi's (n u)^2, for n up to 2^24. An overflow gives NaN.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from netwright.arrays import Array, as_pairs, as_real_matrix
from netwright.jit import jit

ERROR = 2.0**-80
_SPLITTER = 2.0**27 + 1  # Veltkamp's: it cuts a float into two halves whose products are exact


def of(values: ArrayLike) -> Array:
    result = np.zeros((*np.shape(values), 2))
    result[..., 0] = values
    return result


def rounded(x: Array) -> Array:
    return x[..., 0] + x[..., 1]


def size(x: Array) -> Array:
    return np.abs(x[..., 0]) + np.abs(x[..., 1])


def _lost(a: Array, b: Array, total: Array) -> Array:
    """a + b - total, exactly, where total is a + b rounded (Knuth)."""
    from_b = total - a
    return (a - (total - from_b)) + (b - from_b)


def _joined(high: Array, low: Array) -> Array:
    result = np.empty((*high.shape, 2))
    result[..., 0] = total = high + low
    result[..., 1] = _lost(high, low, total)
    return result


def add(a: Array, b: Array) -> Array:
    high = a[..., 0] + b[..., 0]
    return _joined(high, _lost(a[..., 0], b[..., 0], high) + (a[..., 1] + b[..., 1]))


def cumsum(x: Array) -> Array:
    """The running sums along the first axis, starting with the empty one."""
    x = np.concatenate([np.zeros((1, *x.shape[1:])), x])
    high = np.cumsum(x[..., 0], axis=0)
    x[1:, ..., 1] += _lost(high[:-1], x[1:, ..., 0], high[1:])
    return _joined(high, np.cumsum(x[..., 1], axis=0))


@jit
def _add_products(weight: Array, x: Array, result: Array) -> None:
    for batch in range(weight.shape[0]):
        for row in range(weight.shape[1]):
            into = result[batch, row]
            for k in range(weight.shape[2]):
                a = weight[batch, row, k]
                if a == 0:
                    continue
                a_high = a * _SPLITTER - (a * _SPLITTER - a)
                a_low = a - a_high
                for column in range(x.shape[2]):
                    b = x[batch, k, column, 0]
                    b_high = b * _SPLITTER - (b * _SPLITTER - b)
                    b_low, product, before = b - b_high, a * b, into[column, 0]
                    lost = (a_high * b_high - product) + a_high * b_low + a_low * b_high
                    lost = (lost + a_low * b_low) + a * x[batch, k, column, 1]
                    into[column, 0] = total = before + product
                    added = total - before
                    into[column, 1] += lost + ((before - (total - added)) + (product - added))
            for column in range(x.shape[2]):
                high, low = into[column, 0], into[column, 1]
                into[column, 0] = total = high + low
                into[column, 1] = (high - (total - (total - high))) + (low - (total - high))


def _products(weight: Array, x: Array) -> Array:
    result = np.zeros((*weight.shape[:2], x.shape[2], 2))
    _add_products(weight, x, result)
    return result


def matmul(weight: Array, x: Array) -> Array:
    """A matrix of floats times a wide vector or matrix."""
    columns = np.ascontiguousarray(x).reshape(1, len(x), math.prod(x.shape[1:-1]), 2)
    result = _products(np.array(weight, float, order="C")[None], columns)
    return result.reshape(len(weight), *x.shape[1:])


def scaled(factors: Array, x: Array) -> Array:
    """Each row of a wide matrix times its own float."""
    weights = np.array(factors, float).reshape(-1, 1, 1)
    return _products(weights, np.ascontiguousarray(x)[:, None])[:, 0]


def affine(weight: Array, x: Array, bias: Array) -> Array:
    """weight @ x + bias, for vectors of floats, real or complex, rounded only at the end."""
    kind = np.result_type(weight, x, bias, float)
    weight, x, bias = (np.asarray(a, kind) for a in (weight, x, bias))
    total = add(matmul(as_real_matrix(weight), of(as_pairs(x))), of(as_pairs(bias)))
    return rounded(total).view(kind)
