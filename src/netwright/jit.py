"""Numba, loaded on first use.

A first run waits for Numba, which is slowest over NumPy's and Python's own functions.
So a compiled loop allocates nothing, assigns no slices, and calls neither `min` nor `max`: its
caller hands it the arrays to fill.
"""

import contextlib
from collections.abc import Callable
from functools import cache, wraps
from typing import Any


def compile_function(function: Callable[..., Any], **options: bool) -> Any:
    """Numba's version of a function, cached on disk where some folder is writable."""
    import numba

    lean = {"nogil": True, "_nrt": False, "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(error_model="numpy", **lean, **options)(function)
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
