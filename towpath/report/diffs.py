"""A diff as a page shows it: by file, with numbered and highlighted lines."""

import codecs
import functools
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pygments
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.util import ClassNotFound
from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchSet

from towpath.contracts.text import clip, encodable, printable

_LONGEST_LINE = 2000
_HIGHLIGHTED = 200_000
"""The characters of one file's diff past which it is shown in plain."""
_FORMATTER: "HtmlFormatter[str]" = HtmlFormatter(nowrap=True)


@dataclass(frozen=True)
class Row:
    mark: str
    """`+`, `-`, a space, or `@` for the head of a hunk and for git's own remarks."""
    old: int | None
    new: int | None
    html: Markup


@dataclass(frozen=True)
class FileDiff:
    path: str
    note: str
    """What happened to the file besides its lines, such as a rename."""
    added: int
    removed: int
    text: str

    @property
    def length(self) -> int:
        return self.text.count("\n")

    def rows(self) -> list[Row]:
        parsed = _parsed(self.text)
        if parsed is None:
            return [Row("@", None, None, escape(_shown(line))) for line in self.text.split("\n")]
        name = posixpath.basename(self.path) if len(self.text) < _HIGHLIGHTED else ""
        lexer = _lexer_for(f"a{posixpath.splitext(name)[1]}" if "." in name else name)
        return [row for hunk in parsed for row in _rows(hunk, lexer)]


def by_file(diff: str) -> list[FileDiff]:
    """Each file is read apart, so that a diff which was cut short still gives all the others."""
    return [_file(text) for text in re.split(r"(?m)^(?=diff --git )", diff) if text.strip()]


def _file(text: str) -> FileDiff:
    head, *hunks = re.split(r"(?m)^(?=@@ |GIT binary patch)", text, maxsplit=1)
    body = "".join(hunks)
    notes = re.findall(r"(?m)^(new file|deleted file|(?:rename|copy) from .*|new mode \d+)", head)
    if body.startswith("GIT binary") or "\nBinary files " in head:
        notes.append("binary")
        text, body = head, ""
    if "120000" in re.findall(r"(?m)^(?:index \S+|new file mode) (\d+)$", head):
        notes.append("a link")
    old_endings, new_endings = (set(re.findall(rf"(?m)^{mark}.*?(\r?)$", body)) for mark in ("-", r"\+"))
    if old_endings and new_endings and old_endings != new_endings:
        notes.append("line endings differ")
    return FileDiff(_path_in(head), ", ".join(notes), body.count("\n+"), body.count("\n-"), text)


def _path_in(head: str) -> str:
    moved = re.search(r"(?m)^(?:rename|copy) to (.*)", head)
    # Unless it was moved, the first line has the same name twice.
    both = head.partition("\n")[0].removeprefix("diff --git ")
    name = moved[1] if moved else both[len(both) // 2 + 1 :].replace("b/", "", 1)
    if name.startswith('"'):
        unescaped = codecs.decode(name[1:-1].encode(errors="surrogateescape"), "unicode_escape")
        return unescaped.encode("latin-1").decode(errors="replace")
    return encodable(name)


def _parsed(text: str) -> list[Hunk] | None:
    """The hunks are parsed under a plain header, because the library does not take every name that git writes."""
    start = text.find("\n@@ ")
    try:
        files = PatchSet(f"--- a\n+++ b{text[start:]}") if start >= 0 else []
    except UnidiffParseError:
        return None
    return [hunk for file in files for hunk in file]


def _rows(hunk: Hunk, lexer: Lexer) -> Iterator[Row]:
    yield Row("@", None, None, escape(_shown(f"Line {hunk.target_start or 1}  {hunk.section_header}")))
    lines = [line for line in hunk if line.line_type]
    code = "".join(f"{_shown(line.value)}\n" for line in lines)
    for line, html in zip(lines, pygments.highlight(code, lexer, _FORMATTER).split("\n"), strict=False):
        mark = line.line_type if line.line_type in "+- " else "@"
        yield Row(mark, line.source_line_no, line.target_line_no, Markup(html))


def _shown(line: str) -> str:
    """Make one line, in which nothing is hidden."""
    line = printable(line).rstrip("\n")
    return clip(line, _LONGEST_LINE).replace("\n", " ")


@functools.lru_cache(512)
def _lexer_for(name: str) -> Lexer:
    try:
        return get_lexer_for_filename(name, stripnl=False)
    except ClassNotFound:
        return get_lexer_by_name("text", stripnl=False)
