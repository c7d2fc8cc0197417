"""A handler for each kind of step. Each file is named for the kinds that it handles."""
