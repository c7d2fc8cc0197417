"""Patterns for paths, as `.gitignore` writes them."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from pathspec import GitIgnoreSpec


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Make a test for paths. A path that is itself in the list always matches, whatever its characters."""
    literal = set(patterns)
    valid: list[Any] = []
    for pattern in patterns:
        # Git passes over a malformed pattern too.
        with contextlib.suppress(ValueError):
            valid += GitIgnoreSpec.from_lines([pattern]).patterns
    spec = GitIgnoreSpec(valid)
    return lambda path: path in literal or spec.match_file(path)


def anchored(folder: str, pattern: str) -> str:
    """Rewrite one repository's pattern for a tree that holds the repository in `folder`."""
    negation = "!" if pattern.startswith("!") else ""
    pattern = pattern.removeprefix("!")
    anywhere = "" if "/" in pattern.rstrip("/") else "**/"
    return f"{negation}/{folder}/{anywhere}{pattern.lstrip('/')}"
