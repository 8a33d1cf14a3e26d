"""Programs into layers: the same function, within the width."""

import numpy as np
import oracle
import pytest

from netwright.approximate.neuron import Neuron
from netwright.approximate.univariate.ramps import ramp_block
from netwright.lower import carry
from netwright.lower.lower import TooDeepError, lower
from netwright.lower.registers import span
from netwright.lower.schedule import TooNarrowError
from netwright.model.activation import as_activation
from netwright.model.domain import Domain
from netwright.model.limits import Limits
from netwright.model.polyline import Polyline
from netwright.model.program import Builder, Form
from netwright.model.regions import Interval

RELU, DOMAIN = as_activation("relu"), Domain.of({"x": (-1, 1), "y": (0, 2)})
POINTS = oracle.draw({"x": (-1, 1), "y": (0, 2)}, 300)


def program():
    """|x - y| + ||x + y| - 1| + x, from three blocks of which one reads another."""
    neuron, builder = Neuron(RELU, 2.0**-52, 0.0, False), Builder(DOMAIN)
    line = Polyline(np.array([-4.0, 0.0, 4.0]), np.array([[4.0], [0.0], [4.0]]))
    block, x, y = ramp_block(neuron, line, Interval(-4, 4)), Form.of(0), Form.of(1)
    first, inner = (Form.of(builder.step(block, form)[0]) for form in (x - y, x + y))
    second = Form.of(builder.step(block, inner - 1)[0])
    return builder.finish([builder.combine(first + second + x)])


def lowered(**limits):
    return lower(
        program(),
        carry.choose(RELU, "float64", "one neuron", 0.0),
        Limits(RELU, "float64", **limits),
    )


@pytest.mark.parametrize("width", [4, 5, 20])
def test_every_width_gives_the_same_function(width):
    network, witness = lowered(width=width)
    wanted = oracle.value("abs(x-y)+abs(abs(x+y)-1)+x", x=POINTS[:, 0], y=POINTS[:, 1])
    assert oracle.run(network.layers, "relu", POINTS)[:, 0] == pytest.approx(wanted, abs=1e-13)
    assert network.width <= width
    assert np.count_nonzero(witness.roles[:, 0] >= 0) == 6  # the rest are carries


def test_room_saves_layers_and_limits_are_named():
    assert lowered(width=20)[0].depth == 3 < lowered(width=4)[0].depth
    with pytest.raises(TooNarrowError):
        lowered(width=2)
    with pytest.raises(TooDeepError):
        lowered(depth=2)


def test_rounding_errors_make_no_registers():
    """Fourteen values that lie in a space of six, with the small weights that folds have."""
    rng = np.random.default_rng(0)
    for _ in range(200):
        basis = rng.standard_normal((12, 6)) * 4.0 ** -rng.integers(0, 6, (12, 6))
        table = basis @ (rng.standard_normal((6, 14)) * (rng.random((6, 14)) < 0.5))
        columns = [{row: w for row, w in enumerate(c.tolist()) if w} for c in table.T]
        kept, merged = span(columns, np.ones(14))
        assert len(kept) <= 6 and np.abs(table[:, kept] @ merged - table).max() < 1e-9


@pytest.mark.parametrize("third", [{}, {0: 1.0}, {150: 1.0}])
def test_long_columns_are_merged_only_if_they_are_dependent(third):
    first, second = np.random.default_rng(0).normal(size=(2, 200))
    columns = [dict(enumerate(row.tolist())) for row in (first, second, first - 2 * second)]
    columns[2] |= third
    assert len(span(columns, np.ones(3))[0]) == 2 + len(third)
    assert span([*columns[:2], {3: 1.0}, {3: 2.0}], np.ones(4))[0] == [0, 1, 2]
