"""What engineers ask for: physical units, kinks and ratios, with any activation and limit."""

import csv
import itertools
import os
import re
from statistics import median

import numpy as np

import netwright as nw
from benchmarks.measure import PATIENCE, apart, data_folder, row, table, timed, warm_up
from tests import oracle

FIRST_SEED, SEEDS = int(os.environ.get("NETWRIGHT_SEED", 3000)), 100
RANGES = [
    (273, 373), (99e3, 103e3), (1e-9, 1e-6), (1e6, 1e9), (1.5e-6, 1.6e-6), (0, 1e4), (-50, 50),
    (0, 1), (0.1, 10), (1e-3, 2e-3), (-1, 1), (1, 5),
]  # fmt: skip
DISCS = {"disc(1)": 1, "disc(0.001)": 1e-3, "disc(300)": 300, "rectangle(-1-1j,2+1j)": 2.3}
# Of s, a variable over its largest value; and d, its distance from a set point over its range.
OF_REAL = [
    "{s}", "{d}", "{d}**2", "{s}**3", "exp(-3*abs({s}))", "tanh(4*{d})", "sin(6*{d})", "abs({d})",
    "max({d},0)", "min({s},0.7)", "1/(1+9*{d}**2)", "where({d}<0,{d}**2,{d})", "log(2+{s})",
    "sqrt(1+{s}**2)", "sqrt(abs({d}))",
]  # fmt: skip
OF_COMPLEX = ["{s}", "conj({s})", "{s}*abs({s})**2", "{s}/(1+abs({s})**2)", "exp({s})", "1/(2+{s})"]
JOINS = ["({}+{})", "({}-0.5*{})", "({}*{})", "({}/(1+abs({})))"]
REAL_JOINS = [*JOINS, "max({},{})", "min({},{})", "sqrt(({})**2+({})**2)"]
REAL = ["relu"] * 6 + ["leaky_relu", "tanh", "sigmoid", "softplus", "gelu", "silu", "elu", "sin"]
COMPLEX = ["modrelu"] * 3 + ["cardioid", "crelu", "split_tanh", "polar_tanh", "siglog", "kerr"]
COMPLEX += ["electro_optic", "split_sigmoid"]
# Limits, each with a tolerance over the target's size.
STRAINS = [
    ({"dtype": "float32"}, 1e-6), ({}, 1e-14),
    ({"max_depth": "2"}, 1e-7), ({"max_width": "2"}, 1e-5),
]  # fmt: skip


def _term(rng, name, is_complex):
    if is_complex:
        region = str(rng.choice(list(DISCS)))
        return rng.choice(OF_COMPLEX).format(s=f"({name}/{DISCS[region]})"), region
    lo, hi = RANGES[rng.integers(len(RANGES))]
    distance = f"(({name}-({rng.uniform(lo, hi):.4g}))/{hi - lo:.3g})"
    return rng.choice(OF_REAL).format(s=f"({name}/{hi:.3g})", d=distance), f"{lo}:{hi}"


def generated(seed):
    """A request, as a row of the table of requests."""
    rng = np.random.default_rng(seed)
    is_complex = rng.random() < 0.3
    names = "abcd"[: rng.integers(1, 3 if is_complex else 5)]
    terms, regions = zip(*(_term(rng, name, is_complex) for name in names), strict=True)
    target = f"({terms[0]})"
    for term in terms[1:]:
        target = rng.choice(JOINS if is_complex else REAL_JOINS).format(target, f"({term})")
    target = rng.choice(["", "", "250*", "1e-6*", "1e5*"]) + target
    domain, single = dict(zip(names, regions, strict=True)), rng.random() < 0.3
    size = np.abs(oracle.target_values(target, domain, oracle.draw(domain))).max() or 1.0
    return {
        "target": target,
        "domain": ";".join(f"{name}={region}" for name, region in domain.items()),
        "tol": f"{size * 10 ** -rng.uniform(2, 3.5 if single else 6):.1g}",
        "activation": str(rng.choice(COMPLEX if is_complex else REAL)),
        "dtype": "float32" if single else "float64",
        "max_width": str(rng.choice(["", "", "", "", "11", "32"])),
        "max_depth": "",
    }


def strained(seed):
    """The same request with a limit that few networks can meet."""
    case = generated(seed)
    domain = oracle.domain_of(case["domain"])
    size = np.abs(oracle.target_values(case["target"], domain, oracle.draw(domain))).max() or 1.0
    limit, relative = STRAINS[seed % len(STRAINS)]
    return case | {"dtype": "float64"} | limit | {"tol": f"{size * relative:.1g}"}


def attempt(case):
    """Seconds; and the units of a proved network, or the refusal. A traceback ends the run."""
    domain, options = oracle.domain_of(case["domain"]), {"tol": float(case["tol"])}
    for name in ("max_width", "max_depth"):
        if limit := case.get(name):
            options[name] = limit if limit == "min" else int(limit)

    def run():
        try:
            kinds = {"activation": case["activation"], "dtype": case.get("dtype", "float64")}
            return nw.compile(case["target"], domain, seconds=PATIENCE, **kinds, **options)
        except nw.NetwrightError as error:
            return str(error)

    seconds, result = timed(run)
    if isinstance(result, str):
        return seconds, result
    assert oracle.error(result, case["target"], domain, case["activation"], 1000) <= options["tol"]
    return seconds, result.network.units


def _summary(name, cases):
    """Prints one row. Returns each refused case, with its number and its message."""
    cases = list(cases)
    runs = [apart(attempt, case) for case in cases]
    proved = [seconds for (seconds, found), _ in runs if not isinstance(found, str)]
    refused = [(seconds, memory) for (seconds, found), memory in runs if isinstance(found, str)]
    refusals = map(median, zip(*refused, strict=True)) if refused else ["", ""]
    row(name, f"{len(proved)} of {len(runs)}", median(proved), max(proved), *refusals)
    return [(k, cases[k], run[0][1]) for k, run in enumerate(runs) if isinstance(run[0][1], str)]


def _advised(refusals):
    """The requests again, each with the tolerance that its refusal names."""
    for _, case, message in refusals:
        if advice := re.search(r"raise tol to ([0-9.e+-]*[0-9])", message):
            yield case | {"tol": advice[1]}


def fpbench(path):
    """With ReLU, at a millionth of each formula's size."""
    with path.open(newline="") as stream:
        for line in csv.DictReader(stream):
            target, domain = line["target"], oracle.domain_of(line["domain"])
            size = np.nanmax(np.abs(oracle.target_values(target, domain, oracle.draw(domain))))
            yield line | {"tol": 1e-6 * size, "activation": "relu"}


def main():
    warm_up()
    headings = "proved", "median seconds", "most seconds", "median refusal, seconds", "its MB"
    table("Engineering requests", "set", *headings)
    seeds = range(FIRST_SEED, FIRST_SEED + SEEDS)
    refusals = {"generated": _summary("generated", map(generated, seeds))}
    refusals["hard"] = _summary("hard", oracle.cases("requests"))
    if folder := data_folder():
        refusals["FPBench"] = _summary("FPBench", fpbench(folder / "fpbench.csv"))
    hopeless = _summary("strained", map(strained, seeds[: SEEDS // 2]))
    _summary("as advised", _advised(itertools.chain(hopeless, *refusals.values())))
    print()
    for name, found in refusals.items():
        for k, _, message in found:
            print(f"- {name}, row {k}: {re.split(r'[.] You can', message)[0]}")
