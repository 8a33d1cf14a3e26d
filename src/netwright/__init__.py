"""Compile a function into a neural network, with no data set, and prove the error."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netwright.activation.analysis import Analysis as Analysis
    from netwright.activation.analysis import analyze as analyze
    from netwright.api.compile import compile as compile
    from netwright.api.explain import Explanation as Explanation
    from netwright.api.explain import explain as explain
    from netwright.api.fit import fit as fit
    from netwright.api.narrow import narrow as narrow
    from netwright.api.plot import plot as plot
    from netwright.api.tabulate import tabulate as tabulate
    from netwright.api.verify import verify as verify
    from netwright.errors import InputError as InputError
    from netwright.errors import NetwrightError as NetwrightError
    from netwright.errors import NotUniversalError as NotUniversalError
    from netwright.errors import ToleranceError as ToleranceError
    from netwright.interop.files import load as load
    from netwright.interop.files import save as save
    from netwright.interop.pytorch import from_torch as from_torch
    from netwright.interop.pytorch import to_torch as to_torch
    from netwright.model.network import Network as Network
    from netwright.model.regions import Annulus as Annulus
    from netwright.model.regions import Disc as Disc
    from netwright.model.regions import Rectangle as Rectangle
    from netwright.result.certificate import Certificate as Certificate
    from netwright.result.compiled import Compiled as Compiled
    from netwright.result.table import FixedTable as FixedTable

# Each name loads on first use, so that `netwright --help` imports nothing heavy.
_MODULES = {
    "activation.analysis": ("Analysis", "analyze"),
    "result.certificate": ("Certificate",),
    "result.compiled": ("Compiled",),
    "api.compile": ("compile",),
    "model.regions": ("Annulus", "Disc", "Rectangle"),
    "errors": ("InputError", "NetwrightError", "NotUniversalError", "ToleranceError"),
    "api.explain": ("Explanation", "explain"),
    "api.fit": ("fit",),
    "interop.files": ("load", "save"),
    "interop.pytorch": ("from_torch", "to_torch"),
    "api.narrow": ("narrow",),
    "model.network": ("Network",),
    "api.plot": ("plot",),
    "api.tabulate": ("tabulate",),
    "result.table": ("FixedTable",),
    "api.verify": ("verify",),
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
