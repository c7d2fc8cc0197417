"""Recognising a change that removes, skips or weakens tests, or that edits how the checks run."""

import difflib
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from towpath import catalog
from towpath.activities.workspace.git import trees
from towpath.contracts import limits
from towpath.contracts.text import counted, listing, preview
from towpath.git import Git
from towpath.language.manifests import at, parse_manifest

_MOST_WARNINGS = 20
_MOST_COMPARED = 100
_MOST_BYTES = 16 * limits.MIB


@dataclass(frozen=True)
class ChangedFile:
    path: str
    before: str | None
    """The text before the change, or None if the file is new."""
    after: str | None


async def changed_files(git: Git, before: str, after: str) -> list[ChangedFile]:
    """Read both sides of each change. A large file, or the largest of a huge change, reads as its blob's id."""
    changes = await trees.changes(git, before, after)
    ids = [name for item in changes for name in (item.old_blob, item.blob) if name]
    blobs: dict[str, bytes] = {}
    async for batch in trees.blobs(git, ids, limits.FILE_BYTES):
        blobs |= batch
        if sum(map(len, blobs.values())) > _MOST_BYTES:
            break

    def text(name: str) -> str:
        return blobs[name].decode(errors="replace") if name in blobs else name

    return [
        ChangedFile(
            item.path,
            text(item.old_blob) if item.old_blob else None,
            None if item.mode == trees.ABSENT else text(item.blob),
        )
        for item in changes
    ]


def _is(kind: str, text: str) -> bool:
    return re.search(catalog.table("tests")[kind], text[:1000]) is not None


def is_test_case(path: str) -> bool:
    return _is("test_case", path)


def is_test(path: str) -> bool:
    return is_test_case(path) or (_is("test_folder", path) and not _is("document", path))


def is_check_setting(path: str, checks: Sequence[str]) -> bool:
    if _is("check_settings", path):
        return True
    words = {posixpath.normpath(word) for command in checks for word in re.findall(r"[\w./-]+", command)}
    named = any(path == word or path.endswith(f"/{word}") for word in words)
    return named and _is("check_script", path) and not is_test_case(path)


def is_harness(path: str, checks: Sequence[str]) -> bool:
    """Tell whether the file is a test, or decides how the tests are installed and run."""
    name = posixpath.basename(path)
    # `python -m pytest` would run a `pytest.py` at the top.
    is_runner = path.partition("/")[0].removesuffix(".py") in re.findall(r"-m +(\w+)", " ".join(checks))
    is_manifest = name in catalog.table("tests")["manifests"] or _is("lock_file", name)
    return is_runner or is_manifest or is_test(path) or is_check_setting(path, checks)


def changes_how_checks_run(file: ChangedFile, checks: Sequence[str]) -> bool:
    parts = catalog.table("tests")["manifests"].get(posixpath.basename(file.path))
    if parts:
        return _parts(file.path, file.before, parts) != _parts(file.path, file.after, parts)
    return is_check_setting(file.path, checks)


def _parts(path: str, text: str | None, names: list[str]) -> list[Any]:
    """Give these parts of a manifest. One that cannot be parsed counts as a whole."""
    manifest = parse_manifest(path, text.lstrip("\ufeff")) if text else {}
    if not isinstance(manifest, dict):
        return [text]
    return [at(manifest, *name.split(".")) or {} for name in names]


def weakenings(files: Sequence[ChangedFile], checks: Sequence[str]) -> list[str]:
    """Describe each change that people must know of before they trust a passing check."""
    warnings = weakened_tests(files)
    edited = [file.path for file in files if changes_how_checks_run(file, checks)]
    if edited:
        warnings.insert(0, f"it edits how the checks run: {listing(edited)}")
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"and {len(warnings) - _MOST_WARNINGS} more"]
    return warnings


def weakened_tests(files: Sequence[ChangedFile]) -> list[str]:
    """Describe the tests that are removed, skipped or changed. Lines that only moved among tests do not count."""
    files = [file for file in files if not _is("document", file.path)]
    added = {file.path: _lines(file.after) - _lines(file.before) for file in files}
    removed = {file.path: _lines(file.before) - _lines(file.after) for file in files}
    # A test that moves into a file which no runner collects is as good as removed.
    arrived = Counter(line for path in added if is_test_case(path) for line in added[path].elements())
    left = Counter(line for lines in removed.values() for line in lines.elements())
    warnings: list[str] = []
    for file in files:
        gone = _without(removed[file.path], arrived)
        new = _without(added[file.path], left)
        warnings += filter(None, (_removal(file, gone), _skip(file, new)))
    return warnings


def with_assertions_gone(files: Sequence[ChangedFile]) -> set[str]:
    """List the files that have lost an assertion. One that was only reworded, as in a rename, does not count."""
    added = Counter(line for file in files for line in (_lines(file.after) - _lines(file.before)).elements())
    paths = set()
    for file in files:
        gone = [
            line
            for line in _without(_lines(file.before) - _lines(file.after), added)
            if _is("assertion", line)
        ]
        own = [line[:300] for line in _lines(file.after) - _lines(file.before)][:_MOST_COMPARED]
        if len(gone) > _MOST_COMPARED or not all(
            difflib.get_close_matches(one[:300], own, 1, 0.75) for one in gone
        ):
            paths.add(file.path)
    return paths


def _without(lines: Counter[str], others: Counter[str]) -> Counter[str]:
    """Subtracting a Counter walks all of it, which for each file in turn would be quadratic."""
    return +Counter({line: count - others[line] for line, count in lines.items()})


def _lines(text: str | None) -> Counter[str]:
    return Counter(line.strip() for line in (text or "").splitlines())


def _removal(file: ChangedFile, gone: Counter[str]) -> str | None:
    path = preview(file.path)
    lines = [line for line in gone.elements() if not _is("inert", line)]
    tests = [line for line in lines if _is("definition", line)]
    if lines and file.after is None and is_test(file.path):
        return f"it deletes {path}"
    if tests:
        return f"it removes {counted(len(tests), 'test')} from {path}: {listing(tests, 3)}"
    if not lines or not is_test(file.path):
        return None
    assertions = [line for line in lines if _is("assertion", line)]
    if assertions:
        return f"it changes or removes {counted(len(assertions), 'assertion')} in {path}: {listing(assertions, 3)}"
    return f"it changes or removes {counted(len(lines), 'line')} of {path}: {listing(lines, 3)}"


def _skip(file: ChangedFile, new: Counter[str]) -> str | None:
    existing_test = file.before is not None and is_test_case(file.path)
    skips = [line for line in new if _is("skip", line) or (existing_test and _is("early_return", line))]
    return f"it skips tests in {preview(file.path)}: {listing(skips, 3)}" if skips else None
