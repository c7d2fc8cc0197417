"""A short outline of a repository, with which an agent starts, so that it need not pay to list the files."""

from collections import Counter, defaultdict

from towpath.contracts.text import preview

_ROOM = 2400
_NAMED = (40, 25, 12, 6)
_DEEPEST = 4


def outline_of(paths: list[str]) -> str:
    """Give a line for each folder, as deep and with as many files named as fits in about 600 tokens."""
    files = defaultdict(list)
    for path in paths:
        folder, _, name = path.rpartition("/")
        files[folder].append(name)
    text = ""
    for depth, named in ((depth, named) for depth in range(_DEEPEST, -1, -1) for named in _NAMED):
        text = _lines(files, depth, named)
        if len(text) <= _ROOM:
            break
    return text[:_ROOM]


def _lines(files: dict[str, list[str]], depth: int, named: int) -> str:
    deeper = defaultdict[str, Counter[str]](Counter)
    for folder, names in files.items():
        parts = folder.split("/") if folder else []
        if len(parts) > depth:
            deeper["/".join(parts[:depth])][parts[depth]] += len(names)
    shown = {folder for folder in files if not folder or folder.count("/") < depth}
    lines = []
    for folder in sorted(shown | deeper.keys()):
        most = _NAMED[0] if not folder else named
        items = [f"{name}/ ({count})" for name, count in deeper[folder].items()] + files.get(folder, [])
        more = f", and {len(items) - most} more" if len(items) > most else ""
        lines.append(
            f"{preview(folder, 100) or '.'}/: {', '.join(preview(item, 60) for item in items[:most])}{more}"
        )
    return "\n".join(lines)
