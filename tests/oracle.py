"""Reference evaluation that shares no code with netwright.

Formulas here are the tests' own text, so Python may evaluate them.
"""

import csv
import functools
import os
import re
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
from scipy import special

MODRELU = "where(abs(z)>1,(abs(z)-1)*z/abs(z),0)"
CATALOGUE = {
    "modrelu": MODRELU,
    "cardioid": "0.5*(1+cos(arg(z)))*z",
    "crelu": "relu(re(z))+I*relu(im(z))",
    "zrelu": "where(min(re(z),im(z))>0,z,0)",
    "split_tanh": "tanh(re(z))+I*tanh(im(z))",
    "split_sigmoid": "sigmoid(re(z))+I*sigmoid(im(z))",
    "polar_tanh": "tanh(abs(z))*exp(I*arg(z))",
    "siglog": "z/(1+abs(z))",
    "kerr": "z*exp(-I*abs(z)**2)",
    "electro_optic": "I*sqrt(0.9)*exp(-I*(0.05*pi*abs(z)**2+pi)/2)*cos((0.05*pi*abs(z)**2+pi)/2)*z",
    "abs": "abs(z)",
    "abs_squared": "z*conj(z)",
    "relu": "relu(x)",
    "leaky_relu": "where(x>0,x,0.01*x)",
    "tanh": "tanh(x)",
    "sigmoid": "sigmoid(x)",
    "softplus": "softplus(x)",
    "gelu": "gelu(x)",
    "silu": "silu(x)",
    "elu": "where(x>0,x,exp(x)-1)",
    "sin": "sin(x)",
}
BUMP, KERR = "z*exp(-abs(z)**2)", "z*exp(2*I*abs(z)**2)"
# 16-bit tables: the formula, its two formats, and the truth.
TABLES = [
    ("sigmoid(x)", "s3.12", "u0.16", special.expit),
    ("tanh(x)", "s3.12", "s0.15", np.tanh),
    ("gelu(x)", "s3.12", "s3.12", lambda x: x * special.ndtr(x)),
    ("silu(x)", "s3.12", "s3.12", lambda x: x * special.expit(x)),
    ("exp(x)", "s3.12", "s0.15", np.exp),
    ("sin(pi*x)", "s0.15", "s0.15", lambda x: np.sin(np.pi * x)),
]

_SHARED = "exp log sqrt sin cos tan sinh cosh tanh log1p conj floor sign pi e"
NUMPY = {name: getattr(np, name) for name in f"{_SHARED} abs where arcsin arccos arctan".split()}
NUMPY |= {
    "re": np.real,
    "im": np.imag,
    "arg": np.angle,
    "ln": np.log,
    "atan": np.arctan,
    "erf": special.erf,
    "sigmoid": special.expit,
    "softplus": lambda x: np.logaddexp(x, 0),
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * special.ndtr(x),
    "silu": lambda x: x * special.expit(x),
    "min": lambda *args: functools.reduce(np.minimum, args),
    "max": lambda *args: functools.reduce(np.maximum, args),
    "I": 1j,
}
MPMATH = {name: getattr(mp, name) for name in f"{_SHARED} re im arg erf ln sigmoid".split()}
MPMATH |= {
    "arcsin": mp.asin,
    "arccos": mp.acos,
    "arctan": mp.atan,
    "softplus": lambda x: mp.log(1 + mp.exp(x)),
    "relu": lambda x: max(x, 0),
    "gelu": lambda x: x * mp.ncdf(x),
    "silu": lambda x: x * mp.sigmoid(x),
    "I": mp.j,
    "mpf": mp.mpf,
    "where": lambda condition, a, b: a if condition else b,
}


def value(formula, **variables):
    with np.errstate(all="ignore"):
        return eval(formula.replace("^", "**"), NUMPY | variables)


def target_values(target, domain, points):
    columns = {
        name: column if _is_complex(region) else column.real
        for (name, region), column in zip(domain.items(), points.T, strict=True)
    }
    formulas = target.split(";") if isinstance(target, str) else target
    return np.stack([value(f.strip(), **columns) + 0 * points[:, 0] for f in formulas], axis=1)


