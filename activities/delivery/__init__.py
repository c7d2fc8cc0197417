"""Turning a run's files into a commit, and merging, publishing or discarding that commit."""
