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


def branch_index(scope: str) -> int | None:
    """Give the scope's place among its map's branches, or None if the scope is not a map's branch."""
    found = re.search(r"\[(\d+)\]$", scope)
    return int(found[1]) if found else None


def visit_of(attempt: str) -> int:
    return int(attempt.rpartition("@")[2])


def without_visit(attempt: str) -> str:
    """Give what all the attempts at one step in one scope have in common."""
    return attempt.rpartition("@")[0]


def top_level_attempt(attempt: str) -> str:
    """Give the top-level attempt that holds this one, which may be the attempt itself."""
    return re.sub(r"(\[|/).*", "", attempt)


def path_of(attempt: str) -> str:
    """Give an attempt's step path, such as `fan/work`. For a scope, give the path of the step that opened it."""
    return re.sub(r"@\d+(\[\d+\])?", "", attempt)


def around(path: str) -> list[str]:
    """List the paths of the steps that enclose this path, the nearest first."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts) - 1, 0, -1)]


def name_of(attempt: str) -> str:
    """The step's own id."""
    return path_of(attempt).rpartition("/")[2]


def branch_in(attempt: str) -> str:
    """Give the innermost map branch that holds the attempt, or the empty string if none does."""
    return "".join(attempt.rpartition("]")[:2])


def is_within(scope: str, attempt: str) -> bool:
    return scope == attempt or scope.startswith((f"{attempt}/", f"{attempt}["))


def is_visible_from(attempt: str, scope: str) -> bool:
    """Tell whether a scope can see an attempt. The branches of a map do not see each other."""
    branch = branch_in(attempt)
    return not branch or is_within(scope, branch)
