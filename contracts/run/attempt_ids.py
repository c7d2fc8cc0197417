"""The ids of attempts and scopes, which say where in a run they stand."""

import re


def attempt_id(scope: str, step: str, visit: int) -> str:
    """`develop@1` at the top, `audit@1/judge@2` in a component, `fan@1[0]/work@1` in a map's branch."""
    return f"{scope}/{step}@{visit}".removeprefix("/")


def scope_of(attempt: str) -> str:
    return attempt.rpartition("/")[0]


def owner_of(scope: str) -> str:
    """The attempt of the component or map that opened this scope."""
    return re.sub(r"\[\d+\]$", "", scope)


def path_of(attempt: str) -> str:
    """The step's path, such as `fan/work`. Of a scope, the path of the step that opened it."""
    return re.sub(r"@\d+(\[\d+\])?", "", attempt)


def around(path: str) -> list[str]:
    """The paths of the steps that enclose it, the nearest first."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts) - 1, 0, -1)]


def name_of(attempt: str) -> str:
    """The step's own id."""
    return path_of(attempt).rpartition("/")[2]


def branch_in(attempt: str) -> str:
    """The innermost branch of a map that it is in; empty outside all."""
    return "".join(attempt.rpartition("]")[:2])


def is_within(scope: str, attempt: str) -> bool:
    return scope == attempt or scope.startswith((f"{attempt}/", f"{attempt}["))
