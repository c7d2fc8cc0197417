"""Reading what test runners have reported. Untrusted code wrote it, so it is bounded and never believed to be valid."""

import contextlib
import io
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import iterparse
from pydantic import ValidationError

from towpath import catalog
from towpath.activities.runtime.beneath import Beneath
from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts import limits
from towpath.contracts.run.tests import Case, Outcome, Report


def read_report(own: Path, repository: Path, junit_files: list[str], prefer_junit: bool) -> Report | None:
    """`own` is the folder in which the hooks have left their files. None means that no runner reported."""
    reader = _Reader()
    hooked = [] if junit_files and prefer_junit else sorted(path.name for path in own.glob("reports/*.*"))
    if not (hooked or junit_files):
        return None
    sources = [Beneath(own, f"reports/{name}") for name in hooked]
    sources += [Beneath(repository, path) for path in junit_files]
    cases = (case for source in sources for case in _cases_in(source, reader.read(source), repository))
    report = Report.of(itertools.islice(cases, limits.TEST_RESULTS))
    # With a part missing, nothing could be said of which tests were lost.
    return None if reader.is_over or next(cases, None) else report


class _Reader:
    def __init__(self) -> None:
        self._room = limits.TEST_REPORTS
        self.is_over = False

    def read(self, file: Beneath) -> bytes:
        with contextlib.suppress(OSError):
            data = file.read(self._room + 1)
            self.is_over = self.is_over or len(data) > self._room
            self._room = max(self._room - len(data), 0)
            return b"" if self.is_over else data
        return b""


def _cases_in(file: Beneath, data: bytes, repository: Path) -> Iterable[Case]:
    kind = file.path.rpartition(".")[2]
    if kind == "jsonl":
        return _from_lines(data)
    if kind in catalog.table("runners")["logs"]:
        return _from_log(kind, as_text(data))
    return from_junit(data, repository)


def _from_lines(data: bytes) -> Iterator[Case]:
    for line in io.BytesIO(data):
        with contextlib.suppress(ValidationError):
            yield Case.model_validate_json(line)


def _from_log(kind: str, text: str) -> Iterator[Case]:
    table = catalog.table("runners")
    result, owner = (re.compile(table["logs"][kind][name]) for name in ("result", "owner"))
    group, *lines = text.split("\n")
    outcomes: dict[str, Outcome] = {}
    said = defaultdict(list)
    speaking = None
    for line in (line[:1000] for line in lines):
        if found := result.match(line):
            outcomes[found["name"]] = table["outcomes"][found["outcome"]]
        elif found := owner.match(line):
            speaking = found["name"]
        elif speaking:
            said[speaking].append(line)
    for name, outcome in outcomes.items():
        message = "\n".join(said[name]).strip() if outcome == "failed" else ""
        yield Case(id=f"{group}::{name}", outcome=outcome, message=message)


def from_junit(data: bytes, repository: Path) -> Iterator[Case]:
    """Give the cases as far as the XML is well formed. Entities are refused, since they can multiply."""
    modules: dict[str, tuple[str, str]] = {}
    with contextlib.suppress(ParseError, ValueError, LookupError):
        for _, element in iterparse(io.BytesIO(data)):
            if element.tag == "testcase":
                group = element.get("classname", "")[:500]
                if group not in modules:
                    modules[group] = _as_pytest_names(group, repository)
                yield _case_of(element, *modules[group])
                element.clear()


def _as_pytest_names(group: str, repository: Path) -> tuple[str, str]:
    """Give a class's file and its id. pytest writes `tests.test_io.TestTty` for `tests/test_io.py::TestTty`."""
    parts = group.split(".")
    for count in range(len(parts), 0, -1) if re.fullmatch(r"[\w-]+(\.[\w-]+)*", group) else ():
        file = "/".join(parts[:count]) + ".py"
        if Beneath(repository, file).is_regular():
            return file, "::".join([file, *parts[count:]])
    return "", group


def _case_of(element: Element, file: str, group: str) -> Case:
    faults = [child for child in element if child.tag in ("failure", "error")]
    outcome: Outcome = "passed" if element.find("skipped") is None else "skipped"
    line = element.get("line", "")
    return Case(
        id="::".join(filter(None, [group, element.get("name")])),
        outcome="failed" if faults else outcome,
        file=file or element.get("file", ""),
        line=int(line) if re.fullmatch("[0-9]{1,9}", line) else None,
        message="\n".join(f"{fault.get('message', '')}\n{fault.text or ''}".strip() for fault in faults),
    )
