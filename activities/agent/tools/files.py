"""Reading and editing files, whatever their line endings."""

import contextlib
import difflib
import re
from collections.abc import Mapping
from pathlib import Path

from towpath.activities.agent.tools.declarations import EditFile, ReadFile, ToolError, WriteFile
from towpath.activities.agent.tools.long_results import PAGE
from towpath.activities.agent.tools.results import ToolResult
from towpath.activities.agent.tools.text_file import NotText, Text, read_bytes
from towpath.contracts import limits
from towpath.contracts.text import encodable

_LONGEST_LINE = 4000
_IMAGE_SIGNS = (b"\x89PNG\r\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")
_SLACK = 200
_CUT_LINE = re.compile(r"\[[\d,]+ more characters; read on with offset \d+ and column \d+\]")
_OUR_MARKS = re.compile(
    r"\[[\d,]+ more characters[\];]|\[Lines \d+ to \d+ of \d+\.|\[\.\.\. [\d,]+ characters left out\. read_"
)


def read_file(path: Path, call: ReadFile) -> ToolResult:
    data = read_bytes(path, call.path)
    if data.startswith(_IMAGE_SIGNS) or (path.suffix.lower() in (".webp", ".bmp") and b"\0" in data[:64]):
        return ToolResult("", [data])
    file = Text.of(data, call.path, call.encoding)
    if not file.text:
        return ToolResult("(the file is empty)")
    lines = [line.removesuffix("\r") for line in file.text.removesuffix("\n").split("\n")]
    first = max(call.offset, 1)
    if first > len(lines):
        raise ToolError(f"{call.path} has only {len(lines)} lines.")
    if call.column:
        page = [_numbered(first, lines[first - 1], call.column, PAGE - 200)]
    else:
        page = _page(lines, first, call.limit)
    if file.doubt:
        page.append(f"[{file.doubt}]")
    return ToolResult("\n".join(page).replace("\0", "␀"))


def _page(lines: list[str], first: int, limit: int) -> list[str]:
    page = []
    size = 0
    for number, line in enumerate(lines[first - 1 : first - 1 + limit], first):
        shown = _numbered(number, line, 0, _LONGEST_LINE)
        size += len(shown) + 1
        if size > PAGE:
            break
        page.append(shown)
    last = first + len(page) - 1
    if last < len(lines):
        page.append(f"[Lines {first} to {last} of {len(lines)}. Go on with offset {last + 1}.]")
    return page


def _numbered(number: int, line: str, column: int, most: int) -> str:
    end = column + most
    rest = f" [{len(line) - end:,} more characters; read on with offset {number} and column {end}]"
    return f"{number}\t{line[column:end]}{rest if len(line) > end else ''}"


