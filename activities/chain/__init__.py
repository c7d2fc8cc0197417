"""The activities of a chain of specs."""
