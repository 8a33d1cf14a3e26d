"""A formula's graph, node by node."""
