"""Fits that only samples need."""
