"""Evaluations: making a suite of a repository's history, and judging runs on it."""
