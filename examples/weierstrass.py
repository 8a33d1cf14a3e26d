"""Theorem 6.5: an activation with no useful derivative still reaches width n + m + 1.

In sin(z) + w(z) exp(-z), the rough part is negligible beside sin far from the origin, so one
neuron shifted there can carry a value. Here w is a Weierstrass sum, cut after eight terms.
"""

import numpy as np

import netwright as nw

w = "+".join(f"cos({3**k}*re(z))/{2**k}" for k in range(8))
activation = f"sin(z)+({w})*exp(-z)"
f = nw.compile("z*exp(-abs(z)**2)", {"z": nw.Disc(1)}, tol=1e-2, activation=activation, max_width=3)
print(f)
print("the carries' base point:", f.witness.base[0])
assert f.network.width == 3 and np.isclose(f(0.6j), 0.6j * np.exp(-0.36), atol=1e-2)
