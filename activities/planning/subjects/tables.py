"""Profiling one table with DuckDB: its columns, their types, and what an analysis could trip over."""

import csv
import tempfile
from pathlib import Path
from typing import Any

import duckdb

from towpath.activities.planning.subjects.delimited import normalise
from towpath.contracts import limits
from towpath.contracts.text import preview

_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "\\n"]
_TIME = r"([T ]\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([AP]M|Z|[-+]\d\d:?\d\d)?)?"
# The first kind that fits a whole column names its type. Any but the plain ones comes with a warning.
_KINDS = [
    ("text", r"0\d+|\d+", "are digits with leading zeros, which reading them as numbers would drop"),
    ("integer", r"[-+]?\d+", ""),
    ("decimal", r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", ""),
    ("boolean", r"(?i)true|false|yes|no", ""),
    ("date", r"\d{4}-\d\d-\d\d" + _TIME, ""),
    ("number", r"[-+]?\d{1,3}(,\d{3})*", "have a comma that may mark thousands or decimals"),
    (
        "decimal",
        r"[-+]?(\d+|\d{1,3}([. \x{a0}\x{202f}]\d{3})+)(,\d+)?",
        "have a decimal comma or grouped digits",
    ),
    ("date", r"\d\d?[/.-]\d\d?[/.-]\d{2,4}" + _TIME, "are dates that may have the day or the month first"),
    (
        "date",
        r"(\d{4}[/.]\d\d?[/.]\d\d?|(\d\d?[ -])?[A-Z][a-z]{2,8}\.?[ -](\d\d?, )?\d{2,4})" + _TIME,
        "are not ISO dates",
    ),
    ("decimal", r"[-+−(']?[$€£]? ?-?[\d.,' \x{a0}\x{202f}]*\d ?[$€£%)-]?", "are formatted numbers"),  # noqa: RUF001
]


def describe(path: Path, name: str) -> list[str]:
    """Facts about a table. One that cannot be read gives that as its fact."""
    with tempfile.TemporaryDirectory(prefix="towpath-table-") as scratch:
        limited: dict[str, Any] = {
            "temp_directory": scratch,
            "memory_limit": "1GB",
            "threads": 2,
            "autoinstall_known_extensions": False,
        }
        try:
            with duckdb.connect(config=limited) as database:
                columns, concerns = _load(database, path, Path(scratch))
                rows, distinct = _one(
                    database, "select (select count(*) from t), count(*) from (select distinct * from t)"
                )
                facts = [f"{name}: {rows:,} rows, {len(columns)} columns, {path.stat().st_size:,} bytes"]
                if rows > distinct:
                    concerns.append(f"{rows - distinct:,} rows are duplicates")
                for index, (column, declared) in enumerate(columns[: limits.PROFILED_COLUMNS]):
                    fact, doubts = _column(database, f"c{index}", declared, rows)
                    facts.append(f'{name} column "{column}": {fact}')
                    concerns += [f'in "{column}", {doubt}' for doubt in doubts]
        except (duckdb.Error, csv.Error, OSError, ValueError) as error:
            return [f"{name} cannot be read: {preview(str(error).replace(scratch, ''))}"]
    return [facts[0], *(f"{name} concern: {concern}" for concern in concerns), *facts[1:]]


def _one(database: duckdb.DuckDBPyConnection, query: str, *values: object) -> tuple[Any, ...]:
    return database.execute(query, values).fetchone() or ()


def _load(
    database: duckdb.DuckDBPyConnection, path: Path, scratch: Path
) -> tuple[list[tuple[str, str | None]], list[str]]:
    """Make the view `t`. No name from the data, of a file or a column, ever enters SQL."""
    if path.suffix.lower() == ".parquet":
        (scratch / "t").symlink_to(path.resolve())
        relation = database.read_parquet(str(scratch / "t"))
        relation.project(", ".join(f"#{n + 1} as c{n}" for n in range(len(relation.columns)))).create_view(
            "t"
        )
        return [
            (name, str(kind).lower()) for name, kind in zip(relation.columns, relation.types, strict=True)
        ], []
    sheet = normalise(path, scratch / "t")
    columns = {f"c{index}": "varchar" for index in range(len(sheet.columns))}
    database.read_csv(
        str(scratch / "t"), header=False, auto_detect=False, columns=columns, quotechar='"', escapechar='"'
    ).create_view("t")
    return [(name, None) for name in sheet.columns], sheet.concerns


def _column(
    database: duckdb.DuckDBPyConnection, column: str, declared: str | None, rows: int
) -> tuple[str, list[str]]:
    values = (
        f"(select {column}::varchar as v from t where not list_contains($1, "
        f"lower(coalesce({column}::varchar, ''))))"
    )
    counts = ", ".join(
        f"count(*) filter (regexp_full_match(v, ${index + 2}))" for index in range(len(_KINDS))
    )
    present, distinct, folded, zeros, low, high, *fits = _one(
        database,
        "select count(*), count(distinct v), count(distinct lower(v)), count(*) filter (regexp_full_match(v, '0\\d+')),"
        f" min(try_cast(v as double)), max(try_cast(v as double)), {counts} from {values}",
        [""] if declared else _MISSING,
        *(pattern for _, pattern, _ in _KINDS),
    )
    if not present:
        return "empty", ["every value is missing"] if rows else []
    doubts = []
    if present < rows:
        doubts.append(
            f"{rows - present:,} of {rows:,} values are missing{_words_for_missing(database, column, declared)}"
        )
    if distinct == 1 and present > 1:
        doubts.append("every value is the same")
    if folded < distinct:
        doubts.append("some values differ only in case")
    fits[0] = fits[0] if zeros else 0
    best = max(fits)
    kind, _, warning = _KINDS[fits.index(best)]
    if declared and declared != "varchar":
        kind = declared
    elif best == present:
        if warning:
            doubts.append(f"the values {warning}")
    else:
        if best >= 0.7 * present:
            doubts.append(f"{present - best:,} values are not {kind} like the rest")
        kind = "text"
    span = f", from {low:.10g} to {high:.10g}" if fits[2] == present and kind != "text" else ""
    return f"{kind}, {distinct:,} distinct{span}", doubts


def _words_for_missing(database: duckdb.DuckDBPyConnection, column: str, declared: str | None) -> str:
    """A word such as NA may be a value, as Namibia's code is."""
    if declared:
        return ""
    query = (
        f"select list(distinct {column}) from t where {column} != '' and list_contains($1, lower({column}))"
    )
    (words,) = _one(database, query, _MISSING)
    return f", unless {' or '.join(sorted(words))} is a real value there" if words else ""
