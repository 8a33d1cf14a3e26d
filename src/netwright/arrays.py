"""Small numerical conventions that every pass shares."""

import contextlib
from collections.abc import Callable, Iterator
from decimal import ROUND_CEILING, Context
from functools import cache, wraps
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

EPS = 2.0**-52  # one rounding errs by at most EPS / 2, relatively
TINY = 2.0**-1000  # covers the underflow of any one array operation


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


def compile_function(function: Callable[..., Any], **options: bool) -> Any:
    """Numba's version of a function, cached on disk where some folder is writable."""
    import numba

    compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # Numba's word for "no writable folder"
        compiled.enable_caching()
    return compiled


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on the first call, so that importing netwright does not import Numba."""
    compiled = cache(lambda: compile_function(function))

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled()(*arguments)

    return call


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextlib.contextmanager
def reproducible() -> Iterator[None]:
    """One BLAS thread: matrices are small, and weights must not depend on the core count."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield
