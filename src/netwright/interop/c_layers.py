"""A network's layers as C: a loop for blocks of points, and plain sums for one point."""

import itertools
import textwrap
from string import Template

import numpy as np

from netwright.interop.c_activation import Writer
from netwright.interop.c_text import array, literal
from netwright.model.network import Network
from netwright.runtime.engine import Packed

_BLOCK_BYTES = 256  # of one neuron's values in a block of points, as in the kernel
_STACK_BYTES = 65_536  # a wider network takes fewer points in a block
_MOST_SPELLED = 4000  # weights: a compiler takes seconds over a longer function
_VECTOR_BYTES = 16  # one point's units are padded to a multiple of this, for the activation

_ACTIVATE = Template("""
NETWRIGHT_INLINE void ${name}_activate($real *v, int count, int plane)
{
    (void)plane; /* from a real part to its imaginary one */
    for (int i = 0; i < count; i++) {
$body
    }
}
""")
_BLOCK = Template("""
/* At most n points. Each value fills a row of n, in which every point has its place. */
NETWRIGHT_INLINE void ${name}_block(
    const $real *x, $real *y, int count, const int n, $real *a, $real *b)
{
    for (int k = 0; k < $inputs; k++)
        for (int i = 0; i < n; i++)
            a[k * n + i] = x[(i < count ? i : 0) * $inputs + k];
$body
    for (int i = 0; i < count; i++)
        for (int k = 0; k < $outputs; k++)
            y[i * $outputs + k] = $result[k * n + i];
}

void ${name}_eval(const $real *x, $real *y)
{
    $real a[$first], b[$second];
    ${name}_block(x, y, 1, 1, a, b);
}

void ${name}_eval_many(const $real *x, $real *y, size_t count)
{
    $real a[$first * $lanes], b[$second * $lanes];
    for (size_t k = 0; k < count; k += $lanes) {
        const int left = count - k < $lanes ? (int)(count - k) : $lanes;
        ${name}_block(x + k * $inputs, y + k * $outputs, left, $lanes, a, b);
    }
}
""")
_FROM_TABLES = Template("""\
for (long j = 0; j < $rows; j++) {
    const $real *bias = ${name}_weights + $parts * ($count + j);
    $real sum[$parts * $lanes];
    for (int i = 0; i < n; i++)
        $start;
    for (long k = ${name}_starts[j]; k < ${name}_starts[j + 1]; k++) {
        const $real *w = ${name}_weights + $parts * k;
        const $real *u = a + (long)${name}_sources[k] * n;
        for (int i = 0; i < n; i++) {
            $accumulate
        }
    }
    if (j < $hidden)
        ${name}_activate(sum, n, n);
    $real *into = j < $hidden ? a + (long)${name}_slots[j] * n : b + (j - $hidden) * $parts * n;
    memcpy(into, sum, $parts * n * sizeof *sum);
}""")
_CHAIN = Template("""
void ${name}_eval_many(const $real *x, $real *y, size_t count)
{
    $real between[2][$size];
    for (size_t k = 0; k < count; k += $lanes) {
        const size_t left = count - k < $lanes ? count - k : $lanes;
$many
    }
}

void ${name}_eval(const $real *x, $real *y)
{
    $real between[2][$widest];
$one
}
""")
_HINTS = """\
#ifndef NETWRIGHT_INLINE
#ifdef __GNUC__
#define NETWRIGHT_INLINE static inline __attribute__((always_inline))
#else
#define NETWRIGHT_INLINE static inline
#endif
#endif

"""


def _indented(lines: list[str], depth: int) -> str:
    return textwrap.indent("\n".join(lines), "    " * depth)


def _for_each_point(lines: list[str]) -> list[str]:
    return ["for (int i = 0; i < n; i++) {", _indented(lines, 1), "}"] if lines else []


