"""A run's files on a worker's disk, and the commands that run in them."""