def run(layers, activation, points):
    """The layers, by a plain loop in their own precision."""
    formula, values = CATALOGUE.get(activation, activation), points.astype(layers[0][0].dtype)
    for weight, bias in layers[:-1]:
        values = values @ weight.T + bias
        values = value(formula, z=values, x=values).astype(weight.dtype)
    return values @ layers[-1][0].T + layers[-1][1]


def _is_complex(region):
    return isinstance(region, str) and ":" not in region


def _draw(region, u):
    if not _is_complex(region):
        lo, hi = map(value, region.split(":")) if isinstance(region, str) else region
        return np.clip(lo + (hi - lo) * u[0], lo, hi)
    kind, numbers = region.partition("(")[0], value(f"[{region.partition('(')[2][:-1]}]")
    if kind == "rectangle":
        corner, diagonal = numbers[0], numbers[1] - numbers[0]
        return corner + diagonal.real * u[0] + 1j * diagonal.imag * u[1]
    inner, outer, centre = ([0] * (kind == "disc") + numbers + [0])[:3]
    return centre + (inner + (outer - inner) * u[0] ** 0.7) * np.exp(2j * np.pi * u[1])


def draw(domain, count=4000, seed=1):
    """Random points, with some on the boundary."""
    u = np.clip(np.random.default_rng(seed).uniform(-0.03, 1.03, (len(domain), 2, count)), 0, 1)
    return np.stack(list(map(_draw, domain.values(), u)), axis=1)


def error(result, target, domain, activation, count=4000):
    points = draw(domain, count)
    misses = run(result.network.layers, activation, points) - target_values(target, domain, points)
    misses = np.linalg.norm(misses, axis=1)
    assert np.isfinite(misses).mean() > 0.9
    return np.nanmax(misses)


def exact_formula(formula):
    return compile(
        re.sub(r"(?<![\w.])(\d+\.\d*(e-?\d+)?|\d+e-?\d+)(?![\dj])", r"mpf('\1')", formula),
        "",
        "eval",
    )


def exact_error(layers, activation, target, names, point):
    """The stored weights against the target at one point, to 50 digits."""
    formula = exact_formula(CATALOGUE.get(activation, activation))
    with mp.workdps(50):
        values = [mp.mpmathify(v if v.imag else v.real) for v in point.tolist()]
        variables = MPMATH | dict(zip(names, values, strict=True))
        wanted = [eval(exact_formula(f.strip()), variables) for f in target.split(";")]
        for k, (weight, bias) in enumerate(layers):
            if k:
                values = [v and eval(formula, MPMATH | {"z": v, "x": v}) for v in _nonzero(values)]
            values = [
                mp.fdot(row, values) + b
                for row, b in zip(weight.tolist(), bias.tolist(), strict=True)
            ]
        return float(mp.norm([a - b for a, b in zip(values, wanted, strict=True)]))


def _nonzero(values):
    """Textbook formulas divide by |z|, and are continuous at 0."""
    return [v or mp.mpf("1e-80") for v in values]


def cases(name):
    with (Path(__file__).parent / "cases" / f"{name}.csv").open(newline="") as stream:
        return list(csv.DictReader(stream))


def domain_of(text):
    return dict(part.strip().split("=") for part in text.split(";"))


def data_file(name):
    """Public data stays out of the project: NETWRIGHT_DATA names its folder."""
    if not os.environ.get("NETWRIGHT_DATA"):
        pytest.skip("NETWRIGHT_DATA is not set")
    return Path(os.environ["NETWRIGHT_DATA"]) / name


def feynman(path):
    """Each formula's name, text, domain and largest value."""
    with path.open(encoding="utf-8-sig", newline="") as stream:
        rows = [row for row in csv.DictReader(stream) if row["Formula"]]
    for row in rows:
        columns = [k for k in range(1, 11) if row[f"v{k}_name"]]
        domain = {
            row[f"v{k}_name"]: (float(row[f"v{k}_low"]), float(row[f"v{k}_high"])) for k in columns
        }
        values = target_values(row["Formula"], domain, draw(domain, 50_000))
        yield row["Filename"], row["Formula"], domain, float(np.nanmax(np.abs(values)))
