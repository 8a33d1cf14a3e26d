"""ReLU circuits: the AI Feynman formulas, and growth with a formula's size."""

from statistics import median

from benchmarks.measure import apart, compile_timed, data_folder, row, table, timed, warm_up
from tests import oracle


def _compile(formula, domain, tol):
    seconds, proving, result = compile_timed(formula, domain, tol=tol)
    if result:
        assert oracle.error(result, formula, domain, "relu", 1000) <= tol, formula
    return seconds, proving, result and (result.network.units, result.certificate)


def _growth():
    table("Growth with a formula of 8 variables", "terms", "seconds", "MB", "units", "certificate")
    for count in (3, 30, 300):
        terms = (f"sin(v{k % 8}*(v{(k + 3) % 8}+{k}/{count}))" for k in range(count))
        formula, domain = "+".join(terms), {f"v{k}": (0, 1) for k in range(8)}
        (seconds, _, (units, claim)), memory = apart(_compile, formula, domain, 1e-5 * count)
        row(count, seconds, round(memory), units, claim.kind)


def main():
    warm_up()
    _growth()
    if not (folder := data_folder()):
        return
    formulas, notes = list(oracle.feynman(folder / "FeynmanEquations.csv")), []
    table(
        "The Feynman formulas",
        *["relative tol", "compiled", "proved", "median seconds", "most seconds", "median units"],
        *["median bound / measured", "median proof / construction"],
    )
    medians = {}
    for tol in (1e-3, 1e-6, 1e-9):
        runs = {f[0]: apart(_compile, f[1], f[2], tol * f[3])[0] for f in formulas}
        built = [run[2] for run in runs.values() if run[2]]
        slack = [c.bound / c.measured for _, c in built if c.kind == "proved" and c.measured]
        times = [run[0] for run in runs.values()]
        medians[tol] = median(times)
        counts = len(built), sum(c.kind == "proved" for _, c in built)
        proofs = median(proving / (seconds - proving) for seconds, proving, _ in runs.values())
        sizes = round(median(units for units, _ in built))
        row(tol, *counts, medians[tol], max(times), sizes, median(slack), proofs)
        for name, (_, _, found) in runs.items():
            if not found or found[1].kind != "proved" or name in ("I.6.2", "I.9.18"):
                state = f"{found[0]} units, {found[1].kind}" if found else "not reached"
                notes.append(f"- {name} at {tol:g}: {state}")
    print("", *notes, sep="\n")

    from benchmarks import peers

    table("40 s of training", "formula", "seconds", "relative error", "seconds / our median")
    for name, formula, domain, size in (f for f in formulas if f[0] in ("I.6.2", "I.9.18")):
        seconds, error = timed(peers.train, formula, domain, "relu", (64, 64), 40)
        row(name, seconds, error / size, seconds / medians[1e-6])
