"""The `netwright` command. Each command imports what it needs, so that `--help` is quick."""

import gc
import os
import re
import signal
import sys
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Argument, Option

import netwright as nw
from netwright.cli import render
from netwright.errors import InputError, NetwrightError

app = typer.Typer(
    help="Compile a function into a neural network, with no training, and prove the error.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
# There are no short options, so that -cos(x) is a formula.
_FORMULAS = {"ignore_unknown_options": True}
_PICTURES = (".png", ".svg", ".pdf")

NetworkFile = Annotated[Path, Argument(help="A .npz or .onnx file.")]
Regions = Annotated[
    list[str] | None,
    Option(
        "--domain",
        help="NAME=REGION, once a variable: x=-1:1, z=disc(1), z=annulus(0.1,1), "
        "z=rectangle(-1-1j,1+1j).",
    ),
]
Tol = Annotated[float | None, Option(help="The largest absolute error allowed.")]
Units = Annotated[
    int | None, Option(help="The most units. With no --tol, the best network of that size.")
]
Function = Annotated[
    str | None, Option("--activation", help="A catalogue name, or a formula in z or x.")
]
Width = Annotated[str | None, Option(metavar="N|min", help="The most units in a layer.")]
Depth = Annotated[int | None, Option(help="The most layers; one hidden layer is 2.")]
Dtype = Annotated[str, Option(help="float64 or float32.")]
Seconds = Annotated[float | None, Option(help="Give up after this long.")]
Rtol = Annotated[float | None, Option(help="The error at x may be tol + rtol * |f(x)|.")]
Measure = Annotated[str, Option("--minimize", help="With no tolerance: absolute or relative.")]
Above = Annotated[str | None, Option("--side", help="above or below: never cross the target.")]
Within = Annotated[str | None, Option(metavar="LO:HI", help="The outputs' range; inf is allowed.")]
Through = Annotated[list[str] | None, Option(metavar="X=Y", help="A point to meet. Repeat it.")]
Shapes = Annotated[
    list[str] | None,
    Option("--shape", help="increasing, decreasing, convex or concave. Repeat it."),
]
Outside = Annotated[str | None, Option(help="clamp: move outside points into the domain.")]
Out = Annotated[Path | None, Option(help="Save the network: .npz, .onnx or .c.")]
Plot = Annotated[Path | None, Option(help="Save a picture: .png, .svg or .pdf.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def _domain(items: list[str] | None) -> dict[str, str]:
    pairs = [
        part.partition("=") for item in items or [] for part in item.split(";") if part.strip()
    ]
    regions = {name.strip(): region for name, _, region in pairs}
    if not pairs or not all(regions.values()) or len(regions) < len(pairs):
        raise InputError("Give --domain NAME=REGION once for each variable, as in --domain x=0:1.")
    return regions


def _formulas(items: list[str]) -> list[str]:
    for item in items:
        if re.match(r"--[A-Za-z][\w-]+($|=)", item):
            raise InputError(f"There is no option {item.partition('=')[0]}. See --help.")
    return [part for item in items for part in item.split(";")]


def _width(text: str | None) -> Any:
    return int(text) if text and text.isdecimal() else text


def _conditions(
    within: str | None,
    through: list[str] | None,
    shape: list[str] | None,
    outside: str | None,
    **others: Any,
) -> dict[str, Any]:
    pairs = [re.split("[=:]", part) for item in through or [] for part in item.split(",")]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError("Give each point as --through X=Y, as in --through 0=1.")
    shapes = [part.strip() for item in shape or [] for part in item.split(",")]
    return {
        "within": within,
        "through": dict(pairs) or None,
        "shape": shapes or None,
        "outside": outside,
    } | others


def _check_paths(
    out: Path | None, plot: Path | None, *sources: Path | None, suffixes: Any = None
) -> None:
    from netwright.interop.files import SAVED, destination

    for path, allowed in ((out, suffixes or SAVED), (plot, _PICTURES)):
        if path and destination(path, allowed).resolve() in [s.resolve() for s in sources if s]:
            raise InputError(
                f"{str(path)!r} is also an input, and would be lost: choose another name."
            )


def _draw(result: Any, path: Path | None) -> None:
    if path:
        from netwright.interop.files import replacing

        with replacing(path) as stream:
            nw.plot(result).savefig(stream, format=path.suffix[1:], dpi=120)


def _deliver(result: Any, out: Path | None, plot: Path | None, as_json: bool) -> None:
    if out:
        nw.save(result, out)
    _draw(result, plot)
    render.show(result, render.compiled_fields(result) | {"out": out and str(out)}, as_json)


@app.command("compile", context_settings=_FORMULAS)
def compile_formula(
    target: Annotated[list[str], Argument(help="A formula for each output.")],
    domain: Regions = None,
    tol: Tol = None,
    units: Units = None,
    rtol: Rtol = None,
    minimize: Measure = "absolute",
    side: Above = None,
    within: Within = None,
    through: Through = None,
    shape: Shapes = None,
    outside: Outside = None,
    activation: Function = None,
    max_width: Width = None,
    max_depth: Depth = None,
    max_weight: Annotated[float | None, Option(help="The largest weight or bias allowed.")] = None,
    weight_bits: Annotated[
        int | None,
        Option(help="Each layer's weights as integers of this many bits, times a power of two."),
    ] = None,
    dtype: Dtype = "float64",
    method: Annotated[
        str, Option(help="auto, refine, ridge, polynomial, circuit, piecewise or continuum.")
    ] = "auto",
    require_proof: Annotated[
        bool, Option(help="Fail if the error is only sampled, or accept that.")
    ] = True,
    seconds: Seconds = None,
    out: Out = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Build a network from a formula, and prove its error."""
    with render.showing_progress():
        _check_paths(out, plot)
        result = nw.compile(
            _formulas(target),
            _domain(domain),
            tol=tol,
            units=units,
            activation=activation,
            max_width=_width(max_width),
            max_depth=max_depth,
            max_weight=max_weight,
            weight_bits=weight_bits,
            dtype=dtype,
            method=cast(Any, method),
            require_proof=require_proof,
            **_conditions(within, through, shape, outside, rtol=rtol, minimize=minimize, side=side),
            seconds=seconds,
        )
    _deliver(result, out, plot, as_json)


@app.command()
def fit(
    samples: Annotated[Path, Argument(help="Delimited text or .npy: inputs, then the output.")],
    outputs: Annotated[
        Path | None, Argument(help="The outputs, if they have their own file.")
    ] = None,
    x: Annotated[
        list[str] | None,
        Option("--x", help="Input columns: names, positions from 1, or REAL:IMAG."),
    ] = None,
    y: Annotated[list[str] | None, Option("--y", help="Output columns, likewise.")] = None,
    tol: Tol = None,
    units: Units = None,
    taps: Annotated[int, Option(help="Use each input at this many times: now, and before.")] = 1,
    within: Within = None,
    through: Through = None,
    shape: Shapes = None,
    outside: Outside = None,
    activation: Function = None,
    max_width: Width = None,
    max_depth: Depth = None,
    dtype: Dtype = "float64",
    seconds: Seconds = None,
    out: Out = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Build a network from measurements."""
    from netwright.cli.data import read_samples

    with render.showing_progress():
        _check_paths(out, plot)
        result = nw.fit(
            *read_samples(samples, outputs, x or [], y or [], taps > 1),
            tol=tol,
            units=units,
            taps=taps,
            **_conditions(within, through, shape, outside),
            activation=activation,
            max_width=_width(max_width),
            max_depth=max_depth,
            dtype=dtype,
            seconds=seconds,
        )
    _deliver(result, out, plot, as_json)


@app.command(context_settings=_FORMULAS)
def analyze(
    activation: Annotated[str, Argument(help="A catalogue name, or a formula in z or x.")],
    inputs: Annotated[int, Option(help="The network's inputs, n.")] = 1,
    outputs: Annotated[int, Option(help="Its outputs, m.")] = 1,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Say whether an activation is universal, and at what width."""
    with render.showing_progress():
        _check_paths(None, plot)
        analysis = nw.analyze(activation, inputs, outputs)
    _draw(analysis, plot)
    render.show(analysis, render.analysis_fields(analysis), as_json)


@app.command(context_settings=_FORMULAS)
def verify(
    network: NetworkFile,
    formulas: Annotated[
        list[str] | None, Argument(help="The target, if the file has none.")
    ] = None,
    target: Annotated[list[str] | None, Option(help="The same, as an option.")] = None,
    domain: Regions = None,
    tol: Tol = None,
    rtol: Rtol = None,
    minimize: Measure = "absolute",
    side: Above = None,
    within: Within = None,
    through: Through = None,
    shape: Shapes = None,
    outside: Outside = None,
    seconds: Annotated[float, Option(help="Give up after this long.")] = 60,
    as_json: Json = False,
) -> None:
    """Prove a network's error again, from its weights."""
    from netwright.interop.files import read

    with render.showing_progress():
        texts = _formulas([*(formulas or []), *(target or [])]) or None
        certificate = nw.verify(
            read(network),
            texts,
            (domain and _domain(domain)) or None,
            tol=tol,
            seconds=seconds,
            **_conditions(within, through, shape, outside, rtol=rtol, minimize=minimize, side=side),
        )
    fields = {"certificate": render.certificate_fields(certificate)}
    render.show(f"The error is {certificate}", fields, as_json)


@app.command()
def narrow(
    network: NetworkFile,
    tol: Annotated[float, Option(help="The largest change allowed.")],
    domain: Regions = None,
    max_width: Width = None,
    dtype: Dtype = "float64",
    seconds: Seconds = None,
    out: Out = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Rebuild a wide network deep and narrow."""
    with render.showing_progress():
        _check_paths(out, plot, network)
        wide = nw.load(network)
        regions = (
            wide.problem.domain if isinstance(wide, nw.Compiled) and not domain else _domain(domain)
        )
        result = nw.narrow(
            wide, regions, tol=tol, max_width=_width(max_width), dtype=dtype, seconds=seconds
        )
    _deliver(result, out, plot, as_json)


@app.command()
def explain(
    network: NetworkFile,
    domain: Regions = None,
    bins: Annotated[int, Option(help="Cells for the curvature, in the JSON.")] = 20,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """List the knots and idle units of a ReLU network of one variable."""
    with render.showing_progress():
        _check_paths(None, plot)
        loaded = nw.load(network)
        own = isinstance(loaded, nw.Compiled) and not domain
        explanation = nw.explain(loaded, None if own else _domain(domain))
    _draw(explanation, plot)
    render.show(explanation, render.explanation_fields(explanation, bins), as_json)


@app.command()
def run(
    network: NetworkFile,
    points: Annotated[
        Path, Argument(help="Delimited text or .npy, with a column for each variable.")
    ],
    out: Annotated[Path | None, Option(help="Write the results to a .csv or .npy file.")] = None,
    as_json: Json = False,
) -> None:
    """Run a network on a file of points."""
    from netwright.cli import data

    with render.showing_progress():
        _check_paths(out, None, points, suffixes=(".csv", ".npy"))
        loaded = nw.load(network)
        values = loaded(data.read_points(points, loaded))
    if out:
        data.write_values(values, out)
        render.show(
            f"Wrote {len(values):,} rows.", {"points": len(values), "out": str(out)}, as_json
        )
    else:
        render.show("" if as_json else data.as_text(values), {"outputs": values}, as_json)


@app.command()
def export(
    network: NetworkFile,
    out: Annotated[Path, Argument(help="A .npz, .onnx or .c file.")],
    as_json: Json = False,
) -> None:
    """Convert a saved network to another format."""
    with render.showing_progress():
        _check_paths(out, None, network)
        nw.save(nw.load(network), out)
    render.show(f"Wrote {str(out)!r}.", {"out": str(out)}, as_json)


def invoke(arguments: list[str]) -> int:
    """Run one command, and return its exit code."""
    as_json = "--json" in arguments
    try:
        code = app(arguments or ["--help"], prog_name="netwright", standalone_mode=False)
    except NetwrightError as error:
        return render.failure(type(error).__name__, str(error), error.exit_code, as_json, error)
    except typer.TyperException as error:
        return render.failure("InputError", f"{error.format_message()} See --help.", 2, as_json)
    if code == 130:  # Typer's word for Ctrl-C
        return render.failure("Interrupted", "Interrupted.", 130, as_json)
    return int(code or 0)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads slow a short run
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # leave no partial file either
    gc.set_threshold(1_000_000)  # imports and tables make many objects, and few cycles
    code = invoke(sys.argv[1:])
    gc.freeze()  # nothing needs collecting at exit
    sys.exit(code)
