"""Numba, loaded on first use."""

import contextlib
from collections.abc import Callable
from functools import cache, wraps
from typing import Any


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
