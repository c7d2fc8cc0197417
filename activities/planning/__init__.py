"""Planner runs, and the execution of their plans."""
