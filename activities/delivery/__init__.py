"""Decisions on what a run delivered, and chains of such runs."""
