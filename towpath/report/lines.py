"""One line of a diff as a page shows it: highlighted, with its changed words marked and its long stretches folded."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

from markupsafe import Markup, escape

Span = tuple[int, int]
Token = tuple[str, str]
"""A class of Pygments', and the text that has it."""

_WORD = re.compile(r"\w+|\s+|.")
_ALIKE = 0.5
_LOOK_AHEAD = 8
_COMPARED_WORDS = 2000
"""Past this, all between the first and the last difference counts as changed, since comparing would take too long."""
_AROUND = 80
_FOLDED_FROM = 400
_ALL_NEW_FOLDED_FROM = 10_000


def changed_words(
    removed: list[str], added: list[str]
) -> tuple[list[list[Span] | None], list[list[Span] | None]]:
    """Give what changed in each line of a block. None means that the other side has no line like it."""
    old: list[list[Span] | None] = [None] * len(removed)
    new: list[list[Span] | None] = [None] * len(added)
    before, after = ([_WORD.findall(line) for line in side] for side in (removed, added))
    start = 0
    for index, words in enumerate(before):
        candidates = range(start, min(start + _LOOK_AHEAD, len(added)))
        likeness = {at: _likeness(removed[index], added[at], words, after[at]) for at in candidates}
        best = max(likeness, key=likeness.__getitem__, default=None)
        if best is not None and likeness[best] >= _ALIKE:
            old[index], new[best] = _differences(words, after[best])
            start = best + 1
    return old, new


def _likeness(old: str, new: str, old_words: list[str], new_words: list[str]) -> float:
    shared = Counter(old_words) & Counter(new_words)
    return 2 * sum(len(word) * count for word, count in shared.items()) / max(len(old) + len(new), 1)


def _differences(old: list[str], new: list[str]) -> tuple[list[Span], list[Span]]:
    head = _in_common(old, new)
    tail = _in_common(old[head:][::-1], new[head:][::-1])
    inner_old, inner_new = old[head : len(old) - tail], new[head : len(new) - tail]
    blocks = [(0, len(inner_old), 0, len(inner_new))]
    if len(inner_old) + len(inner_new) <= _COMPARED_WORDS:
        steps = SequenceMatcher(None, inner_old, inner_new).get_opcodes()
        blocks = [step[1:] for step in steps if step[0] != "equal"]
    old_at, new_at = ([0, *accumulate(map(len, words))][head:] for words in (old, new))
    return [(old_at[a], old_at[b]) for a, b, _, _ in blocks], [
        (new_at[a], new_at[b]) for _, _, a, b in blocks
    ]


def _in_common(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (ours, theirs) in pairs if ours != theirs), min(len(one), len(other)))


def as_html(tokens: Sequence[Token], changed: list[Span] | None) -> Markup:
    """An empty `changed` is for a line that is only context."""
    starts = [0, *accumulate(len(text) for _, text in tokens)]
    folds = dict(_folds(starts[-1], changed))
    marks = [(start, end) for start, end in changed or [] if start < end]
    line = "".join(text for _, text in tokens)
    cuts = sorted({*starts, *folds, *folds.values(), *(at for span in marks for at in span)})
    ends = set(folds.values())
    mark_starts = [start for start, _ in marks]
    parts = []
    for start, end in pairwise(cuts):
        if start in folds:
            hidden = f"{folds[start] - start:,} characters"
            parts.append(f'<details class="fold"><summary aria-label="{hidden}"></summary>')
        kind = tokens[bisect_right(starts, start) - 1][0]
        piece = f'<span class="{kind}">{escape(line[start:end])}</span>' if kind else escape(line[start:end])
        nearest = bisect_right(mark_starts, start) - 1
        parts.append(f"<mark>{piece}</mark>" if nearest >= 0 and start < marks[nearest][1] else piece)
        if end in ends:
            parts.append("</details>")
    return Markup("".join(parts))


def _folds(length: int, changed: list[Span] | None) -> list[Span]:
    """Only what has not changed is folded, except in a line that is all new and too long for anyone to read."""
    if changed is None:
        return [(_FOLDED_FROM, length - _AROUND)] if length > _ALL_NEW_FOLDED_FROM else []
    stretches = ((end, start) for (_, end), (start, _) in pairwise([(0, 0), *changed, (length, length)]))
    return [(start + _AROUND, end - _AROUND) for start, end in stretches if end - start > _FOLDED_FROM]
