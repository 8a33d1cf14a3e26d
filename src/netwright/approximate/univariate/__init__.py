"""Polylines for one real variable."""
