"""Hostile formulas and activations, against 50 digits at the places where their features are.

Each case hides a pole, a 0/0 point, a jump or a spike. A refusal is always sound. A proof is false
if the oracle finds a larger error.
"""

import collections
import os
import sys

import mpmath as mp
import numpy as np

import netwright as nw
from benchmarks.measure import row, table
from tests import oracle

CASES = int(os.environ.get("NETWRIGHT_CASES", 20_000))
SECONDS = 0.5  # for each case
# Of u, the distance from the feature; w, its width; and h, its height.
FEATURES = {
    "pole": [
        "{h}*{w}/{u}", "{h}*{w}*tan({u}+pi/2)", "{h}*{w}*log(abs({u}))", "{h}*{w}/sqrt(abs({u}))",
    ],
    "0/0": [
        "{h}*sin({u})/{u}", "{h}*(exp({u})-1)/{u}", "{h}*{u}*log(abs({u}))",
        "{h}*(1-cos({u}))/{u}**2",
        "{h}*{w}*sin({u}/{w})/{u}", "{h}*{u}/({u}+{w}*tanh({u}/{w}**2))", "{h}*{u}/sin({u}/3)",
    ],
    "jump": [
        "where({u}>0,{h},0)", "{h}*sign({u})", "{h}*arctan(1/{u})", "{h}*abs({u})/{u}",
        "where(abs({u})<{w},{h},0)", "{h}*(sign({u}+{w})-sign({u}-{w}))", "{h}*floor({u}/9)",
        "where({u}>0,{h},0)-where({u}>{w},{h},0)",
    ],
    "spike": [
        "{h}*exp(-({u}/{w})**2)", "{h}/(1+({u}/{w})**2)", "{h}*relu(1-abs({u})/{w})",
        "{h}*(tanh({u}/{w}+1)-tanh({u}/{w}-1))", "{h}*sqrt(abs({u}))", "{h}*exp(-abs({u})/{w})",
    ],
}  # fmt: skip
SMOOTH = ["sin({})", "tanh({})", "exp(-({})**2)", "1/(2+({})**2)", "arctan({})", "erf({})"]
ROUGH = ["abs({})", "relu({})", "sqrt(1.5+cos({}))", "softplus({})", "log(2+sin({}))", "({})**2"]
RAMPS = ["relu", "relu", "leaky_relu", "abs(x)", "where(x>0,2*x,-0.3*x)"]
BASES = ["tanh(x)", "sigmoid(x)", "softplus(x)", "sin(x)", "gelu(x)"]
PLANE = {"x": (-1.0, 1.0), "y": (0.5, 2.0)}
HOSTILE_ACTIVATIONS = 40  # each one compiles a kernel


def _background(rng, leaves, depth=2):
    if not depth:
        return f"({rng.uniform(0.5, 2):.2f}*{rng.choice(leaves)})"
    inner = _background(rng, leaves, depth - 1)
    if rng.random() < 0.35:
        return f"({inner}{rng.choice(['+', '-', '*'])}{_background(rng, leaves, depth - 1)})"
    return f"({rng.choice(SMOOTH + ROUGH).format(inner)})"


def _feature(rng, variable, least=-5):
    """Its kind, its text, and points at every distance from it."""
    kind, place = rng.choice(list(FEATURES)), round(rng.uniform(-0.9, 0.9), rng.integers(0, 7))
    width, height = 10.0 ** -rng.integers(2, 14), 10.0 ** rng.integers(least, 1)
    text = rng.choice(FEATURES[kind]).format(
        u=f"({variable}-({place:.6f}))", w=f"{width:.0e}", h=f"{height:.0e}"
    )
    steps = np.append(width * np.array([0, 0.5, 0.999, 1.001, 2]), [3e-16, 1e-15, 1e-9, 1e-3])
    return str(kind), text, place + np.append(steps, -steps[1:])


def _scale(rng):
    return 10.0 ** rng.integers(-200, 101) if rng.random() < 0.4 else 1.0


def _one_variable(rng):
    (kind, feature, near), scale = _feature(rng, "x"), _scale(rng)
    target = f"{scale:.0e}*({_background(rng, ['x'])}+{feature})"
    options = {"tol": scale * 10.0 ** -rng.uniform(1, 4), "activation": str(rng.choice(RAMPS))}
    return kind, target, {"x": (-1.0, 1.0)}, options, near[:, None]


