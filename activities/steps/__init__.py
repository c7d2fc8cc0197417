"""A handler for each kind of step."""
