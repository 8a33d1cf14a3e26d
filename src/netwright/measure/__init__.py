"""Sampling and counterexamples. No bound depends on anything here."""
