"""The table of complex targets: time, depth, proofs, and the analysis of activations."""

import re
from statistics import median

import netwright as nw
from benchmarks.measure import apart, compile_timed, row, table, timed, warm_up
from tests import oracle


def _compile(case):
    options = {"tol": float(case["tol"]), "max_width": int(case["max_width"])}
    domain = oracle.domain_of(case["domain"])
    seconds, proving, result = compile_timed(
        case["target"], domain, activation=case["activation"], **options
    )
    assert oracle.error(result, case["target"], domain, case["activation"]) <= options["tol"]
    return seconds, proving, result.method, result.network.depth, result.certificate


def _analyze(formula):
    return timed(nw.analyze, formula)[0]


def main():
    warm_up()
    table(
        "Complex targets",
        *["case", "route", "seconds", "of which proof", "MB", "depth", "prototype's"],
        *["certificate", "bound / measured"],
    )
    times, proofs, slack, depths = [], [], [], []
    for case in oracle.cases("complex"):
        (seconds, proving, method, depth, claim), memory = apart(_compile, case)
        before = re.search(r"depth (\d+)", case["prototype"])
        ratio = claim.bound / claim.measured
        cells = method, seconds, proving, round(memory), depth, before[1] if before else ""
        row(case["name"], *cells, claim.kind, ratio)
        times.append(seconds)
        proofs.append(proving / (seconds - proving))
        slack += [ratio] * (claim.kind == "proved")
        depths += [depth / int(before[1])] if before and int(before[1]) >= 200 else []
    analyses = [apart(_analyze, case["formula"])[0] for case in oracle.cases("activations")]

    from benchmarks import peers  # after the forks: PyTorch would count in their memory

    table("Summary", "figure", "value")
    row("median seconds", median(times))
    row("most seconds", max(times))
    row("proved at their own tolerance", f"{len(slack)} of {len(times)}")
    row("median bound / measured", median(slack))
    row("median proof / construction", median(proofs))
    row("depth / the prototype's, at worst", max(depths))
    row("median analysis, seconds", median(analyses))
    for name, target in (("bump", oracle.BUMP), ("Kerr", oracle.KERR)):
        seconds, error = timed(peers.train, target, {"z": "disc(1)"}, "cardioid", (32, 32), 20)
        row(f"error of {seconds:.0f} s of training on the {name} target", error)
    row("that training's time / our median", seconds / median(times))
