"""The table of error codes is complete, and the manual has it."""

import ast
from pathlib import Path

from towpath.contracts.error_codes import ERROR_CODES, as_markdown
from towpath.contracts.errors import InvalidInput, Refused, error_for, exception_for

ROOT = Path(__file__).parents[3]
# Where each of these takes its code.
CODE_ARGUMENT = {"Refused": 1, "InvalidInput": 1, "InvalidFile": 1, "error_for": 0, "failure": 0}


def codes_in(file):
    for call in ast.walk(ast.parse(file.read_text())):
        if not isinstance(call, ast.Call):
            continue
        name = ast.unparse(call.func).rpartition(".")[2]
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        if name in CODE_ARGUMENT:
            given = call.args[CODE_ARGUMENT[name] :][:1]
        elif name == "Stop" and getattr(keywords.get("kind"), "value", None) == "failed":
            given = [keywords["code"]]
        else:
            continue
        yield from (code.value for code in given if isinstance(code, ast.Constant))


def test_every_code_in_the_source_is_in_the_table():
    folders = ("activities", "contracts", "workflows", "workers", "towpath")
    used = {code for folder in folders for file in (ROOT / folder).rglob("*.py") for code in codes_in(file)}
    assert len(used) > 50 and used - ERROR_CODES.keys() == set()


def test_a_code_decides_the_exception_and_whether_to_retry():
    assert type(exception_for(error_for("unknown_base", ""))) is InvalidInput
    assert type(exception_for(error_for("from_a_later_release", ""))) is Refused
    assert error_for("timeout", "").retryable and not error_for("rejected", "").retryable


def test_the_manual_has_the_table():
    assert as_markdown() in (ROOT / "docs/errors.md").read_text()
