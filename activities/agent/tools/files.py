"""Reading and editing text files, whatever their encoding and line endings."""

import codecs
import difflib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from towpath.activities.agent.tools.declarations import EditFile, ReadFile, ToolError, WriteFile
from towpath.contracts import limits
from towpath.contracts.text import encodable
from towpath.language.encoding import encoding_of

_LONGEST_LINE = 4000
# Python reads UTF-16 and UTF-32 in either byte order, but writes them little-endian unless it is told.
_BIG_ENDIAN = {codecs.BOM_UTF16_BE: "utf-16-be", codecs.BOM_UTF32_BE: "utf-32-be"}
_PAGE = limits.TOOL_RESULT - 1000


@dataclass(frozen=True)
class Text:
    """A file's characters, and how to turn them back into exactly its bytes."""

    text: str
    encoding: str = "utf-8"
    mark: bytes = b""

    @classmethod
    def read(cls, path: Path, name: str) -> Self:
        if path.is_dir():
            raise ToolError(f"{name} is a folder; use list_files.")
        if not path.exists():
            raise ToolError(f"{name} does not exist.")
        if not path.is_file():
            raise ToolError(f"{name} is not a regular file.")
        if path.stat().st_size > limits.EDITABLE_FILE:
            raise ToolError(
                f"{name} is over {limits.EDITABLE_FILE // limits.MIB} MiB. Use bash to work with part of it."
            )
        data = path.read_bytes()
        encoding = encoding_of(data)
        try:
            text = data.decode(encoding, "surrogateescape")
        except UnicodeDecodeError:
            raise ToolError(f"{name} is not valid {encoding}.") from None
        if "\0" in text[:8000]:
            raise ToolError(f"{name} is a binary file of {len(data):,} bytes.")
        for mark, ordered in _BIG_ENDIAN.items():
            if data.startswith(mark):
                return cls(text, ordered, mark)
        return cls(text, encoding)

    def encode(self, text: str) -> bytes:
        if text.count("\ufffd") > self.text.count("\ufffd") and encodable(self.text) != self.text:
            raise ToolError(
                "That would overwrite bytes that you see only as \ufffd. Leave those lines alone, or use bash."
            )
        try:
            return self.mark + text.encode(self.encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file is in {self.encoding}, which has no {text[error.start]!a}. Use an escape."
            ) from None


def read_file(path: Path, call: ReadFile) -> str:
    file = Text.read(path, call.path)
    if not file.text:
        return "(the file is empty)"
    lines = file.text.removesuffix("\n").split("\n")
    first = max(call.offset, 1)
    if first > len(lines):
        raise ToolError(f"{call.path} has only {len(lines)} lines.")
    page = []
    size = 0
    for number, line in enumerate(lines[first - 1 : first - 1 + call.limit], first):
        cut = f" [{len(line) - _LONGEST_LINE:,} more characters]" if len(line) > _LONGEST_LINE else ""
        shown = f"{number}\t{line[:_LONGEST_LINE].removesuffix(chr(13))}{cut}"
        size = size + len(shown) + 1
        if size > _PAGE:
            break
        page.append(shown)
    last = first + len(page) - 1
    if last < len(lines):
        page.append(f"[Lines {first} to {last} of {len(lines)}. Go on with offset {last + 1}.]")
    return "\n".join(page).replace("\0", "␀")


def write_file(path: Path, call: WriteFile) -> str:
    content = encodable(call.content)
    if path.exists() and not path.is_file():
        raise ToolError(f"{call.path} is not a regular file.")
    try:
        before = Text.read(path, call.path)
    except ToolError:
        before = Text("")
    if before.text.count("\r\n") * 2 > before.text.count("\n") and "\r" not in content:
        content = content.replace("\n", "\r\n")
    data = before.encode(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    _save(path, data)
    return f"Wrote {len(data):,} bytes to {call.path}."


def edit_file(path: Path, call: EditFile) -> str:
    file = Text.read(path, call.path)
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
        raise ToolError(f"`old` is not in {call.path}. {_nearest(file.text, old)}")
    lines = ", ".join(str(file.text.count("\n", 0, match.start()) + 1) for match in found[:10])
    if len(found) > 1 and not call.replace_all:
        raise ToolError(
            f"`old` is in {call.path} {len(found)} times, at lines {lines}. Give "
            "more of the text around it, or set replace_all."
        )
    _save(path, file.encode(re.sub(pattern, lambda match: _with_endings(match, new), file.text)))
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
        f"{n}\t{line[:500]}"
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
