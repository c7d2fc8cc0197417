"""Checking a request to start or fork a run, and freezing all that the run depends on."""
