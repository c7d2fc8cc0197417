"""Showing long lines cut short, and keeping a model from writing them back that way."""

import re

from towpath.activities.connections.tool_result import ToolError

LONGEST_LINE = 4000
_SLACK = 200
_CUT_LINE = re.compile(r"\[[\d,]+ more characters; read on with offset \d+ and column \d+\]")
_OUR_MARKS = re.compile(
    r"\[[\d,]+ more characters[\];]|\[Lines \d+ to \d+ of \d+\.|\[\.\.\. [\d,]+ characters left out\. read_"
)


def numbered(number: int, line: str, column: int, most: int) -> str:
    end = column + most
    rest = f" [{len(line) - end:,} more characters; read on with offset {number} and column {end}]"
    return f"{number}\t{line[column:end]}{rest if len(line) > end else ''}"


def require_whole(before: str, after: str) -> None:
    """Refuse text that was copied from a view of the file which left something out."""
    old, new = set(before.splitlines()), set(after.splitlines())
    # A line that comes back about as long as it was shown, and without its end, was copied and perhaps edited.
    as_shown = [line for line in new - old if abs(len(line) - LONGEST_LINE) <= _SLACK]
    is_cut = any(
        len(line) > LONGEST_LINE + 1 and any(_lost_its_end(line, one) for one in as_shown)
        for line in old - new
    )
    marks = _OUR_MARKS if len(before) > LONGEST_LINE else _CUT_LINE
    gained = len(marks.findall(after)) > len(marks.findall(before))
    if is_cut or gained or ("\0" in before and after.count("␀") > before.count("␀")):
        raise ToolError(
            "Nothing was changed: that text has a part of the file only as it was shown to you, cut short or marked. "
            "Change just what you mean to with edit_file, or first read the rest with `offset` and `column`."
        )


def _lost_its_end(line: str, written: str) -> bool:
    return written == line[:LONGEST_LINE] or len(line) > len(written) + _SLACK
