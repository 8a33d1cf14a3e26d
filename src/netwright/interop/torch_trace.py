"""Reads what a module's `forward` does, by watching every operation that PyTorch dispatches.

A tensor that does not depend on the input is simply a constant, so weight norm, pruning and
hooks need no cases of their own. A branch on the input's values is refused.
"""

import contextlib
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from netwright.arrays import Array
from netwright.interop.torch_layers import FormulaActivation
from netwright.interop.tracing import (
    GELU_BY_TANH,
    Signal,
    UnsupportedError,
    arithmetic,
    elementwise,
    layers_of,
)
from netwright.model.activation import Activation

_POINTS = 2
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_REARRANGING = {
    "view",
    "_unsafe_view",
    "reshape",
    "squeeze",
    "unsqueeze",
    "t",
    "transpose",
    "permute",
    "select",
    "slice",
    "expand",
    "index",
    "index_select",
    "flip",
}
_COPYING = {"clone", "detach", "alias", "lift_fresh"}
_SHAPE_ONLY = {
    "zeros_like",
    "ones_like",
    "full_like",
    "empty_like",
    "new_zeros",
    "new_ones",
    "new_full",
    "new_empty",
}
_ESCAPES = {"numpy", "tolist", "__array__", "__dlpack__", "data_ptr"}  # these bypass dispatch
_NAMED = [
    "relu",
    "tanh",
    "sigmoid",
    "silu",
    "erf",
    "sin",
    "cos",
    "tan",
    "exp",
    "log",
    "log1p",
    "abs",
    "sqrt",
    "atan",
    "sinh",
    "cosh",
    "sign",
    "floor",
]
# Arguments are numbered as in each operator's schema.
_FORMULAS = {
    **{name: name + "({0})" for name in _NAMED},
    "neg": "(-{0})",
    "reciprocal": "(1/{0})",
    "rsqrt": "(1/sqrt({0}))",
    "expm1": "(exp({0})-1)",
    "pow": "({0}**{1})",
    "rsub": "({1}-{2}*{0})",
    "maximum": "max({0},{1})",
    "minimum": "min({0},{1})",
    "clamp_min": "max({0},{1})",
    "clamp_max": "min({0},{1})",
    "hardtanh": "min(max({0},{1}),{2})",
    "gt": "{0}>{1}",
    "ge": "{0}>={1}",
    "lt": "{0}<{1}",
    "le": "{0}<={1}",
    "eq": "{0}=={1}",
    "ne": "{0}!={1}",
    "where": "where({0},{1},{2})",
    **dict.fromkeys(["bitwise_not", "logical_not"], "{0}==0"),
    **dict.fromkeys(["bitwise_and", "logical_and"], "{0}*{1}!=0"),
    **dict.fromkeys(["bitwise_or", "logical_or"], "abs({0})+abs({1})>0"),
    "leaky_relu": "where({0}>0,{0},{1}*{0})",
    "_prelu_kernel": "where({0}>0,{0},{1}*{0})",
    "elu": "({2}*where({0}>0,{0},{1}*(exp({3}*{0})-1)))",
    "celu": "where({0}>0,{0},{1}*(exp({0}/{1})-1))",
    "hardsigmoid": "min(max({0}/6+1/2,0),1)",
    "hardswish": "({0}*min(max({0}/6+1/2,0),1))",
    "mish": "({0}*tanh(softplus({0})))",
    "log_sigmoid_forward": "(-softplus(-{0}))",
    "angle": "arg({0})",
    "sgn": "sign({0})",
    "_conj": "conj({0})",
    "conj_physical": "conj({0})",
    "complex": "({0}+I*{1})",
    "polar": "({0}*exp(I*{1}))",
    "atan2": "arg({1}+I*{0})",
}


@dataclass(frozen=True)
class _Pairs:
    """A complex signal, viewed as real with a last axis of 2."""

    signal: Signal


def _softplus(x: Signal, beta: float, threshold: float, eps: float) -> Signal:
    """Past its threshold PyTorch returns x. That only counts where it shows in the dtype."""
    smooth = "(softplus({1}*{0})/{1})"
    hidden = threshold > 0 and math.exp(-threshold) < eps / 2 * threshold
    return elementwise(
        smooth if hidden else f"where({{1}}*{{0}}>{{2}},{{0}},{smooth})", [x, beta, threshold]
    )


