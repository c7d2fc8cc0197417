"""Examining an export's rows before any is stored. Whoever wrote the file may have made up all of them."""

import json
import re
from collections.abc import Callable
from typing import Any

from towpath.contracts.base import digest_bytes
from towpath.contracts.run.journal import ENTRY, Admitted, AgentReady, Forked
from towpath.store.transfer import Tables

_GIT_NAMES = ("commit", "tree", "base", "trusted_base", "diff_base", "head", "branch")
_FREE_TEXT = ("pipeline", "variables", "agents", "agent")


def bytes_in(row: dict[str, Any], column: str = "body") -> bytes:
    return bytes.fromhex(row[column].removeprefix("\\x"))


def check(tables: Tables) -> str:
    """Raise `ValueError` unless the rows are one family's, whole, and true to their hashes. Gives that family."""
    runs = {row["id"] for row in tables["runs"]}
    families = {
        row["family"] for table in ("runs", "blobs", "messages", "snapshots") for row in tables[table]
    }
    starts = {row["id"] for row in tables["starts"]}
    own_rows = [
        row["run"] in runs for table in ("journal", "effects", "notes", "starts") for row in tables[table]
    ]
    if len(families) != 1 or not (families <= runs and all(own_rows)):
        raise ValueError("it has rows of other runs")
    if any(row["start"] not in starts for row in (*tables["usage"], *tables["savings"])):
        raise ValueError("it has the bills of other runs")
    prefixes: dict[str, Callable[[dict[str, Any]], str]] = {
        "blobs": lambda row: "",
        "messages": lambda row: row["previous"] or "",
        "journal": lambda row: f"{row['run']}/{row['previous']}/",
    }
    for table, prefix in prefixes.items():
        names = {row["hash"] for row in tables[table]}
        for row in tables[table]:
            if row["hash"] != digest_bytes(prefix(row).encode() + bytes_in(row)):
                raise ValueError(f"a row of {table} does not match its hash")
            if row.get("previous") and row["previous"] not in names:
                raise ValueError(f"a row of {table} is missing")
    _check_no_cycle({row["key"]: row["previous"] for row in tables["effects"]})
    _check_no_cycle({row["commit"]: row["parent"] for row in tables["snapshots"]})
    if not all(re.fullmatch("[0-9a-f]{80}", row["commit"] + row["parent"]) for row in tables["snapshots"]):
        raise ValueError("a snapshot has no commit's name")
    for row in (*tables["journal"], *tables["effects"]):
        _check_git_names(json.loads(bytes_in(row)), skipped=())
    (family,) = families
    _check_sources(tables, family)
    return str(family)


def _check_sources(tables: Tables, family: str) -> None:
    """A value that claimed another family would escape relocation, and so could choose its own git filters."""
    blobs = {row["hash"]: row for row in tables["blobs"]}
    for row in tables["journal"]:
        entry = ENTRY.validate_json(bytes_in(row))
        if isinstance(entry, Admitted) and entry.origin.family != family:
            raise ValueError("its journal is another family's")
        if isinstance(entry, Admitted | Forked | AgentReady):
            name = entry.brief if isinstance(entry, AgentReady) else _definition_in(entry)
            if name not in blobs:
                raise ValueError("a row of blobs is missing")
    for row in blobs.values():
        try:
            claimed = json.loads(bytes_in(row))["source"]["family"]
        except (ValueError, TypeError, KeyError):
            continue
        if claimed != family:
            raise ValueError("it has the settings of another family")
        _check_git_names(json.loads(bytes_in(row)), skipped=_FREE_TEXT)


def _check_git_names(value: object, skipped: tuple[str, ...]) -> None:
    """These reach git's command line on the worker, where none may pass for an option."""
    for key, inner in value.items() if isinstance(value, dict) else ():
        if key in _GIT_NAMES and isinstance(inner, str) and re.search(r"^-|[\x00-\x20]", inner):
            raise ValueError(f"a {key} is no name of git's")
        if key not in skipped:
            _check_git_names(inner, skipped if key == "request" else ())
    for inner in value if isinstance(value, list) else ():
        _check_git_names(inner, ())


def _check_no_cycle(links: dict[str, str]) -> None:
    """Postgres would follow one for ever."""
    sound: set[str] = set()
    for name in links:
        path: set[str] = set()
        while name in links and name not in sound:
            if name in path:
                raise ValueError("its rows form a cycle")
            path.add(name)
            name = links[name]
        sound |= path


def definitions_in(tables: Tables) -> list[str]:
    """List the hashes of the runs' definitions, that of the family's first run first."""
    rows = sorted(tables["journal"], key=lambda row: row["seq"])
    entries = (ENTRY.validate_json(bytes_in(row)) for row in rows)
    return [_definition_in(entry) for entry in entries if isinstance(entry, Admitted | Forked)]


def _definition_in(entry: Admitted | Forked) -> str:
    return entry.origin.definition if isinstance(entry, Admitted) else entry.definition
