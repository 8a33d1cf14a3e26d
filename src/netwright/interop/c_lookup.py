"""A ReLU network of one variable as a table look-up in C, where its certificate covers that."""

import math
from dataclasses import replace
from string import Template
from typing import Any

import numpy as np

from netwright.arrays import Array, quiet, round_up
from netwright.errors import NetwrightError, OutOfReachError
from netwright.interop.c_text import array, literal
from netwright.model.target import Formulas
from netwright.prove.lookup import Lookup, lookups
from netwright.result.compiled import Compiled

_MOST_BUCKETS = 6  # for each piece. More would save a comparison, at the cost of memory

_SOURCE = Template("""\
/* A bucket gives the first piece that x may be in, and $steps comparison(s) with knots settle it.
 * This table is within $error of the exact network, rounding included. */
$tables

static inline void ${name}_look_up($real x, $real *y)
{$clamp
    $real t = x > $lo ? x : $lo;
    t = t < $hi ? t : $hi;
    size_t k = ${name}_buckets[(int32_t)((t - $lo) * $scale)];$search
    for (size_t j = 0; j < $outputs; j++) {
        const size_t at = $outputs * k + j;
        const $real v = ${name}_slopes[at] * $offset + ${name}_values[at];
        y[j] = $result;
    }
}

void ${name}_eval(const $real *x, $real *y)
{
    ${name}_look_up(*x, y);
}

void ${name}_eval_many(const $real *x, $real *y, size_t count)
{
    for (size_t k = 0; k < count; k++)
        ${name}_look_up(x[k], y + $outputs * k);
}
""")


def _is_covered(table: Lookup, compiled: Compiled) -> bool:
    claim, problem, error = compiled.certificate, compiled.problem, float(table.errors.max())
    accuracy = problem.accuracy
    if table.network.multiply_adds < len(table.knots) / 4:  # a circuit of folds is smaller
        return False
    if accuracy.rtol or accuracy.side or claim.relative:
        if not (claim.kind == "proved" and isinstance(problem.goal, Formulas)):
            return False
        if claim.relative:
            problem = replace(
                problem, accuracy=replace(accuracy, rtol=claim.relative, minimize="absolute")
            )
        if not table.keeps_relative_and_side(problem):
            return False
    if error <= claim.rounding:
        return True
    # The file then states the table's own rounding, and the tolerance must still hold.
    return claim.bound + error <= (
        accuracy.tol or (math.inf if accuracy.rtol else 1.01 * claim.bound)
    )


def covered_lookup(compiled: Compiled) -> Lookup | None:
    network = compiled.network
    if network.inputs > 1 or not network.activation.ramp:
        return None
    try:
        return next(
            (t for t in lookups(network, compiled.problem) if _is_covered(t, compiled)), None
        )
    except (NetwrightError, OutOfReachError):  # too many pieces
        return None


def _buckets(knots: Array, count: int, kind: np.dtype[Any]) -> tuple[float, Array, int]:
    """The scale, each bucket's first piece, and the most knots that it may have to pass."""
    with quiet():
        scale = float(np.nan_to_num(kind.type(count / (knots[-1] - knots[0])), posinf=0))
    places, edges = (knots - knots[0]) * scale, np.arange(count + 1)
    margin = 4 * np.finfo(kind).eps * count + 1e-9  # the rounding of a place
    first, last = (
        np.searchsorted(places, edges - margin),
        np.searchsorted(places, edges + 1 + margin),
    )
    return scale, first, int((last - first).max())


def _limited(value: str, lo: float, hi: float, kind: np.dtype[Any], real: str) -> str:
    """Each finite end is rounded inward. A NaN passes."""
    for end, sign, inward in ((lo, "<", math.inf), (hi, ">", -math.inf)):
        if math.isfinite(end):
            stored = kind.type(end)
            stored = (
                np.nextafter(stored, kind.type(inward))
                if float(stored) != end and (float(stored) < end) == (inward > 0)
                else stored
            )
            limit = literal(stored, real)
            value = f"{value.split()[-1]} {sign} {limit} ? {limit} : {value}"
    return value


def source(table: Lookup, compiled: Compiled, name: str, real: str) -> str:
    network, kind, inner = table.network, table.network.dtype, table.knots[1:-1]
    knots = inner if len(inner) else np.array([np.finfo(kind).max], float)
    counts = np.unique(np.geomspace(1, _MOST_BUCKETS * len(knots), 24).astype(int)).tolist()
    scale, first, most = min(
        (_buckets(knots, n, kind) for n in counts), key=lambda b: b[2].bit_length()
    )
    steps = [1 << k for k in reversed(range(most.bit_length()))] if len(inner) else []
    columns = {"slopes": table.slopes.ravel(), "values": table.values.ravel()}
    # No x passes the padding, not even an infinite one.
    columns |= {"knots": np.append(inner, np.full(sum(steps), np.nan))} if steps else {}
    columns |= {"origins": table.origins} if table.origins.any() else {}
    tables = [
        array(real, f"{name}_{key}", (literal(v, real) for v in a)) for key, a in columns.items()
    ]
    index = f"uint{max(8, 1 << (len(table.knots).bit_length() - 1).bit_length())}_t"
    tables.append(array(index, f"{name}_buckets", map(str, np.minimum(first, len(inner)).tolist())))
    clamp = ""
    if network.clamp:
        (lo,), (hi,) = network.clamp.box
        clamp = f"\n    x = {_limited('x', lo, hi, kind, real)};"
    within = compiled.problem.accuracy.within or (-math.inf, math.inf)
    return _SOURCE.substitute(
        name=name,
        real=real,
        steps=len(steps),
        error=round_up(float(table.errors.max())),
        tables="\n".join(tables),
        clamp=clamp,
        lo=literal(knots[0], real),
        hi=literal(knots[-1], real),
        scale=literal(scale, real),
        search="".join(
            f"\n    k += {n} * (size_t)(x >= {name}_knots[k + {n - 1}]);" for n in steps
        ),
        outputs=network.outputs,
        offset=f"(x - {name}_origins[k])" if "origins" in columns else "x",
        result=_limited("v", *within, kind, real),
    )