def _on_pairs(name: str, args: list[Any]) -> Signal | _Pairs:
    z = args[0].signal
    if name == "view_as_complex":
        return z.rearranged(z.places)
    if name == "select" and args[1] in (-1, z.places.ndim):
        return elementwise("im({0})" if args[2] % 2 else "re({0})", [z])
    if name not in _FORMULAS or any(isinstance(a, Signal | _Pairs | np.ndarray) for a in args[1:]):
        raise UnsupportedError
    parts = [
        elementwise(_FORMULAS[name], [elementwise(p, [z]), *args[1:]])
        for p in ("re({0})", "im({0})")
    ]
    return _Pairs(elementwise(_FORMULAS["complex"], parts))


def _apply(name: str, args: list[Any], eps: float) -> Signal | _Pairs:
    """`args` holds every argument of the schema, as a signal, a number or an array."""
    x = args[0]
    if isinstance(x, _Pairs):
        return _on_pairs(name, args)
    if name == "view_as_real":
        return _Pairs(x)
    if name in _ARITHMETIC and args[2:] in ([], [1], [None]):
        return arithmetic(_ARITHMETIC[name], x, args[1])
    if name == "mm":
        return x.times(args[1])
    if name == "addmm":
        return args[1].times(args[2]).scaled(args[4], args[3] * x)
    if name == "native_batch_norm" and not args[5]:
        gain = (1 if args[1] is None else args[1]) / np.sqrt(args[4] + args[7])
        columns = [-args[3], gain, 0 if args[2] is None else args[2]]
        mean, gain, shift = (np.reshape(a, (-1, *[1] * (x.places.ndim - 2))) for a in columns)
        return x.scaled(1, mean).scaled(gain, shift)
    if name == "clamp":
        x = x if args[1] is None else elementwise(_FORMULAS["clamp_min"], args[:2])
        return x if args[2] is None else elementwise(_FORMULAS["clamp_max"], [x, args[2]])
    if name == "gelu":
        return elementwise(GELU_BY_TANH if args[1] == "tanh" else "gelu({0})", [x])
    if name == "softplus":
        return _softplus(x, args[1], args[2], eps)
    if name not in _FORMULAS:
        raise UnsupportedError
    return elementwise(_FORMULAS[name], args)


def _as_array(tensor: torch.Tensor) -> Array:
    return tensor.to("cpu", torch.complex128 if tensor.is_complex() else torch.float64).numpy(
        force=True
    )


