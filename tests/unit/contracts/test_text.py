"""Text that is safe to show."""

from hypothesis import given
from hypothesis import strategies as st

from towpath.contracts.text import printable


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_printable_text_holds_no_control_character(text):
    assert not any(
        (ord(one) < 32 and one not in "\n\t") or 127 <= ord(one) < 160 or one == "\u202e"
        for one in printable(text)
    )
