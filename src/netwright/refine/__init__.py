"""The dense route: a small network, all of whose weights are fitted by a second-order method."""
