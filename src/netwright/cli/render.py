"""Results and errors, as text for people or as one JSON object."""

import json
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from netwright import progress


def _plain(value: Any) -> Any:
    """Strict JSON has no complex numbers and no infinity: they become [re, im] and null."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, complex):
        return _plain([value.real, value.imag])
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show(text: object, fields: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(_plain({"ok": True} | fields)) if as_json else text)


def _pick(item: Any, names: str) -> dict[str, Any]:
    return {name: getattr(item, name) for name in names.split()}


def certificate_fields(certificate: Any) -> dict[str, Any]:
    return _pick(
        certificate, "kind bound rounding rounding_kind relative measured worst_point reason"
    )


def network_fields(network: Any) -> dict[str, Any]:
    fields = _pick(network, "inputs outputs width depth units multiply_adds largest_weight")
    return fields | {"activation": network.activation.formula, "dtype": network.dtype.name}


def compiled_fields(result: Any) -> dict[str, Any]:
    problem = result.problem
    return {
        "target": problem.target,
        "domain": problem.stated.spelled(),
        "conditions": problem.accuracy.conditions(),
        "tol": problem.tol,
        "method": result.method,
        **network_fields(result.network),
        "sturdy": result.sturdy,
        "noise_growth": result.noise_growth,
        "certificate": certificate_fields(result.certificate),
        **({"fit": asdict(result.report)} if result.report else {}),
    }


def analysis_fields(analysis: Any) -> dict[str, Any]:
    facts = [_pick(fact, "statement proved point") for fact in analysis.facts]
    fields = _pick(analysis, "verdict reason n m paper_width width lower_bound polyharmonic_order")
    return {"activation": analysis.activation.formula, **fields, "facts": facts}


def explanation_fields(explanation: Any, bins: int) -> dict[str, Any]:
    fields = _pick(explanation, "knots slope_changes idle_units")
    if explanation.network.depth == 2:
        names = "centres", "right_facing", "left_facing"
        fields["curvature"] = dict(zip(names, explanation.curvature(bins), strict=True))
    return fields


def failure(kind: str, message: str, code: int, as_json: bool, error: Any = None) -> int:
    if not as_json:
        print(f"error: {message}", file=sys.stderr)
        return code
    best = getattr(error, "best", None)
    fields = {"ok": False, "error": kind, "message": message, "exit_code": code}
    fields |= {"point": getattr(error, "point", None), "best": best and compiled_fields(best)}
    show("", fields, True)
    return code


@contextmanager
def showing_progress() -> Iterator[None]:
    """One line on standard error, on a terminal only."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    start = time.monotonic()
    with Console(stderr=True).status("starting") as status:
        token = progress.listener.set(
            lambda message: status.update(Text(f"{message} ({time.monotonic() - start:.0f} s)"))
        )
        try:
            yield
        finally:
            progress.listener.reset(token)
