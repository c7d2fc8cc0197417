"""A diff as a page shows it: by file, with numbered and highlighted lines."""

import base64
import codecs
import contextlib
import functools
import posixpath
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from jinja2.filters import do_filesizeformat
from markupsafe import Markup, escape
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.token import STANDARD_TYPES
from pygments.util import ClassNotFound
from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchSet

from towpath.contracts.base import digest
from towpath.contracts.text import encodable, printable
from towpath.report.lines import Span, Token, as_html, changed_words

_HIGHLIGHTED = 200_000
"""The characters of one file's diff past which it is shown in plain."""


@dataclass(frozen=True)
class Row:
    mark: str
    """`+`, `-`, a space, or `@` for the head of a hunk and for git's own remarks."""
    old: int | None
    new: int | None
    html: Markup
    key: str = ""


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
        """Roughly the rows that it takes."""
        return max(self.text.count("\n"), len(self.text) // 200)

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
        if body and "deleted file" not in notes:
            # A diff that was cut short may end anywhere.
            with contextlib.suppress(ValueError, zlib.error):
                notes.append(_binary_size(body))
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
    texts = [_shown(line.value) for line in lines]
    changed: list[list[Span] | None] = [[] for _ in lines]
    for block in re.finditer(r"(?=[-+])(-*)\\?(\+*)", "".join(line.line_type for line in lines)):
        removed, added = (slice(*block.span(side)) for side in (1, 2))
        changed[removed], changed[added] = changed_words(texts[removed], texts[added])
    for line, tokens, spans in zip(lines, _tokens(texts, lexer), changed, strict=False):
        mark = line.line_type if line.line_type in "+- " else "@"
        yield Row(
            mark, line.source_line_no, line.target_line_no, as_html(tokens, spans), line_key(line.value)
        )


def line_key(text: str) -> str:
    """Name a line by its text, which stays the same while lines are added above it."""
    return digest(encodable(text).strip())[:8]


def _tokens(texts: list[str], lexer: Lexer) -> list[list[Token]]:
    lines: list[list[Token]] = [[]]
    for _, kind, value in lexer.get_tokens_unprocessed("".join(f"{text}\n" for text in texts)):
        name = next(STANDARD_TYPES[one] for one in reversed(kind.split()) if one in STANDARD_TYPES)
        for index, part in enumerate(value.split("\n")):
            lines += [[]] if index else []
            lines[-1] += [("" if name == "w" else name, part)] if part else []
    # A lexer that drops or adds text must not change what a reviewer sees.
    is_faithful = ["".join(part for _, part in line) for line in lines[: len(texts)]] == texts
    return lines if is_faithful else [[("", text)] if text else [] for text in texts]


def _shown(line: str) -> str:
    """Make one line, in which nothing is hidden."""
    return printable(line).rstrip("\n").replace("\n", " ")


def _binary_size(body: str) -> str:
    """A patch gives a file's size, or else a delta that begins with the sizes before and after."""
    kind, size, *rows = body.split("\n\n")[0].removeprefix("GIT binary patch\n").split(maxsplit=40)[:39]
    if kind == "delta":
        start = zlib.decompressobj().decompress(b"".join(base64.b85decode(row[1:]) for row in rows), 20)
        _, after = re.findall(rb"[\x80-\xff]*[\x00-\x7f]", start)[:2]
        size = str(sum((byte & 0x7F) << 7 * at for at, byte in enumerate(after)))
    return do_filesizeformat(size)


@functools.lru_cache(512)
def _lexer_for(name: str) -> Lexer:
    try:
        return get_lexer_for_filename(name, stripnl=False)
    except ClassNotFound:
        return get_lexer_by_name("text", stripnl=False)
