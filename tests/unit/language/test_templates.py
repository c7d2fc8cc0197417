import contextlib
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from towpath import catalog
from towpath.contracts.errors import InvalidFile, InvalidInput
from towpath.language.loading import load_pipeline
from towpath.language.templates import fill, render, render_command

HOSTILE = st.text("'\"\\$`(){}; \n*!a%#", max_size=20)


@given(
    HOSTILE,
    st.sampled_from(["{{ v }}", "'{{ v }}'", '"{{ v }}"', '"$(printf %s {{ v }}.)"', "{{ v | string }}"]),
)
def test_a_value_reaches_a_command_as_one_untouched_word(value, spelling):
    command, variables = render_command(f"# it's $# a comment\nprintf '<%s>' {spelling}", {"v": value})
    printed = subprocess.run(
        ["/bin/bash", "-c", command], env=variables, capture_output=True, text=True
    ).stdout
    assert printed == (f"<{value}.>" if "$(" in spelling else f"<{value}>")


@given(st.text(max_size=30) | st.just("{{ 7 * 7 }}{% raw %}"))
def test_a_value_is_never_read_as_a_template(value):
    assert render("<{{ v }}>", {"v": value}) == f"<{value}>"
    assert fill({"a": ["{{ v }}"]}, {"v": value}) == {"a": [value]}


@pytest.mark.parametrize(
    "template",
    [
        "{{ ''.__class__.__mro__ }}",
        "{{ 'x' * 10**9 }}",
        "{{ 9 ** 99999 }}",
        "{{ nope }}",
        "{{ v.append(1) }}",
    ],
)
def test_a_template_cannot_leave_its_sandbox_or_its_size(template):
    with pytest.raises(InvalidInput):
        render(template, {"v": []})


@settings(max_examples=150)
@given(st.data())
def test_a_damaged_file_gives_problems_and_never_a_crash(data):
    lines = catalog.pipelines()["implement"].decode().split("\n")
    for _ in range(data.draw(st.integers(1, 3))):
        index = data.draw(st.integers(0, len(lines) - 1))
        key, colon, _ = lines[index].partition(":")
        lines[index] = (
            key
            + colon
            + " "
            + data.draw(st.sampled_from(["", "3", "[]", "{}", "[3]", "{a: []}", "end", "x", "*build"]))
        )
    with contextlib.suppress(InvalidFile):
        assert load_pipeline("p", "\n".join(lines).encode()).steps
