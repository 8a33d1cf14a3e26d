"""Compile a function into a neural network, with no training, and prove the error."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netwright.activation.analysis import Analysis as Analysis
    from netwright.activation.analysis import analyze as analyze
    from netwright.certificate import Certificate as Certificate
    from netwright.certificate import Compiled as Compiled
    from netwright.compiler import compile as compile
    from netwright.domain import Annulus as Annulus
    from netwright.domain import Disc as Disc
    from netwright.domain import Rectangle as Rectangle
    from netwright.errors import InputError as InputError
    from netwright.errors import NetwrightError as NetwrightError
    from netwright.errors import NotUniversalError as NotUniversalError
    from netwright.errors import ToleranceError as ToleranceError
    from netwright.explanation import Explanation as Explanation
    from netwright.explanation import explain as explain
    from netwright.fitting import fit as fit
    from netwright.interop.files import load as load
    from netwright.interop.files import save as save
    from netwright.interop.pytorch import from_torch as from_torch
    from netwright.interop.pytorch import to_torch as to_torch
    from netwright.narrowing import narrow as narrow
    from netwright.network import Network as Network
    from netwright.plotting import plot as plot
    from netwright.verification import verify as verify

# Each name loads on first use, so that `netwright --help` imports nothing heavy.
_MODULES = {
    "activation.analysis": ("Analysis", "analyze"),
    "certificate": ("Certificate", "Compiled"),
    "compiler": ("compile",),
    "domain": ("Annulus", "Disc", "Rectangle"),
    "errors": ("InputError", "NetwrightError", "NotUniversalError", "ToleranceError"),
    "explanation": ("Explanation", "explain"),
    "fitting": ("fit",),
    "interop.files": ("load", "save"),
    "interop.pytorch": ("from_torch", "to_torch"),
    "narrowing": ("narrow",),
    "network": ("Network",),
    "plotting": ("plot",),
    "verification": ("verify",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("netwright")
    if name not in _HOMES:
        raise AttributeError(f"module 'netwright' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"netwright.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
