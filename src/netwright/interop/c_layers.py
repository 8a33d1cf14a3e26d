"""A network's layers as C: a loop for blocks of points, and plain sums for one point."""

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
_GROUP = 4  # units that one point's activation takes together

_ACTIVATE = Template("""
static inline void ${name}_$what($real *v)
{
    for (int i = 0; i < $count; i++) {
$body
    }
}
""")
_BLOCK = Template("""
/* At most $lanes points. A value's real parts, and then any imaginary ones, each fill a row. */
static void ${name}_block$lanes(const $real *x, $real *y, size_t count)
{
    $real state[$slots * $lanes];
    for (size_t k = 0; k < $inputs; k++)
        for (size_t i = 0; i < $lanes; i++)
            state[k * $lanes + i] = x[(i < count ? i : 0) * $inputs + k];$clamp
    for (long j = 0; j < $rows; j++) {
        const $real *bias = ${name}_weights + $parts * ($count + j);
        $real sum[$parts * $lanes];
        for (int i = 0; i < $lanes; i++)
            $start;
        for (long k = ${name}_starts[j]; k < ${name}_starts[j + 1]; k++) {
            const $real *w = ${name}_weights + $parts * k;
            const $real *u = state + (long)${name}_sources[k] * $lanes;
            for (int i = 0; i < $lanes; i++) {
                $accumulate
            }
        }
        if (j < $hidden) {
            ${name}_activate$lanes(sum);
            memcpy(state + (long)${name}_slots[j] * $lanes, sum, sizeof sum);
        } else
            for (size_t i = 0; i < count; i++)
                for (int k = 0; k < $parts; k++)
                    y[i * $outputs + $parts * (j - $hidden) + k] = sum[k * $lanes + i];
    }
}
""")
_CHAIN = Template("""
static void ${name}_block$lanes(const $real *x, $real *y, size_t count)
{
    $real between[2][$size];
$calls
}
""")
_ENTRIES = Template("""
void ${name}_eval(const $real *x, $real *y)
{
$one
}

void ${name}_eval_many(const $real *x, $real *y, size_t count)
{
    for (size_t k = 0; k < count; k += $lanes) {
        const size_t left = count - k < $lanes ? count - k : $lanes;
        ${name}_block$lanes(x + k * $inputs, y + k * $outputs, left);
    }
}
""")


def _indented(lines: list[str], depth: int) -> str:
    return textwrap.indent("\n".join(lines), "    " * depth)