def write_file(path: Path, call: WriteFile, secrets: Mapping[str, str]) -> str:
    content = encodable(call.content)
    if path.exists() and not path.is_file():
        raise ToolError(f"{call.path} is not a regular file.")
    before = Text.of(b"", call.path, call.encoding)
    if path.exists() and path.stat().st_size <= limits.EDITABLE_FILE:
        with contextlib.suppress(NotText):
            before = Text.of(path.read_bytes(), call.path, call.encoding)
    if before.text.count("\r\n") * 2 > before.text.count("\n") and "\r" not in content:
        content = content.replace("\n", "\r\n")
    if any(f"[${name}]" in content and value in before.text for name, value in secrets.items()):
        raise ToolError(
            "Nothing was changed: the file holds a secret that you see only as a mask. Use edit_file."
        )
    _require_whole(before.text, content)
    data = before.encode(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    _save(path, data)
    return f"Wrote {len(data):,} bytes to {call.path}."


def _require_whole(before: str, after: str) -> None:
    """Refuse text that was copied from a view of the file which left something out."""
    old, new = set(before.splitlines()), set(after.splitlines())
    # A line that comes back about as long as it was shown, and without its end, was copied and perhaps edited.
    as_shown = [line for line in new - old if abs(len(line) - _LONGEST_LINE) <= _SLACK]
    is_cut = any(
        len(line) > _LONGEST_LINE + 1 and any(_lost_its_end(line, one) for one in as_shown)
        for line in old - new
    )
    marks = _OUR_MARKS if len(before) > _LONGEST_LINE else _CUT_LINE
    gained = len(marks.findall(after)) > len(marks.findall(before))
    if is_cut or gained or ("\0" in before and after.count("␀") > before.count("␀")):
        raise ToolError(
            "Nothing was changed: that text has a part of the file only as it was shown to you, cut short or marked. "
            "Change just what you mean to with edit_file, or first read the rest with `offset` and `column`."
        )


def _lost_its_end(line: str, written: str) -> bool:
    return written == line[:_LONGEST_LINE] or len(line) > len(written) + _SLACK


def edit_file(path: Path, call: EditFile) -> str:
    file = Text.of(read_bytes(path, call.path), call.path, call.encoding)
    old = call.old.replace("\r\n", "\n")
    new = encodable(call.new)
    if call.old == call.new:
        raise ToolError("`old` and `new` are the same.")
    # The model sees no carriage returns, and sees bytes that are not text as U+FFFD.
    pattern = r"(?:\r\n|(?<!\r)\n)".join(
        re.escape(line).replace("\ufffd", "[\ufffd\udc80-\udcff]") for line in old.split("\n")
    )
    found = list(re.finditer(pattern, file.text))
    if not found:
        raise ToolError(f"`old` is not in {call.path}. {file.doubt or _nearest(file.text, old)}")
    lines = ", ".join(str(file.text.count("\n", 0, match.start()) + 1) for match in found[:10])
    if len(found) > 1 and not call.replace_all:
        raise ToolError(
            f"`old` is in {call.path} {len(found)} times, at lines {lines}. Give "
            "more of the text around it, or set replace_all."
        )
    changed = re.sub(pattern, lambda match: _with_endings(match, new), file.text)
    _require_whole(file.text, changed)
    _save(path, file.encode(changed))
    noun = "lines" if len(found) > 1 else "line"
    return f"Edited {call.path} at {noun} {lines}."


def _with_endings(match: re.Match[str], new: str) -> str:
    """Lines that the edit leaves alone keep their own ending; new ones take that of their neighbour."""
    # A line that the model copied gets back the bytes that it saw as U+FFFD.
    originals = {encodable(line): line for line in re.split(r"\r?\n", match[0])}
    new = "\n".join(originals.get(line, line) for line in new.split("\n"))
    if "\r" in new:
        return new
    text = match.string
    nearby = text.find("\n", match.start())
    nearby = text.rfind("\n") if nearby < 0 else nearby
    ending = "\r\n" if nearby > 0 and text[nearby - 1] == "\r" else "\n"
    before = re.findall(r"(.*?)(\r?\n)", match[0])
    *after, rest = new.split("\n")
    same = difflib.SequenceMatcher(None, [line for line, _ in before], after, autojunk=False)
    lines = []
    for kind, start, end, first, last in same.get_opcodes():
        for step, line in enumerate(after[first:last]):
            ending = before[start + step][1] if start + step < end else ending
            lines.append((before[start + step][0] if kind == "equal" else line) + ending)
    return "".join(lines) + rest


def _nearest(text: str, old: str) -> str:
    lines = text.replace("\r\n", "\n").split("\n")
    wanted = max(old.split("\n"), key=lambda line: len(line.strip())).strip()[:300]
    stripped = [line.strip()[:300] for line in lines[:20_000]]
    close = difflib.get_close_matches(wanted, stripped, n=1)
    if not close:
        return "Nothing like it is there either; read the file again."
    start = max(
        stripped.index(close[0]) - next(i for i, line in enumerate(old.split("\n")) if wanted in line), 0
    )
    shown = "\n".join(
        _numbered(n, line, 0, 500)
        for n, line in enumerate(lines[start : start + min(old.count("\n") + 1, 30)], start + 1)
    )
    spacing = " It differs only in whitespace." if "".join(old.split()) in "".join(text.split()) else ""
    return f"The nearest text is below.{spacing}\n{shown}"


def _save(path: Path, data: bytes) -> None:
    """Write the file in place, which keeps its mode. A read-only file is made writable for the moment."""
    mode = path.stat().st_mode if path.exists() else None
    if mode is not None:
        path.chmod(mode | 0o200)
    path.write_bytes(data)
    if mode is not None:
        path.chmod(mode)
