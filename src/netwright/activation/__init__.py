"""Activations: the catalogue, base points and the analysis."""