def _is_mask(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype == torch.bool


class _Tracer(TorchDispatchMode):
    def __init__(self, x: torch.Tensor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.eps, self.paused = torch.finfo(x.dtype).eps, False
        # By id. Each tensor is kept too, so that its id stays its own. None marks a stale one.
        self.signals: dict[int, tuple[torch.Tensor, Signal | _Pairs | None]] = {}
        self.signals[id(x)] = x, Signal.of_inputs(_POINTS, x.shape, "z" if x.is_complex() else "x")

    def read(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self.signals:
            return _as_array(value)
        if (signal := self.signals[id(value)][1]) is None:
            raise UnsupportedError("it reads a tensor that was changed through another view")
        return signal

    def _number(self, value: Any) -> Any:
        """As `read`, but a mask is 1 or 0, and no longer the comparison that made it."""
        found = self.read(value)
        return (
            elementwise("where({0},1,0)", [found])
            if isinstance(found, Signal) and _is_mask(value)
            else found
        )

    def _follow(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        x = self.read(args[0])
        if name in ("mul", "add") and all(map(_is_mask, args[:2])):
            name = "logical_and" if name == "mul" else "logical_or"
        if name in _COPYING:
            return x
        if name == "_to_copy":
            kind = kwargs.get("dtype") or args[0].dtype
            if not (kind.is_floating_point or kind.is_complex) or torch.finfo(kind).eps > self.eps:
                raise UnsupportedError(f"it rounds to {kind}")
            return (
                elementwise("re({0})", [x])
                if args[0].is_complex() > kind.is_complex
                else self._number(args[0])
            )
        if name in _REARRANGING and isinstance(x, Signal):
            places = torch.tensor(x.places, device=args[0].device)
            return x.rearranged(func(places, *args[1:], **kwargs).numpy(force=True))
        rest = func._schema.arguments[len(args) :]
        everything = [*args, *(kwargs.get(item.name, item.default_value) for item in rest)]
        values = list(map(self._number, everything))
        return _apply(name, [x, *values[1:]] if name == "where" else values, self.eps)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        flat = [
            a
            for item in (*args, *kwargs.values())
            for a in (item if isinstance(item, list | tuple) else [item])
        ]
        reads = [a for a in flat if id(a) in self.signals]
        random = torch.Tag.nondeterministic_seeded in func.tags
        if self.paused or name in _SHAPE_ONLY or not (reads or random):
            return func(*args, **kwargs)
        try:
            if random or "out" in kwargs or (name in _REARRANGING and len(reads) > 1):
                raise UnsupportedError
            if name.endswith("_") and args[0] is not reads[0]:
                raise UnsupportedError("it writes into a constant")
            signal = self._follow(func, name.removesuffix("_"), args, kwargs)
        except (UnsupportedError, AttributeError, TypeError) as error:
            cause = f", as {error}" if isinstance(error, UnsupportedError) and error.args else ""
            action = "branches on its input" if name == "_local_scalar_dense" else f"uses {name}"
            raise UnsupportedError(f"it {action}, which cannot be followed{cause}") from None
        result = func(*args, **kwargs)
        if name.endswith("_"):
            storage = args[0].untyped_storage().data_ptr()
            for key, (tensor, _) in self.signals.items():
                if tensor.untyped_storage().data_ptr() == storage:
                    self.signals[key] = tensor, None
        first = result[0] if isinstance(result, tuple) else result
        self.signals[id(first)] = first, signal
        return result

    def pause(self, *_: Any) -> None:
        self.paused = True

    def resume(self, module: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        """Our own activation states its formula, of which its overflow guards are no part."""
        x, self.paused = self.read(inputs[0]), False
        if isinstance(x, Signal):
            self.signals[id(output)] = (
                output,
                elementwise(re.sub(r"\b[xz]\b", "{0}", f"({module.formula})"), [x]),
            )


class _NoEscape(TorchFunctionMode):
    def __init__(self, tracer: _Tracer) -> None:
        self.tracer = tracer

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "") in _ESCAPES and id(args[0]) in self.tracer.signals:
            raise UnsupportedError("it takes its input out of PyTorch")
        return func(*args, **kwargs or {})


@contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    try:
        module.eval()
        with torch.no_grad():
            yield
    finally:
        for part, training in modes:
            part.training = training


def _example(module: torch.nn.Module) -> torch.Tensor:
    """An input that `forward` accepts. The layer that it calls first may be declared anywhere."""
    matrices = [m.weight for m in module.modules() if isinstance(m, torch.nn.Linear)]
    matrices += [p for p in module.parameters() if p.ndim == 2]
    if not matrices:
        raise UnsupportedError("it has no layers")
    sizes, failure = (
        dict.fromkeys([*(w.shape[1] for w in matrices), *(len(w) for w in matrices)]),
        None,
    )
    for size in sizes:
        try:
            module(matrices[0].new_ones(_POINTS, size))
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            failure = failure or error
        else:
            return matrices[0].new_ones(_POINTS, size)
    raise UnsupportedError(f"it does not run on a batch of points ({str(failure)[:200]})")


def trace(module: torch.nn.Module) -> tuple[list[tuple[Array, Array]], list[Activation]]:
    """The layers that the module computes in eval mode, and the activations between them."""
    with _evaluating(module), contextlib.ExitStack() as hooks:
        x = _example(module)
        tracer = _Tracer(x)
        for part in module.modules():
            if type(part) is FormulaActivation:
                hooks.enter_context(part.register_forward_pre_hook(tracer.pause))
                hooks.enter_context(part.register_forward_hook(tracer.resume, prepend=True))
        with _NoEscape(tracer), tracer:
            output = module(x)
        signal = tracer.read(output)
    if not isinstance(signal, Signal):
        raise UnsupportedError("its result is not one tensor that depends on its input")
    return layers_of(signal, torch.finfo(x.dtype).bits < 64)
