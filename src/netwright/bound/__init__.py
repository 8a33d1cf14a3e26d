"""Rigorous questions about a formula on a domain: suprema, ranges and singularities."""
