"""Arithmetic that bounds its own rounding, and searches built on it. Trusted."""
