"""The timeouts that clients, workflows and activities must agree on."""

from datetime import timedelta

TASK_TIMEOUT = timedelta(seconds=5)
"""For a workflow task. It bounds how long a killed worker keeps a workflow from the others."""
NO_TIMEOUT = timedelta(days=365)
"""Temporal requires one. Activities keep their own timers, which stand still in an outage."""
SECONDS_TO_ANSWER = 2
"""How long a live worker has to take an activity from its own queue."""
