"""Prints the table in docs/activations.md."""

import netwright as nw
from netwright.model.catalogue import CATALOGUE


def width(name, field):
    """As a formula in n and m. Each is a multiple of n + m, plus a constant."""
    two, three = (getattr(nw.analyze(name, n, 1), field) for n in (1, 2))
    if two is None:
        return "none"
    return f"{'n+m' if three - two == 1 else '2n+2m'}+{3 * two - 2 * three}"


print("| Name | Formula | Verdict | Published width | netwright's width |")
print("| --- | --- | --- | --- | --- |")
for name in CATALOGUE:
    analysis = nw.analyze(name)
    widths = " | ".join(width(name, field) for field in ("paper_width", "width"))
    print(f"| `{name}` | `{analysis.activation.formula}` | {analysis.verdict} | {widths} |")
