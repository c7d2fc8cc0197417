"""Reading reports, and comparing them."""

import pytest

from towpath.activities.checks.comparison import compare
from towpath.activities.checks.known_failures import is_named
from towpath.activities.checks.reports import from_junit, read_report
from towpath.contracts import limits
from towpath.contracts.run.tests import Report

# The elements are those of Surefire's schema, which Gradle's reports have too.
SUREFIRE = """<?xml version="1.0" encoding="{}"?>
<testsuite name="app.CalcTest" tests="4">
  <properties><property name="java.version" value="17"/></properties>
  <testcase name="adds" classname="app.CalcTest" time="0.01"><system-out>café</system-out></testcase>
  <testcase name="divides()" classname="app.CalcTest"><error message="by zero">at Calc.java:7</error></testcase>
  <testcase name="later" classname="app.CalcTest"><skipped/></testcase>
  <testcase name="retried" classname="app.CalcTest"><flakyFailure message="once"/></testcase>
</testsuite>"""


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16", "ISO-8859-1"])
def test_junit_xml_is_read(encoding, tmp_path):
    report = Report.of(from_junit(SUREFIRE.format(encoding).encode(encoding), tmp_path))
    assert list(report.outcomes.values()) == ["passed", "failed", "skipped", "passed"]
    assert report.failures["app.CalcTest::divides()"].message == "by zero\nat Calc.java:7"


@pytest.mark.parametrize(
    "xml",
    [
        '<!DOCTYPE a [<!ENTITY x SYSTEM "file:///etc/passwd">]><a><testcase name="&x;"/></a>',
        '<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]><a><testcase name="&y;"/></a>',
        '<?xml version="1.0" encoding="none"?><a/>',
        "",
        "<a" * 1000,
    ],
)
def test_xml_that_is_broken_or_has_entities_gives_nothing(xml, tmp_path):
    assert list(from_junit(xml.encode(), tmp_path)) == []


def test_links_are_not_followed_and_too_much_is_no_report(tmp_path, monkeypatch):
    (tmp_path / "reports").mkdir()
    (tmp_path / "outside").write_text('{"id": "outside", "outcome": "passed"}\n')
    (tmp_path / "reports/a.jsonl").symlink_to(tmp_path / "outside")
    (tmp_path / "reports/b.jsonl").write_text('{"id": "own", "outcome": "passed"}\n{"id": 1}\n{"id": "cut')
    assert read_report(tmp_path, tmp_path, [], False).outcomes == {"own": "passed"}
    monkeypatch.setattr(limits, "TEST_REPORTS", 10)
    assert read_report(tmp_path, tmp_path, [], False) is None


@pytest.mark.parametrize(
    ("before", "now", "lost", "new"),
    [
        ("a::x a::y", "a::x", "a::y", ""),
        ("a::x", "a::x- a::z", "a::x", "a::z"),
        ("a::x", "b::C::x", "", ""),
        ("a::x", "a::y a::z", "", "a::y"),
        ("a::x", "b::y", "a::x", "b::y"),
        ("gutted::x", "gutted::y", "gutted::x", "gutted::y"),
        ("gutted::x[1] gutted::x[2]", "gutted::x[7] gutted::x[8]", "", ""),
        ("a::x-", "", "", ""),
    ],
)
def test_a_test_is_lost_unless_another_stands_for_it(before, now, lost, new):
    def report(text):
        return Report(
            outcomes={one.rstrip("-"): "skipped" if one[-1] == "-" else "passed" for one in text.split()}
        )

    found = compare(report(before), report(now), lambda test: not test.startswith("gutted"))
    assert (found.lost, found.new) == (lost.split(), new.split())


@pytest.mark.parametrize(
    ("test", "task", "named"),
    [
        ("t.py::test_parse", "Make test_parse pass.", True),
        ("t.py::test_parse", "Make test_parse_negative pass", False),
        ("t.py::test_parse[1]", "Fix `test_parse`", True),
        ("t.py::test_parse[1]", "Fix test_parse[2]", False),
        ("t.It.test_parse", "Fix test_parse", True),
        ("a.js::it > reads a file", 'Mend "reads a file"', True),
        ("a.js::it > works", "See that it works", False),
    ],
)
def test_a_task_names_a_test_by_its_own_name(test, task, named):
    assert is_named(test, task) == named
