"""The options that several commands share, and how their text is read."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from netwright.errors import InputError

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
SkipMissing = Annotated[
    bool, Option("--skip-missing", help="Leave out rows with a missing reading.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def read_domain(items: list[str] | None) -> dict[str, str]:
    pairs = [
        part.partition("=") for item in items or [] for part in item.split(";") if part.strip()
    ]
    regions = {name.strip(): region for name, _, region in pairs}
    if not pairs or not all(regions.values()) or len(regions) < len(pairs):
        raise InputError("Give --domain NAME=REGION once for each variable, as in --domain x=0:1.")
    return regions


def read_formulas(items: list[str]) -> list[str]:
    for item in items:
        if re.match(r"--[A-Za-z][\w-]+($|=)", item):
            raise InputError(f"There is no option {item.partition('=')[0]}. See --help.")
    return [part for item in items for part in item.split(";")]


def read_width(text: str | None) -> Any:
    return int(text) if text and text.isdecimal() else text


def read_conditions(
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
