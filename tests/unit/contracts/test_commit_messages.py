import pytest
from hypothesis import given
from hypothesis import strategies as st

from towpath.contracts.commit_messages import (
    closing_nothing,
    closing_references,
    from_task,
    meant_to_close,
    peoples_subjects,
    proposed_in,
    quoting_mentions,
    without_proposal,
)
from towpath.contracts.pipeline.project import CommitSettings


@pytest.mark.parametrize(
    ("account", "message"),
    [
        ("Done.", None),
        ("Done. <commit> </commit>", None),
        (
            "Done.\n```\n<commit>\n  Fix it\n  At once. [skip ci]\n</commit>\n```",
            "Fix it\n\nAt once. (skip ci)",
        ),
        ("Done. <commit>Fix it\n\nReviewed-by: Ada\nTowpath-Run: other</commit>", "Fix it"),
    ],
)
def test_an_agents_message_is_found_and_claims_nothing(account, message):
    assert (proposed_in(account), without_proposal(account)) == (message, "Done.")


def test_a_long_task_is_cut_at_a_sentence_or_a_word():
    assert from_task("The parser crashes on empty files. " + "Make it stop. " * 5).startswith(
        "The parser crashes on empty files\n\nMake"
    )
    assert from_task("word " * 30).split("\n")[0] == ("word " * 14).strip() + "…"


@given(
    st.lists(
        st.sampled_from(
            ["Fixes", "closed:", "**resolves**", "#1", "#2", "a/b#3", "https://x.test/a/b/issues/4", "\n"]
        )
    )
)
def test_only_the_issues_that_a_person_named_are_closed(words):
    assert set(closing_references(closing_nothing(" ".join(words), but=["#1"]))) <= {"#1"}


@pytest.mark.parametrize("trailers", [{"Refs": 12}, [{"Refs": 12}], ["Refs: 12"], "Refs: 12"])
def test_trailers_are_read_however_yaml_gives_them(trailers):
    assert CommitSettings(trailers=trailers).trailers == ["Refs: 12"]


@pytest.mark.parametrize("branch", ["bot", "-x/{id}", "a b/{id}", "a..b/{id}", "{id}.lock", "bot//{id}"])
def test_a_branch_pattern_must_give_each_run_a_valid_name(branch):
    with pytest.raises(ValueError, match="bot/"):
        CommitSettings(branch=branch)


@pytest.mark.parametrize(
    ("text", "closed"),
    [
        ("Fixes #1", ["#1"]),
        ("Strip the tab. This closes #1, and fixes #2", ["#1", "#2"]),
        ("Strip the tab (fixes #1)", ["#1"]),
        ("Do not close #12 yet", []),
        ("The commit that fixed #3 broke this. Reopen #3", []),
    ],
)
def test_only_a_plain_statement_closes_an_issue(text, closed):
    assert meant_to_close(text) == closed


def test_mentions_are_quoted_and_addresses_are_not():
    assert quoting_mentions("Ask @ada, a@b.org, `@cache`") == "Ask `@ada`, a@b.org, `@cache`"


@pytest.mark.parametrize(
    "task",
    [
        "---\ntitle: 'Add dates'\nlabels: [a]\n---\nWhy",
        "---\nid: 1\n---\n\n# Add dates\n\nWhy",
        "Add dates\n===\nWhy",
    ],
)
def test_a_task_files_title_is_the_subject(task):
    assert from_task(task) == "Add dates\n\nWhy"


def test_subjects_to_imitate_are_peoples_and_have_no_numbers():
    log = "dependabot[bot] <a@b>\tBump x\nAda Abbott <c@d>\tfix: dates (#294)\nrenovate <e@f>\tUpdate y"
    assert peoples_subjects(log) == ["fix: dates"]
