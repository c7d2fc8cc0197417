"""Delimited text as people and spreadsheets save it, rewritten as one plain CSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path

from towpath.contracts.text import preview
from towpath.language.encoding import encoding_of

_SAMPLE_BYTES = 4 << 20
_SAMPLE_ROWS = 500
_DELIMITERS = ",\t;|"
_FIGURES = re.compile(r"[-+]?[\d.,:/ -]*")


@dataclass
class Sheet:
    columns: list[str]
    concerns: list[str] = field(default_factory=list)


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t"):
        cells = [cell.strip().strip("\ufeff\u200b\x1a") for cell in row]
        if any(cells) and not cells[0].startswith("```"):
            yield cells


def _width(row: list[str]) -> int:
    return max(index for index, cell in enumerate(row) if cell) + 1


def _layout(sample: list[str]) -> tuple[str, int]:
    """The delimiter that gives the most rows one width above 1, and the index of the header among the rows."""

    def agreement(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in _rows(sample, delimiter) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    delimiter = max(_DELIMITERS, key=agreement)
    rows = list(_rows(sample, delimiter))
    usual = Counter(map(_width, rows)).most_common(1)[0][0]
    # A title above the header fills few cells, even where a spreadsheet pads it with delimiters.
    full = (
        i
        for i, row in enumerate(rows)
        if _width(row) >= usual and sum(map(bool, row)) * 2 > usual - (usual > 2)
    )
    first = next((index for index in full if not rows[index][0].startswith("# ")), 0)
    return delimiter, first - 1 if first and _is_a_short_header(rows[first - 1], rows[first]) else first


def _is_a_short_header(names: list[str], below: list[str]) -> bool:
    """A title has one cell, or stands above names. This has several names, and stands above data or lacks only one."""
    names = names[: _width(names)]
    if len(names) < 2 or any(map(_FIGURES.fullmatch, names)) or names[0].startswith("#"):
        return False
    return any(cell and _FIGURES.fullmatch(cell) for cell in below) or 2 < len(names) == _width(below) - 1


def _under_questions(questions: list[str], header: list[str]) -> list[str]:
    """A survey names a question once, above the first of its columns."""
    names, question = [], ""
    for above, name in zip_longest(questions[: len(header)], header, fillvalue=""):
        question = above or question
        names.append(": ".join(filter(None, (question, name))))
    return names


def _doubts_about(header: list[str], rows: list[list[str]]) -> list[str]:
    """Say where the header may be data, or the first row a second header."""

    def is_figure(row: list[str], column: int) -> bool:
        return column >= len(row) or _FIGURES.fullmatch(row[column]) is not None

    later = rows[1:] or rows
    numeric = [
        column
        for column in range(len(header))
        if sum(is_figure(row, column) and any(row[column : column + 1]) for row in later) > 0.8 * len(later)
    ]
    if numeric and all(header[column] and is_figure(header, column) for column in numeric):
        return [
            "it may have no header: the row taken for one has numbers where the others do, and is not counted"
        ]
    if numeric and len(rows) > 2 and not any(is_figure(rows[0], column) for column in numeric):
        return [
            f"its first row may be a second header, but is counted as data: {preview(', '.join(rows[0]), 600)}"
        ]
    return []


def normalise(source: Path, target: Path) -> Sheet:
    """Write the data rows alone to `target`, and say what was out of the ordinary."""
    with source.open("rb") as raw:
        encoding = encoding_of(raw.read(_SAMPLE_BYTES))
    csv.field_size_limit(1 << 26)
    with (
        source.open(encoding=encoding, errors="replace") as file,
        target.open("w", encoding="utf-8", newline="") as out,
    ):
        sample = list(islice(file, _SAMPLE_ROWS))
        hinted = bool(sample and re.match(r'"?sep=.', sample[0]))
        if not any(_rows(sample[hinted:], ",")):
            raise ValueError("it is empty")
        delimiter, above = _layout(sample[hinted:])
        file.seek(0)
        rows = islice(_rows(islice(file, hinted, None), delimiter), above, None)
        header = next(rows)
        sampled = list(_rows(sample[hinted:], delimiter))
        unnamed = Counter(map(_width, sampled)).most_common(1)[0][0] - _width(header)
        header += [""] * (_width(header) + unnamed - len(header))
        header = header[
            : max(
                _width(row) for row in (header, *_rows(sample[hinted:], delimiter)) if len(row) <= len(header)
            )
        ]
        odd = Counter[str]()
        writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_ALL)
        headless = all(map(_FIGURES.fullmatch, header))
        if headless:
            writer.writerow(header)
        for row in rows:
            if row[: len(header)] == header and not headless:
                odd["repeat the header, and are left out"] += 1
            elif re.fullmatch(r"(grand |sub)?totals?:?", row[0].lower()) and "" in row:
                odd["are totals, and are left out"] += 1
            elif _width(row) > len(header):
                odd["have more cells than the header, and are left out"] += 1
            else:
                if len(row) < len(header):
                    odd["have fewer cells than the header"] += 1
                writer.writerow((row + [""] * len(header))[: len(header)])
    concerns = [f"{count:,} rows {what}" for what, count in odd.items() if count]
    if unnamed > 0:
        concerns.append(
            f"its header has {unnamed} fewer names than its rows have cells; they are given to the first columns, "
            "but belong to the last if the rows have names, as R writes them"
        )
    if above and sum(map(bool, sampled[above - 1])) > 1 and len(set(header)) < len(header):
        header = _under_questions(sampled[above - 1], header)
        concerns.append("its header has two rows, whose names are joined")
        above_names = above - 1
    else:
        above_names = above
    if above_names:
        concerns.append(f"{above_names} lines stand above the header")
    if headless:
        concerns.append("it has no header")
    else:
        concerns += _doubts_about(header, sampled[above + 1 :])
    if encoding not in ("utf-8", "utf-8-sig"):
        concerns.append(f"it is encoded as {encoding}")
    if delimiter != ("	" if source.suffix.lower() == ".tsv" else ","):
        concerns.append(f"its delimiter is {delimiter!r}")
    names = [
        f"column {n + 1}" if headless or not cell else " ".join(cell.split()) for n, cell in enumerate(header)
    ]
    concerns += [f'the name "{name}" is used twice' for name, count in Counter(names).items() if count > 1]
    return Sheet(names, concerns)