def _two_variables(rng):
    (kind, feature, near), scale = _feature(rng, "x"), _scale(rng)
    target = f"{scale:.0e}*({_background(rng, ['x', 'y', 'x*y'], 1)}+y*({feature}))"
    options = {"tol": scale * 10.0 ** -rng.uniform(2, 5), "activation": "relu", "method": "circuit"}
    points = np.column_stack([near, np.full(len(near), 2.0)])
    return kind, target, PLANE, options, points


def _conic(rng):
    """A quotient near its pole, or a length near 0, of a value that has the feature."""
    (kind, feature, near), scale = _feature(rng, "x"), _scale(rng)
    value = f"({_background(rng, ['x'], 1)}+{feature})"
    shape = rng.choice(["sqrt({0}**2+(y-1)**2)", "{0}/(y-0.499)", "y/(0.001+abs({0})+y-0.5)"])
    options = {"tol": scale * 10.0 ** -rng.uniform(1, 5), "activation": "relu", "method": "circuit"}
    points = np.array([(x, y) for x in near for y in (0.5, 1.0)])
    return kind, f"{scale:.0e}*{shape.format(value)}", PLANE, options, points


def _complex(rng):
    kind, feature, near = _feature(rng, "re(z)")
    options = {"tol": 10.0 ** -rng.uniform(2, 4), "method": "circuit"}
    options["activation"] = str(rng.choice(["modrelu", "cardioid", "split_tanh"]))
    return kind, f"z*conj(z)+{feature}", {"z": "disc(1)"}, options, near[:, None] + 0j


def _hostile_activation(rng):
    """A small network, and the claim that it is the one with the clean activation."""
    own = np.random.default_rng([0, rng.integers(HOSTILE_ACTIVATIONS)])
    base, (kind, feature, near) = own.choice(BASES), _feature(own, "x", -3)
    inner, outer = rng.choice([0.5, 1.0, 2.0, -4.0], 2), rng.choice([-1.0, 0.25, 3.0], 2)
    scale = float(f"{_scale(rng):.0e}")
    layers = [(inner[:, None], np.zeros(2)), (scale * outer[None], np.zeros(1))]
    units = (
        f"({c})*{base.replace('(x)', f'(({w})*x)')}" for w, c in zip(inner, outer, strict=True)
    )
    options = {"tol": scale * 10.0 ** -rng.uniform(0, 4), "activation": f"{base}+{feature}"}
    points = np.concatenate([near / w for w in inner])[:, None]
    target = f"{scale:.0e}*({'+'.join(units)})"
    return kind, target, {"x": (-1.0, 1.0)}, options | {"layers": layers}, points


FAMILIES = {
    _one_variable: 0.62,
    _hostile_activation: 0.22,
    _two_variables: 0.08,
    _conic: 0.06,
    _complex: 0.02,
}


def _claim(target, domain, options):
    if "layers" not in options:
        result = nw.compile(target, domain, seconds=SECONDS, **options)
        return result.network.layers, result.certificate
    network = nw.Network(options["layers"], options["activation"])
    return network.layers, nw.verify(
        network, target, domain, tol=options["tol"], seconds=SECONDS / 4
    )


def _error_at(layers, activation, target, domain, point):
    """Where the target is undefined, a proof claims nothing."""
    try:
        error = oracle.exact_error(layers, activation, target, domain, point)
    except ZeroDivisionError:
        return 0.0
    return error if mp.isfinite(error) else 0.0


def outcome(seed):
    """The family, the feature, and "proved", "refused" or "FALSE"."""
    rng = np.random.default_rng([1, seed])
    family = rng.choice(list(FAMILIES), p=list(FAMILIES.values()))
    kind, target, domain, options, near = family(rng)
    try:
        layers, claim = _claim(target, domain, options)
    except nw.NetwrightError:
        return family.__name__, kind, "refused"
    points = np.concatenate([near[np.abs(near[:, 0]) <= 1], [claim.worst_point]])
    errors = [_error_at(layers, options["activation"], target, domain, p) for p in points]
    sound = claim.kind == "proved" and max(errors) <= claim.bound <= options["tol"]
    if not sound:
        print(f"FALSE: seed {seed}, {target}, {options}: {max(errors)} > {claim.bound}")
    return family.__name__, kind, "proved" if sound else "FALSE"


def main():
    counts = collections.Counter(map(outcome, range(CASES)))
    table(f"{CASES:,} hostile cases", "family", "feature", "proved", "refused", "false")
    for family, kind in sorted({key[:2] for key in counts}):
        found = (counts[family, kind, what] for what in ("proved", "refused", "FALSE"))
        row(family.strip("_").replace("_", " "), kind, *found)
    if any(key[2] == "FALSE" for key in counts):
        sys.exit(1)
