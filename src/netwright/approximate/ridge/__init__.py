"""Sums of single units."""
