"""Has pytest and unittest report each test to Towpath. A check's Python loads this as it starts, from PYTHONPATH.

It runs in the project's own Python, from 3.7 on, and imports nothing until a test runner is imported.
A failure that `known.txt` lists is reported, and is then made an expected one, so that the rest of the check goes on.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

HOOKS = os.path.dirname(os.path.abspath(__file__))
REPORTS = os.path.join(os.path.dirname(HOOKS), "reports")


class Report:
    def __init__(self) -> None:
        self.file = os.open(
            os.path.join(REPORTS, f"python-{os.urandom(6).hex()}.jsonl"), os.O_WRONLY | os.O_CREAT
        )
        with open(os.path.join(HOOKS, "known.txt"), encoding="utf-8") as known:
            self.known = set(known.read().splitlines())
        # Tests may replace these while they run.
        self.write = os.write
        self.encode = __import__("json").JSONEncoder().encode

    @classmethod
    def claim(cls) -> Report | None:
        """Only the outermost runner reports. Runners that its tests start, and its own workers, do not."""
        own = os.environ.pop("TOWPATH_PYTEST", None)
        if own is None:
            return None
        for name, part in (("PYTEST_ADDOPTS", own), ("PYTHONPATH", HOOKS)):
            rest = os.environ.pop(name, "").replace(part, "").strip(" " + os.pathsep)
            if rest:
                os.environ[name] = rest
        return cls()

    def add(self, test: str, outcome: str, file: str, line: int | None = None, message: str = "") -> bool:
        """Tell whether it is a failure that may be let pass."""
        case = {"id": test, "outcome": outcome, "file": file, "line": line, "message": message[-4000:]}
        self.write(self.file, (self.encode(case) + "\n").encode())
        return outcome == "failed" and bool(self.known & {test, "*"})


def watch_pytest(config: Any) -> None:
    main = config._prepareconfig

    def prepare(args: Any = None, plugins: Any = None, **more: Any) -> Any:
        report = Report.claim()
        return main(args, [*(plugins or []), pytest_plugin(report)] if report else plugins, **more)

    config._prepareconfig = prepare


def pytest_plugin(report: Report) -> object:
    hookimpl = sys.modules["_pytest.config"].hookimpl

    class Towpath:
        @hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
        def pytest_runtest_logreport(self, report: Any) -> Iterator[None]:
            if report.outcome in ("failed", "skipped") or (report.outcome, report.when) == ("passed", "call"):
                note(report)
            yield

        @hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
        def pytest_collectreport(self, report: Any) -> Iterator[None]:
            if report.failed:
                note(report)
            yield

    def note(result: Any) -> None:
        file = result.nodeid.partition("::")[0]
        crash = getattr(result.longrepr, "reprcrash", None)
        line = crash.lineno if crash and str(crash.path).endswith(file) else None
        if report.add(
            result.nodeid, result.outcome, file, line, result.longreprtext if result.failed else ""
        ):
            result.outcome = "skipped"
            if result.when == "collect":
                result.longrepr = (file, 0, "a known failure")
            else:
                result.wasxfail = "a known failure"

    return Towpath()


def watch_unittest(runner: Any) -> None:
    make_result = runner.TextTestRunner._makeResult

    def make(self: Any) -> Any:
        result = make_result(self)
        report = Report.claim()
        if report:
            for name in (
                "addSuccess",
                "addSkip",
                "addExpectedFailure",
                "addFailure",
                "addError",
                "addSubTest",
            ):
                setattr(result, name, unittest_watcher(report, result, name))
        return result

    runner.TextTestRunner._makeResult = make


def unittest_watcher(report: Report, result: Any, name: str) -> Any:
    original = getattr(result, name)
    expect = result.addExpectedFailure

    def watch(test: Any, *details: Any) -> Any:
        failed = name in ("addFailure", "addError", "addSubTest")
        if name == "addSubTest" and details[1] is None:
            return original(test, *details)
        module = sys.modules.get(type(test).__module__)
        file = os.path.relpath(getattr(module, "__file__", None) or ".")
        message = result._exc_info_to_string(details[-1], test) if failed else ""
        outcome = "failed" if failed else "passed" if name == "addSuccess" else "skipped"
        if report.add(test.id(), outcome, "" if file.startswith(".") else file, None, message):
            return expect(test, details[-1])
        return original(test, *details)

    return watch


class Watcher:
    """Finds no module itself. It has a runner's module watched as soon as that is loaded."""

    def __init__(self) -> None:
        self.waiting = {"_pytest.config": watch_pytest, "unittest.runner": watch_unittest}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        watch = self.waiting.pop(name, None)
        if watch is None:
            return None
        found = (finder.find_spec(name, path) for finder in sys.meta_path if hasattr(finder, "find_spec"))
        spec = next(filter(None, found), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_watch(module: Any) -> None:
                load(module)
                if module.__name__ == name:
                    watch(module)

            spec.loader.exec_module = load_and_watch  # type: ignore[method-assign]
        return spec


def start() -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != HOOKS]
    if "TOWPATH_PYTEST" in os.environ:
        # Source that exits as it is imported leaves no report, so Towpath is told that there might have been one.
        os.close(os.open(os.path.join(REPORTS, "started"), os.O_WRONLY | os.O_CREAT))
        sys.meta_path.insert(0, Watcher())
    # This file has hidden the Python's own, if it has one.
    own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = own


if __name__ == "sitecustomize":
    start()
