"""Small, sturdy networks: the refine route, few bits, small ReLU networks and CReLU."""

from statistics import geometric_mean, median

import netwright as nw
from benchmarks.measure import compile_timed, data_folder, row, table, warm_up
from tests import oracle

DISC = {"z": "disc(1)"}
SALEH = "2.1587*z/(1+1.1517*abs(z)**2)*exp(4.0033*I*abs(z)**2/(1+9.104*abs(z)**2))"
RAPP = "z/(1+abs(z)**4)**0.25"
EIGHT_BITS = {"split_tanh": 1e-3, "electro_optic": 1e-3, "cardioid": 5e-3, "tanh": 5e-3}


def _compile(target, domain, activation, tol, **options):
    """Seconds and the result or None, once an independent loop has confirmed its error."""
    seconds, result = compile_timed(target, domain, tol=tol, activation=activation, **options)
    assert not result or oracle.error(result, target, domain, activation) <= tol
    return seconds, result


def _size(target, domain):
    return float(abs(oracle.target_values(target, domain, oracle.draw(domain))).max())


def rows():
    table("Sturdy networks", "case", "seconds", "units", "allowed", "sturdy", "largest weight")
    times, met = [], 0
    for case in oracle.cases("sturdy"):
        arguments = case["target"], oracle.domain_of(case["domain"]), case["activation"]
        width = int(case["max_width"]) if case["max_width"] else None
        seconds, result = _compile(*arguments, float(case["tol"]), max_width=width)
        times.append(seconds)
        if not result:
            row(case["name"], seconds, "missed", case["most_units"], "", "")
            continue
        network = result.network
        row(
            case["name"],
            seconds,
            network.units,
            case["most_units"],
            result.sturdy,
            network.largest_weight,
        )
        met += result.sturdy and network.units <= int(case["most_units"])
    print(f"\n{met} of {len(times)} met; median {median(times):.2g} s, most {max(times):.2g} s")


def bits():
    table("8-bit weights", "target", "activation", "relative tol", "seconds", "units")
    cases = {(c["target"], c["domain"], c["activation"]) for c in oracle.cases("sturdy")}
    for target, text, activation in sorted(c for c in cases if c[2] in EIGHT_BITS):
        domain, relative = oracle.domain_of(text), EIGHT_BITS[activation]
        seconds, result = _compile(
            target, domain, activation, relative * _size(target, domain), weight_bits=8
        )
        row(
            f"`{target}`",
            activation,
            relative,
            seconds,
            result.network.units if result else "missed",
        )


def small_relu():
    ratios, times = [], []
    for case in oracle.cases("small_relu"):
        seconds, result = _compile(
            case["target"], oracle.domain_of(case["domain"]), "relu", float(case["tol"])
        )
        ratios.append(result.network.units / int(case["released_units"]))
        times.append(seconds)
    table(
        "Small ReLU networks, against the folds alone",
        "units, geometric mean",
        "at worst",
        "median seconds",
    )
    row(geometric_mean(ratios), max(ratios), median(times))


def crelu():
    table("CReLU", "target", "dtype", "tol", "seconds", "width", "units", "sturdy")
    for target, domain, dtype, tol in (
        ("z**2", DISC, "float64", 1e-6),
        ("z*w", DISC | {"w": "disc(1)"}, "float64", 1e-6),
        (SALEH, DISC, "float32", 1e-4),
        (RAPP, DISC, "float32", 1e-4),
    ):
        seconds, result = _compile(target, domain, "crelu", tol, dtype=dtype)
        sizes = (
            (result.network.width, result.network.units, result.sturdy)
            if result
            else ["missed"] * 3
        )
        row(f"`{target}`", dtype, tol, seconds, *sizes)


def feynman():
    if not (folder := data_folder()):
        return
    formulas = oracle.feynman(folder / "FeynmanEquations.csv")
    runs = {
        name: _compile(formula, domain, "tanh", 1e-3 * size)
        for name, formula, domain, size in formulas
    }
    sturdy = [result for _, result in runs.values() if result and result.sturdy]
    times = [seconds for seconds, _ in runs.values()]
    table(
        "The Feynman formulas with tanh at 1e-3",
        "proved",
        "sturdy",
        "by refining",
        "median units",
        "median seconds",
        "most seconds",
    )
    refined = sum(result.method == "refine" for result in sturdy)
    units = median(result.network.units for result in sturdy)
    row(
        sum(bool(result) for _, result in runs.values()),
        len(sturdy),
        refined,
        units,
        median(times),
        max(times),
    )
    print(
        "\nNot sturdy:",
        *(name for name, (_, result) in runs.items() if not (result and result.sturdy)),
    )


def trained():
    """A network from elsewhere, proved as a whole."""
    from benchmarks import peers
    from benchmarks.measure import timed

    target, domain = "sin(a*b)+c*exp(-d)", dict.fromkeys("abcd", "0:2")
    network = peers.trained_network(target, domain, (64, 64, 64), steps=6000)
    error = nw.verify(network, target, domain, seconds=2).measured
    table("A trained ReLU network: 4 inputs, 3 layers of 64", "bound / measured", "seconds")
    for factor in (2, 1.1):
        row(factor, timed(nw.verify, network, target, domain, tol=factor * error, seconds=120)[0])


def main():
    warm_up()
    for part in (rows, bits, small_relu, crelu, trained, feynman):
        part()