class Layers:
    def __init__(self, network: Network, name: str, real: str) -> None:
        self.network, self.name, self.real = network, name, real
        self.packed, self.parts = Packed(network.layers, 1), network.activation.parts
        self.writer = Writer(name, real)
        self.point_bytes = self.packed.counts[1] * self.parts * self.packed.weights.itemsize
        self.lanes = _BLOCK_BYTES // self.packed.weights.itemsize
        while self.lanes > 1 and self.lanes * self.point_bytes > _STACK_BYTES:
            self.lanes //= 2
        self.names = {
            "name": name,
            "real": real,
            "inputs": network.inputs * self.parts,
            "outputs": network.outputs * self.parts,
        }

    def _activate(self, what: str, count: int) -> str:
        places = ["v[i]", f"v[{count} + i]"][: self.parts]
        body = _indented(self.writer.in_place(self.network.activation.graph, places), 2)
        return _ACTIVATE.substitute(self.names, what=what, count=count, body=body)

    def _clamp(self, place: str) -> list[str]:
        clamp, lines = self.network.clamp, list[str]()
        for k, graph in enumerate(clamp.nearest_graphs(self.parts) if clamp else ()):
            places = [place.format(k * self.parts + part) for part in range(self.parts)]
            lines += self.writer.in_place(graph, places)
        return lines

    def _block(self, lanes: int) -> str:
        (hidden, slots, rows), n = self.packed.counts, f"{lanes} + i"
        start, accumulate = "sum[i] = bias[0]", "sum[i] += w[0] * u[i];"
        if self.parts == 2:
            start += f", sum[{n}] = bias[1]"
            accumulate = f"sum[i] = sum[i] + w[0] * u[i] - w[1] * u[{n}];\n"
            accumulate += f"                sum[{n}] = sum[{n}] + w[0] * u[{n}] + w[1] * u[i];"
        clamp = _indented(self._clamp(f"state[{{}} * {n}]"), 2)
        return self._activate(f"activate{lanes}", lanes) + _BLOCK.substitute(
            self.names,
            lanes=lanes,
            slots=slots * self.parts,
            rows=rows,
            hidden=hidden,
            count=len(self.packed.sources),
            parts=self.parts,
            start=start,
            accumulate=accumulate,
            clamp=clamp and f"\n    for (int i = 0; i < {lanes}; i++) {{\n{clamp}\n    }}",
        )

    def _spelled(self) -> list[str]:
        """Every sum written out. A group of units lies as a block of points does."""
        count, parts = self.network.inputs * self.parts, self.parts
        lines = [f"{self.real} h0[{count}];", "memcpy(h0, x, sizeof h0);", *self._clamp("h0[{}]")]
        values = [f"h0[{k}]" for k in range(count)]
        for depth, (weight, bias) in enumerate(self.network.real_layers(), 1):
            sums = []
            for row, offset in zip(weight, bias.tolist(), strict=True):
                terms = (f"{literal(row[k], self.real)} * {values[k]}" for k in np.flatnonzero(row))
                sums.append(" + ".join([literal(offset, self.real), *terms]))
            if depth == self.network.depth:
                return lines + [f"y[{k}] = {total};" for k, total in enumerate(sums)]
            group = 1 if self.network.activation.ramp_of_parts else _GROUP
            size, (units, part) = group * parts, np.divmod(np.arange(len(bias)), parts)
            values = [
                f"h{depth}[{k}]" for k in units // group * size + part * group + units % group
            ]
            total = -(-len(bias) // size) * size
            lines.append(f"{self.real} h{depth}[{total}] = {{0}};")
            lines += [f"{value} = {text};" for value, text in zip(values, sums, strict=True)]
            lines += [f"{self.name}_group(h{depth} + {k});" for k in range(0, total, size)]
        return lines

    def source(self) -> str:
        packed, name = self.packed, self.name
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
        text += f"\n\n{self.writer.helpers()}{self._block(self.lanes)}"
        if self.network.multiply_adds + self.network.units <= _MOST_SPELLED:
            text += self._activate("group", 1 if self.network.activation.ramp_of_parts else _GROUP)
            one = self._spelled()
        else:
            text += self._block(1) if self.lanes > 1 else ""
            one = [f"{name}_block1(x, y, 1);"]
        return text + _ENTRIES.substitute(self.names, one=_indented(one, 1), lanes=self.lanes)


def source(network: Network, name: str, real: str) -> tuple[str, int]:
    """The two entry points with all that they need, and about the bytes of stack for a batch."""
    stages = network.stages()
    parts = [
        Layers(s, f"{name}_part{k}" if len(stages) > 1 else name, real)
        for k, s in enumerate(stages)
    ]
    text, stack = (
        "\n".join(part.source() for part in parts),
        max(p.lanes * p.point_bytes for p in parts),
    )
    if len(parts) == 1:
        return text, stack
    places = ["x", *(f"between[{k % 2}]" for k in range(len(parts) - 1)), "y"]
    lanes, widest = (
        min(part.lanes for part in parts),
        network.closed.width * network.activation.parts,
    )
    calls = [
        f"{part.name}_eval_many({places[k]}, {places[k + 1]}, count);"
        for k, part in enumerate(parts)
    ]
    one = [call.replace("_many", "").replace(", count", "") for call in calls]
    names = parts[0].names | {"name": name, "outputs": parts[-1].names["outputs"], "lanes": lanes}
    text += _CHAIN.substitute(names, size=lanes * widest, calls=_indented(calls, 1))
    return text + _ENTRIES.substitute(
        names, one=_indented([f"{real} between[2][{widest}];", *one], 1)
    ), 3 * stack
