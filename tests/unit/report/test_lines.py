"""Changed words are marked, and nothing of a line is ever lost or taken for markup."""

import html
import re

from hypothesis import given
from hypothesis import strategies as st

from towpath.report.lines import as_html, changed_words

LINES = st.lists(st.sampled_from(["a", "bb", " ", "<b>", "&", "é", "x" * 450]), max_size=8).map("".join)


@given(st.lists(LINES, max_size=3), st.lists(LINES, max_size=3))
def test_a_line_keeps_its_text_and_no_change_is_folded(removed, added):
    for lines, changes in zip((removed, added), changed_words(removed, added), strict=True):
        for line, changed in zip(lines, changes, strict=True):
            shown = as_html([("k", line[:3]), ("", line[3:])], changed)
            assert html.unescape(re.sub("<[^>]*>", "", shown)) == line
            assert not any("<mark>" in fold for fold in re.findall("<details.*?</details>", shown))


def test_a_line_is_compared_with_its_like_past_a_new_one():
    old, new = changed_words(["total = sum(parts, 0)"], ["# A remark", "total = sum(parts, 1)"])
    assert (old, new) == ([[(19, 20)]], [None, [(19, 20)]])
