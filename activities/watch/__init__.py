"""Watching a forge. `poll_forge` works out what to do about each issue, and `make_move` does it."""
