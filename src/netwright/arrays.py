"""Small numerical conventions that every pass shares."""

import contextlib
import threading
from collections.abc import Iterator
from decimal import ROUND_CEILING, Context
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]


EPS = 2.0**-52  # one rounding errs by at most EPS / 2, relatively
_LONG_PRODUCT = 2e6  # multiplications


def quiet() -> np.errstate:
    """Infinities and NaNs are ordinary results here, and callers test for them."""
    return np.errstate(all="ignore")


def finite(values: Array, otherwise: float) -> Array:
    return np.where(np.isfinite(values), values, otherwise)


def sorted_rows(x: Array, y: Array) -> Array:
    """Rows in order of x, and then of y: the same, in whatever order they came."""
    order = np.argsort(x)
    return order if np.diff(x[order]).all() else np.lexsort((*y.T, x))


def round_up(value: float, digits: int = 3) -> str:
    """A bound as text, never below the bound itself."""
    return f"{float(Context(digits, ROUND_CEILING).create_decimal(repr(float(value)))):.{digits}g}"


def show_number(value: complex, digits: int = 6) -> str:
    value = complex(value)
    if value.imag == 0:
        return f"{value.real + 0.0:.{digits}g}"
    return f"{value.real + 0.0:.{digits}g}{value.imag:+.{digits}g}j"


def as_pairs(values: Array) -> Array:
    """Complex entries of the last axis as interleaved real and imaginary parts."""
    if not np.iscomplexobj(values):
        return values
    return np.ascontiguousarray(values).view(values.real.dtype)


def as_real_matrix(weight: Array) -> Array:
    """The matrix that acts on interleaved pairs as `weight` acts on complex vectors."""
    if not np.iscomplexobj(weight):
        return weight
    matrix = np.empty((2 * weight.shape[0], 2 * weight.shape[1]), weight.real.dtype)
    matrix[0::2, 0::2] = matrix[1::2, 1::2] = weight.real
    matrix[1::2, 0::2] = weight.imag
    matrix[0::2, 1::2] = -weight.imag
    return matrix


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _OneThread:
    """BLAS has one setting for the whole process, so the first caller in sets it and the last
    one out restores it."""

    def __init__(self) -> None:
        self.lock, self.callers = threading.Lock(), 0
        self.limiter: Any = None

    def __enter__(self) -> None:
        with self.lock:
            if not self.callers:
                self.limiter = _thread_pools().limit(limits=1, user_api="blas")
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                self.limiter.restore_original_limits()


_ONE_THREAD = _OneThread()


@contextlib.contextmanager
def reproducible() -> Iterator[None]:
    """One BLAS thread: matrices are small, and weights must not depend on the core count."""
    with _ONE_THREAD, quiet():
        yield


TINY = 2.0**-1000  # covers the underflow of any one array operation


NONZERO = 1e-300  # added to a divisor, or to a logarithm's argument, that may be 0


def norm(values: ArrayLike, axis: int | None = -1) -> Array:
    """The Euclidean norm. Unlike NumPy's it squares nothing, so it survives 1e-170 and 1e170."""
    sizes = np.abs(values)
    if axis is None:
        sizes, axis = sizes.ravel(), 0
    return np.hypot.reduce(sizes, axis=axis)


def limits_of(dtype: Any) -> Any:
    """NumPy's facts about a floating type, real or complex."""
    return np.finfo(np.dtype(dtype))


def numbers(given: Any) -> Array:
    """An array, also of a tensor that requires grad, or of a frame of nullable columns."""
    array = np.asarray(given.numpy(force=True) if hasattr(given, "requires_grad") else given)
    if array.dtype.kind == "O" and array.ndim:
        array = array.astype(complex)
        return array if array.imag.any() else array.real
    return array


def sparse_product(a: Array, b: Array) -> Array:
    """a @ b. A wide layer of a circuit is nearly all zeros, and then those are skipped."""
    if len(a) * b.size < _LONG_PRODUCT or np.count_nonzero(a) > a.size / 40:
        return np.asarray(a @ b)
    from scipy import sparse  # which is slow to import

    return np.asarray(sparse.csr_array(a) @ b)
