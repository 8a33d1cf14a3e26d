"""Why x*y wants depth.

The continuum paper's network is one curve of ReLU units, with one kink line for each point of
the curve. Near the origin of [0, L]^2 at most one of those lines passes through a point, so the
Hessian there has rank 1 at most. The Hessian of x*y has rank 2.

That rules out an exact representation, by that family, on that square. It does not rule out
approximation, or other domains: on [1, 5]^2, ((x+y)^2 - x^2 - y^2) / 2 is such a network.
"""

import numpy as np
from matplotlib.figure import Figure

import netwright as nw


def hessian(f, point, h=1e-2):
    steps = h * np.eye(2)
    return np.array(
        [
            [
                f(point + a + b) - f(point + a - b) - f(point - a + b) + f(point - a - b)
                for a in steps
            ]
            for b in steps
        ]
    ) / (4 * h * h)


def continuum(point):
    """A fine sum of units whose kink lines turn as they move away from the origin."""
    t = np.linspace(0, 1, 200_001)
    inputs = point[0] * np.cos(0.3 + t) + point[1] * np.sin(0.3 + t) - t
    return np.mean(np.maximum(inputs, 0) * np.exp(t))


near = np.array([0.1, 0.1])
for name, f in (("x*y", np.prod), ("a continuum network", continuum)):
    values = np.linalg.svd(hessian(f, near), compute_uv=False)
    print(f"singular values of the Hessian of {name}: {values.round(3)}")

figure = Figure(layout="constrained")
axes = figure.subplots()
for name, depth, digits in (("one hidden layer", 2, 7), ("any depth", None, 12)):
    square = {"x": (0, 1), "y": (0, 1)}
    results = [nw.compile("x*y", square, tol=10.0**-k, max_depth=depth) for k in range(1, digits)]
    units = [result.network.units for result in results]
    print(f"{name}: {units} units for 1e-1, 1e-2, ...")
    axes.loglog([result.certificate.bound for result in results], units, "o-", label=name)
axes.set(xlabel="proved error", ylabel="ReLU units", title="x*y on the unit square")
axes.legend()
figure.savefig("product.png")