class Layers:
    """Values move between two arrays, a and b. `rows` holds their sizes for one point."""

    def __init__(self, network: Network, name: str, real: str) -> None:
        self.network, self.name, self.real = network, name, real
        self.parts, self.writer = network.activation.parts, Writer(name, real)
        self.spelled = network.multiply_adds + network.units <= _MOST_SPELLED
        itemsize = network.dtype.itemsize // self.parts
        self.group = 1 if network.activation.ramp_of_parts else _VECTOR_BYTES // itemsize
        sizes = [self._padded(size) * self.parts for size in network.sizes]
        self.rows = max(sizes[0::2]), max(sizes[1::2])
        if not self.spelled:
            self.rows = sum(self.rows), sizes[-1]
        self.lanes, self.point_bytes = _BLOCK_BYTES // itemsize, sum(self.rows) * itemsize
        while self.lanes > 1 and self.lanes * self.point_bytes > _STACK_BYTES:
            self.lanes //= 2

    def _padded(self, units: int) -> int:
        return -(-units // self.group) * self.group

    def _clamp(self) -> list[str]:
        clamp, lines = self.network.clamp, list[str]()
        for k, graph in enumerate(clamp.nearest_graphs(self.parts) if clamp else ()):
            places = [f"a[{k * self.parts + part} * n + i]" for part in range(self.parts)]
            lines += self.writer.in_place(graph, places)
        return _for_each_point(lines)

    def _sums(self) -> list[str]:
        """Every sum written out. A hidden layer's real parts come first, then the imaginary."""
        lines, rows = list[str](), np.arange(self.network.inputs * self.parts)
        for depth, (weight, bias) in enumerate(self.network.real_layers(), 1):
            source, into = ("b", "a") if depth % 2 == 0 else ("a", "b")
            values = [f"u{k}" for k in range(len(rows))]
            sums = [
                f"const {self.real} {values[k]} = {source}[{rows[k]} * n + i];"
                for k in np.flatnonzero(weight.any(axis=0))
            ]
            units, rows = len(bias) // self.parts, np.arange(len(bias))
            hidden, plane = depth < self.network.depth, self._padded(units)
            if hidden:
                rows = rows // self.parts + rows % self.parts * plane
            for place, row, offset in zip(rows, weight, bias.tolist(), strict=True):
                terms = (f"{literal(row[k], self.real)} * {values[k]}" for k in np.flatnonzero(row))
                sums.append(
                    f"{into}[{place} * n + i] = {' + '.join([literal(offset, self.real), *terms])};"
                )
            if hidden:
                spare = np.setdiff1d(np.arange(plane * self.parts), rows)
                sums += [f"{into}[{place} * n + i] = 0;" for place in spare]
            if hidden and self.group == 1:  # a corner is cheapest while its sum is in a register
                sums += [
                    f"{self.name}_activate({into} + {k} * n + i, 1, {plane} * n);"
                    for k in range(units)
                ]
            lines += _for_each_point(sums)
            if hidden and self.group > 1:
                count = f"{plane} * n" if plane == units else f"n > 1 ? {units} * n : {plane}"
                lines.append(f"{self.name}_activate({into}, {count}, {plane} * n);")
        return lines

    def _tables(self) -> tuple[str, list[str]]:
        """The weights as arrays, and the loop that reads them."""
        packed, name = Packed(self.network.layers, 1), self.name
        indices = {
            "starts": packed.starts,
            "sources": packed.sources * self.parts,
            "slots": packed.slots * self.parts,
        }
        text = (
            "/* Unit j sums the weights from starts[j] to starts[j + 1]. The biases come last. */\n"
        )
        text += array(self.real, f"{name}_weights", (literal(w, self.real) for w in packed.weights))
        for key, values in indices.items():
            kind = "int16_t" if values.max(initial=0) < 2**15 else "int32_t"
            text += "\n" + array(kind, f"{name}_{key}", map(str, values.tolist()))
        start, accumulate = "sum[i] = bias[0]", "sum[i] += w[0] * u[i];"
        if self.parts == 2:
            start += ", sum[n + i] = bias[1]"
            accumulate = "sum[i] = sum[i] + w[0] * u[i] - w[1] * u[n + i];\n"
            accumulate += "            sum[n + i] = sum[n + i] + w[0] * u[n + i] + w[1] * u[i];"
        loop = _FROM_TABLES.substitute(
            name=name,
            real=self.real,
            parts=self.parts,
            lanes=self.lanes,
            hidden=packed.hidden,
            rows=packed.rows,
            count=len(packed.sources),
            start=start,
            accumulate=accumulate,
        )
        return text + "\n\n", [loop]

    def source(self) -> str:
        network, names = self.network, {"name": self.name, "real": self.real}
        text, lines = ("", self._sums()) if self.spelled else self._tables()
        text += self.writer.helpers()
        if network.depth > 1 or not self.spelled:
            places = ["v[i]", "v[plane + i]"][: self.parts]
            body = [*self.writer.in_place(network.activation.graph, places)]
            text += _ACTIVATE.substitute(names, body=_indented(body, 2))
        return text + _BLOCK.substitute(
            names,
            body=_indented([*self._clamp(), *lines], 1),
            inputs=network.inputs * self.parts,
            outputs=network.outputs * self.parts,
            result="a" if self.spelled and network.depth % 2 == 0 else "b",
            first=self.rows[0],
            second=self.rows[1],
            lanes=self.lanes,
        )


def source(network: Network, name: str, real: str) -> tuple[str, int]:
    """The two entry points with all that they need, and about the bytes of stack for a batch."""
    stages = network.stages()
    parts = [
        Layers(s, f"{name}_part{k}" if len(stages) > 1 else name, real)
        for k, s in enumerate(stages)
    ]
    text = _HINTS + "\n".join(part.source() for part in parts)
    stack = max(part.lanes * part.point_bytes for part in parts)
    if len(parts) == 1:
        return text, stack
    lanes, size = min(part.lanes for part in parts), network.activation.parts
    between, widest = (
        [f"between[{k % 2}]" for k in range(len(parts) - 1)],
        network.closed.width * size,
    )

    def calls(first: str, last: str, form: str) -> list[str]:
        places = itertools.pairwise([first, *between, last])
        return [form.format(part.name, *pair) for part, pair in zip(parts, places, strict=True)]

    ends = f"x + k * {network.inputs * size}", f"y + k * {network.outputs * size}"
    return text + _CHAIN.substitute(
        name=name,
        real=real,
        lanes=lanes,
        widest=widest,
        size=lanes * widest,
        many=_indented(calls(*ends, "{}_eval_many({}, {}, left);"), 2),
        one=_indented(calls("x", "y", "{}_eval({}, {});"), 1),
    ), 3 * stack
