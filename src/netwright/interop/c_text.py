"""Names, comments and constants in generated source code."""

import re
import textwrap
from collections.abc import Iterable, Mapping

import numpy as np

from netwright.arrays import quiet


def identifier(stem: str) -> str:
    return re.sub(r"^(?![A-Za-z])", "net_", re.sub(r"\W", "_", stem, flags=re.ASCII))


def comment(facts: Mapping[str, str]) -> str:
    """Users' text cannot end the comment, start another, or form a trigraph."""
    lines = []
    for key, value in facts.items():
        plain = f"{key}: {value}".encode("ascii", "backslashreplace").decode()
        lines += textwrap.wrap(re.sub(r"(?<=\*)/|(?<=/)\*|(?<=\?)\?", r" \g<0>", plain), 96)
    return "\n".join(" * " + line.replace("\\", "%") for line in lines)


def literal(value: float, real: str) -> str:
    """The shortest decimal that reads back as this float or double. C++11 has no hexadecimal."""
    if real == "float":
        with quiet():
            value = np.float32(value)  # type: ignore[assignment]
    if np.isnan(value):
        return f"({real})NAN"
    if not np.isfinite(value):
        return f"{'-' * bool(value < 0)}({real})INFINITY"
    return str(value if real == "float" else float(value)) + "f" * (real == "float")


def array(kind: str, name: str, items: Iterable[str]) -> str:
    body = textwrap.fill(
        ", ".join(items) or "0",
        100,
        initial_indent="    ",
        subsequent_indent="    ",
        break_on_hyphens=False,
    )
    return f"static const {kind} {name}[] = {{\n{body}\n}};"
