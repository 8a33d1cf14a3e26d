"""Formulas: one graph type, and everything that reads it. Trusted."""
