"""The `run_step` activity, and a handler for each kind of step."""
