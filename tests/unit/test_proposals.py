"""Launch blocks in an assistant's message."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from towpath import parse_proposals


def block(body, tag="launch"):
    return f"```{tag}\n{body}\n```\n"


def test_blocks_are_lifted_in_order_ids_read_alike_and_unknown_keys_dropped():
    example = f"````markdown\n{block('{}')}````\n"
    first = block(
        '{"version": 1, "specs": [12, "12", "#12", {"id": "#13", "needs": [12], "x": 1}], "repaired": true}'
    )
    second = block("{specs: [#7, 'a',], mode: 'integrate', budget: 9}", "towpath-launch").replace(
        "\n", "\r\n"
    )
    found = parse_proposals(f"Here.\n{first}{example}{second}Done.")
    assert found.text == f"Here.\n{example}Done." and not found.rejections and not found.pending
    assert [[(one.id, one.needs) for one in proposal.specs] for proposal in found.proposals] == [
        [("12", []), ("13", ["12"])],
        [("7", []), ("a", [])],
    ]
    assert [(one.mode, one.repaired) for one in found.proposals] == [("stack", False), ("integrate", True)]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("launch it " * 50, "invalid_json"),
        ('{"specs": [1]} {"specs": [2]}', "invalid_json"),
        ('{"specs": [{"id": 1, "task": "a"}, {"id": "#1", "task": "b"}]}', "invalid_spec"),
        ("[12]", "not_an_object"),
        ('{"version": 2, "specs": [1]}', "unsupported_version"),
        ('{"version": true, "specs": [1]}', "unsupported_version"),
        ('{"specs": []}', "no_specs"),
        ('{"specs": [1], "mode": ["fast"]}', "invalid_mode"),
        ('{"specs": [true]}', "invalid_spec"),
        ('{"specs": [1], "pipeline": "../x.yaml"}', "invalid_spec"),
    ],
)
def test_a_rejection_has_its_reason_and_a_short_excerpt(body, reason):
    (rejection,) = parse_proposals(block(body)).rejections
    assert rejection.reason == reason and rejection.excerpt[:5] == body[:5] and len(rejection.excerpt) <= 160


def test_an_open_fence_is_pending_while_streaming_and_truncated_after():
    message = "Ready.\n" + block('{"specs": [1]}') + "Go?"
    for end in range(len(message) + 1):
        found = parse_proposals(message[:end], streaming=True)
        assert "Ready.\nGo?".startswith(found.text) and not found.rejections
    assert parse_proposals(message[:22], streaming=True).pending
    assert [one.reason for one in parse_proposals(message[:22]).rejections] == ["truncated"]


@given(
    st.lists(
        st.sampled_from(["```launch\n", "```\n", "~~~\n", '{"specs":', "[1", "]}", "\n", "\ud800"])
        | st.text(max_size=5)
    ),
    st.booleans(),
)
def test_any_message_is_read_and_one_with_no_block_is_left_alone(parts, streaming):
    found = parse_proposals(text := "".join(parts), streaming=streaming)
    assert all(len(one.excerpt) <= 160 for one in found.rejections)
    assert streaming or "```launch" in text or found.text == text
