"""The `netwright` command. Each command imports what it needs, so that `--help` is quick."""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Argument, Option

import netwright as nw
from netwright.cli import options, render
from netwright.errors import InputError, NetwrightError

app = typer.Typer(
    help="Compile a function into a neural network, with no data set, and prove the error.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
# There are no short options, so that -cos(x) is a formula.
_FORMULAS = {"ignore_unknown_options": True}
_PICTURES = (".png", ".svg", ".pdf")


def _check_paths(
    out: Path | None, plot: Path | None, *sources: Path | None, suffixes: Any = None
) -> None:
    from netwright.interop.files import SAVED, destination

    for path, allowed in ((out, suffixes or SAVED), (plot, _PICTURES)):
        if path and os.path.realpath(destination(path, allowed)) in [
            os.path.realpath(s) for s in sources if s
        ]:
            raise InputError(
                f"{str(path)!r} is also an input, and would be lost: choose another name."
            )


def _draw(result: Any, path: Path | None) -> None:
    if path:
        from netwright.interop.files import replacing

        with replacing(path) as stream:
            nw.plot(result).savefig(stream, format=path.suffix[1:], dpi=120)


def _skipped(count: int, asked: bool, as_json: bool) -> dict[str, int]:
    if asked and not as_json:
        print(f"Rows left out for a missing reading: {count:,}", file=sys.stderr)
    return {"skipped": count} if asked else {}


def _deliver(
    result: Any,
    out: Path | None,
    plot: Path | None,
    as_json: bool,
    more: dict[str, int] | None = None,
) -> None:
    if out:
        nw.save(result, out)
    _draw(result, plot)
    render.show(
        result, render.compiled_fields(result) | {"out": out and str(out)} | (more or {}), as_json
    )


@app.command("compile", context_settings=_FORMULAS)
def compile_formula(
    target: Annotated[list[str], Argument(help="A formula for each output.")],
    domain: options.Regions = None,
    tol: options.Tol = None,
    units: options.Units = None,
    rtol: options.Rtol = None,
    minimize: options.Measure = "absolute",
    side: options.Above = None,
    within: options.Within = None,
    through: options.Through = None,
    shape: options.Shapes = None,
    outside: options.Outside = None,
    activation: options.Function = None,
    max_width: options.Width = None,
    max_depth: options.Depth = None,
    max_weight: Annotated[float | None, Option(help="The largest weight or bias allowed.")] = None,
    weight_bits: Annotated[
        int | None,
        Option(help="Each layer's weights as integers of this many bits, times a power of two."),
    ] = None,
    dtype: options.Dtype = "float64",
    method: Annotated[
        str, Option(help="auto, refine, ridge, polynomial, circuit, piecewise or continuum.")
    ] = "auto",
    require_proof: Annotated[
        bool, Option(help="Fail if the error is only sampled, or accept that.")
    ] = True,
    seconds: options.Seconds = None,
    out: options.Out = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
) -> None:
    """Build a network from a formula, and prove its error."""
    with render.showing_progress():
        _check_paths(out, plot)
        result = nw.compile(
            options.read_formulas(target),
            options.read_domain(domain),
            tol=tol,
            units=units,
            activation=activation,
            max_width=options.read_width(max_width),
            max_depth=max_depth,
            max_weight=max_weight,
            weight_bits=weight_bits,
            dtype=dtype,
            method=cast(Any, method),
            require_proof=require_proof,
            **options.read_conditions(
                within, through, shape, outside, rtol=rtol, minimize=minimize, side=side
            ),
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
    tol: options.Tol = None,
    units: options.Units = None,
    taps: Annotated[int, Option(help="Use each input at this many times: now, and before.")] = 1,
    lookahead: Annotated[int, Option(help="This many of the taps lie in the future.")] = 0,
    domain: options.Regions = None,
    skip_missing: options.SkipMissing = False,
    within: options.Within = None,
    through: options.Through = None,
    shape: options.Shapes = None,
    outside: options.Outside = None,
    activation: options.Function = None,
    max_width: options.Width = None,
    max_depth: options.Depth = None,
    dtype: options.Dtype = "float64",
    seconds: options.Seconds = None,
    out: options.Out = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
) -> None:
    """Build a network from measurements."""
    from netwright.cli.data import read_samples

    with render.showing_progress():
        _check_paths(out, plot)
        inputs, values, skipped = read_samples(
            samples, outputs, x or [], y or [], taps > 1, skip_missing
        )
        result = nw.fit(
            inputs,
            values,
            tol=tol,
            units=units,
            taps=taps,
            lookahead=lookahead,
            domain=options.read_domain(domain) if domain else None,
            **options.read_conditions(within, through, shape, outside),
            activation=activation,
            max_width=options.read_width(max_width),
            max_depth=max_depth,
            dtype=dtype,
            seconds=seconds,
        )
    _deliver(result, out, plot, as_json, _skipped(skipped, skip_missing, as_json))


@app.command(context_settings=_FORMULAS)
def analyze(
    activation: Annotated[str, Argument(help="A catalogue name, or a formula in z or x.")],
    inputs: Annotated[int, Option(help="The network's inputs, n.")] = 1,
    outputs: Annotated[int, Option(help="Its outputs, m.")] = 1,
    plot: options.Plot = None,
    as_json: options.Json = False,
) -> None:
    """Say whether an activation is universal, and at what width."""
    with render.showing_progress():
        _check_paths(None, plot)
        analysis = nw.analyze(activation, inputs, outputs)
    _draw(analysis, plot)
    render.show(analysis, render.analysis_fields(analysis), as_json)


@app.command(context_settings=_FORMULAS)
def verify(
    network: options.NetworkFile,
    formulas: Annotated[
        list[str] | None, Argument(help="The target, if the file has none.")
    ] = None,
    target: Annotated[list[str] | None, Option(help="The same, as an option.")] = None,
    domain: options.Regions = None,
    tol: options.Tol = None,
    rtol: options.Rtol = None,
    minimize: options.Measure = "absolute",
    side: options.Above = None,
    within: options.Within = None,
    through: options.Through = None,
    shape: options.Shapes = None,
    outside: options.Outside = None,
    seconds: Annotated[float, Option(help="Give up after this long.")] = 60,
    as_json: options.Json = False,
) -> None:
    """Prove a network's error again, from its weights."""
    from netwright.interop.files import read

    with render.showing_progress():
        texts = options.read_formulas([*(formulas or []), *(target or [])]) or None
        certificate = nw.verify(
            read(network),
            texts,
            (domain and options.read_domain(domain)) or None,
            tol=tol,
            seconds=seconds,
            **options.read_conditions(
                within, through, shape, outside, rtol=rtol, minimize=minimize, side=side
            ),
        )
    fields = {"certificate": render.certificate_fields(certificate)}
    render.show(f"The error is {certificate}", fields, as_json)


@app.command()
def narrow(
    network: options.NetworkFile,
    tol: Annotated[float, Option(help="The largest change allowed.")],
    domain: options.Regions = None,
    max_width: options.Width = None,
    dtype: options.Dtype = "float64",
    seconds: options.Seconds = None,
    out: options.Out = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
) -> None:
    """Rebuild a wide network deep and narrow."""
    with render.showing_progress():
        _check_paths(out, plot, network)
        wide: Any = nw.load(network)
        regions = (
            wide.problem.domain
            if isinstance(wide, nw.Compiled) and not domain
            else options.read_domain(domain)
        )
        result = nw.narrow(
            wide,
            regions,
            tol=tol,
            max_width=options.read_width(max_width),
            dtype=dtype,
            seconds=seconds,
        )
    _deliver(result, out, plot, as_json)


@app.command()
def explain(
    network: options.NetworkFile,
    domain: options.Regions = None,
    bins: Annotated[int, Option(help="Cells for the curvature, in the JSON.")] = 20,
    plot: options.Plot = None,
    as_json: options.Json = False,
) -> None:
    """List the knots and idle units of a ReLU network of one variable."""
    with render.showing_progress():
        _check_paths(None, plot)
        loaded: Any = nw.load(network)
        own = isinstance(loaded, nw.Compiled) and not domain
        explanation = nw.explain(loaded, None if own else options.read_domain(domain))
    _draw(explanation, plot)
    render.show(explanation, render.explanation_fields(explanation, bins), as_json)


@app.command()
def run(
    network: options.NetworkFile,
    points: Annotated[
        Path, Argument(help="Delimited text or .npy, with a column for each variable.")
    ],
    out: Annotated[Path | None, Option(help="Write the results to a .csv or .npy file.")] = None,
    skip_missing: options.SkipMissing = False,
    as_json: options.Json = False,
) -> None:
    """Run a network on a file of points."""
    from netwright.cli import data

    with render.showing_progress():
        _check_paths(out, None, points, suffixes=(".csv", ".npy"))
        loaded = nw.load(network)
        rows, skipped = data.read_points(points, loaded, skip_missing)
        values = loaded(rows)
    more = _skipped(skipped, skip_missing, as_json)
    if out:
        data.write_values(values, out)
        render.show(
            f"Wrote {len(values):,} rows.", {"points": len(values), "out": str(out)} | more, as_json
        )
    else:
        render.show("" if as_json else data.as_text(values), {"outputs": values} | more, as_json)


@app.command(context_settings=_FORMULAS)
def tabulate(
    target: Annotated[str, Argument(help="A formula of one variable, or a .npz or .onnx file.")],
    source: Annotated[str, Option("--input", help="A format, such as s3.12 or u12.0.")],
    output: Annotated[str, Option(help="A format, such as s0.15.")],
    domain: options.Regions = None,
    lsb: Annotated[float, Option(help="The error stays under this many output steps.")] = 1.0,
    out: Annotated[list[Path] | None, Option(help="Save it: .npz, .c or .v. Repeat it.")] = None,
    as_json: options.Json = False,
) -> None:
    """Build a function in integer arithmetic, and prove its error at every input code."""
    from netwright.interop.files import TABLES

    saved = Path(target) if target.lower().endswith((".npz", ".onnx")) else None
    with render.showing_progress():
        for path in out or []:
            _check_paths(path, None, saved, suffixes=TABLES)
        goal: Any = nw.load(saved) if saved else target
        regions = options.read_domain(domain) if domain else None
        table = nw.tabulate(goal, regions, input=source, output=output, lsb=lsb)
        for path in out or []:
            nw.save(table, path)
    fields = {"bytes": table.bytes, "certificate": render.certificate_fields(table.certificate)}
    render.show(table, table.summary() | fields, as_json)


@app.command()
def export(
    network: options.NetworkFile,
    out: Annotated[Path, Argument(help="A .npz, .onnx or .c file, or .v for a table.")],
    as_json: options.Json = False,
) -> None:
    """Convert a saved network to another format."""
    with render.showing_progress():
        _check_paths(out, None, network, suffixes=(".npz", ".onnx", ".c", ".v"))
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
