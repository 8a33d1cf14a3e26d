"""The table of complex targets, at the narrow paper's widths."""

from statistics import median

from benchmarks.measure import compile_timed, row, table, warm_up
from tests import oracle


def main():
    warm_up()
    table("Complex targets", "case", "route", "seconds", "depth", "sturdy", "rounding")
    times, results, cases = [], [], oracle.cases("complex")
    for case in cases:
        options = {"tol": float(case["tol"]), "max_width": int(case["max_width"])}
        target, domain, activation = (
            case["target"],
            oracle.domain_of(case["domain"]),
            case["activation"],
        )
        seconds, result = compile_timed(target, domain, activation=activation, **options)
        times.append(seconds)
        if not result:
            row(case["name"], "refused", seconds, "", "", "")
            continue
        assert oracle.error(result, target, domain, activation) <= options["tol"]
        results.append(result)
        kind = result.certificate.rounding_kind
        row(case["name"], result.method, seconds, result.network.depth, result.sturdy, kind)
    rounding = sum(result.certificate.rounding_kind == "proved" for result in results)
    print(
        f"\n{len(results)} of {len(cases)} proved, {rounding} with their rounding, "
        f"{sum(result.sturdy for result in results)} sturdy; "
        f"median {median(times):.2g} s, most {max(times):.2g} s"
    )
