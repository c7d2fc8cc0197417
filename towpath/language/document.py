"""YAML 1.2 or JSON, as people save it, read into plain values that remember their lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from towpath.contracts import limits
from towpath.contracts.errors import InvalidFile, Problem
from towpath.contracts.pipeline.base_step import Where
from towpath.contracts.text import preview
from towpath.language.encoding import encoding_of
from towpath.language.misreadings import misreading_of, split_at_a_comma

_ODD_SPACE = re.compile(r" *(- +)?(-|[\w-]+:?)?[\u00a0\u2007\u202f]")
_WORDS = {"": None, "~": None} | {
    spelling(word): value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (str.lower, str.title, str.upper)
}


@dataclass
class Document:
    name: str
    data: Any = None
    lines: dict[Where, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    odd_spaces: list[int] = field(default_factory=list)
    """The lines that have a no-break space where YAML needs a plain one, as text from a web page may."""

    def report(
        self, code: str, where: Where, message: str, suggestion: str = "", line: int | None = None
    ) -> None:
        known = next((where[:n] for n in range(len(where), -1, -1) if where[:n] in self.lines), None)
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{preview(part, 80)}" for part in where)
        line = line or (1 if known is None else self.lines[known])
        odd = [number for number in self.odd_spaces if abs(number - line) <= 1]
        if odd:
            line, suggestion = odd[0], "this line has a no-break space, so type its spaces again"
        problem = Problem(
            code=code,
            path=path.removeprefix("."),
            message=message,
            suggestion=suggestion,
            file=self.name,
            line=line,
        )
        if problem not in self.problems:
            self.problems.append(problem)

    def refuse(self, code: str, message: str, suggestion: str, line: int | None = None) -> InvalidFile:
        self.report(code, (), message, suggestion, line)
        return InvalidFile(self.problems)


def decode(name: str, content: bytes) -> str:
    document = Document(name)
    if len(content) > limits.FILE_BYTES:
        raise document.refuse("too_large", "the file is over 2 MiB", "move long text into the repository")
    try:
        text = content.decode(encoding_of(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise document.refuse(
            "encoding", "the file is not UTF-8 or UTF-16", "save it as UTF-8", line
        ) from None
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff"))


def read_document(name: str, content: bytes) -> Document:
    document = Document(name)
    text = decode(name, content)
    document.odd_spaces = [
        number for number, line in enumerate(text.split("\n"), 1) if _ODD_SPACE.match(line)
    ]
    if text.lstrip().startswith("{") and "\t" in text and _is_json(text):
        text = text.replace("\t", " ")
    try:
        _Builder(document, text).build()
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        reason = preview(getattr(error, "problem", None) or str(error))
        advice = "check indentation (spaces, no tabs), and quote text that starts with {{ or holds ': '"
        raise document.refuse("syntax", reason, advice, mark.line + 1 if mark else None) from None
    return document


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _scalar(event: events.ScalarEvent) -> object:
    # JSON spells a character beyond the basic plane as two escapes.
    text: str = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if event.style or event.tag:
        return text
    if text in _WORDS:
        return _WORDS[text]
    if re.fullmatch(r"[-+]?\d{1,30}", text):
        return int(text)
    if re.fullmatch(r"[-+]?(\.\d+|\d{1,30}(\.\d*)?)([eE][-+]?\d{1,2})?", text):
        return float(text)
    return text


class _Builder:
    """Builds from parser events, so that it can stop at a limit before the work is done."""

    def __init__(self, document: Document, text: str) -> None:
        self._document = document
        self._text = text
        self._stream: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
        self._anchors: dict[str, str] = {}
        self._nodes = 0
        self._expanded = 0

    def build(self) -> None:
        for event in self._stream:
            if isinstance(event, events.DocumentStartEvent):
                value = self._value(next(self._stream), ())
                if self._document.data is None:
                    self._document.data = value
                elif value is not None:
                    raise self._refuse("syntax", "the file holds two documents", "keep one", event)

    def _refuse(self, code: str, message: str, suggestion: str, event: Any) -> InvalidFile:
        return self._document.refuse(code, message, suggestion, event.start_mark.line + 1)

    def _value(self, event: Any, where: Where) -> Any:
        self._nodes += 1
        if len(where) >= limits.FILE_DEPTH:
            raise self._refuse("too_deep", f"it nests over {limits.FILE_DEPTH} deep", "use components", event)
        if self._nodes > limits.FILE_NODES:
            raise self._refuse("too_large", f"it holds over {limits.FILE_NODES:,} values", "split it", event)
        self._document.lines.setdefault(where, event.start_mark.line + 1)
        if isinstance(event, events.AliasEvent):
            return self._alias(event, where)
        misreading = misreading_of(self._text, event, where)
        if misreading:
            raise self._refuse("syntax", *misreading, event)
        value: Any
        if isinstance(event, events.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, events.SequenceStartEvent):
            value = self._list(event, where)
        else:
            value = self._mapping(where)
        if event.anchor:
            self._anchors[event.anchor] = json.dumps(value)
        return value

    def _list(self, start: Any, where: Where) -> list[Any]:
        items = []
        values: list[Any] = []
        while not isinstance(item := next(self._stream), events.SequenceEndEvent):
            items.append(item)
            values.append(self._value(item, (*where, len(values))))
        misreading = split_at_a_comma(self._text, items)
        if misreading:
            raise self._refuse("syntax", *misreading, start)
        return values

    def _alias(self, event: Any, where: Where) -> Any:
        if event.anchor not in self._anchors:
            raise self._refuse(
                "syntax",
                f"the alias *{preview(event.anchor)} is not defined",
                "quote text that starts with *, or define it first",
                event,
            )
        self._expanded += len(self._anchors[event.anchor])
        if self._expanded > limits.FILE_BYTES:
            raise self._refuse("alias_blowup", "its aliases expand to over 2 MiB", "use components", event)
        value = json.loads(self._anchors[event.anchor])
        if len(where) + _depth(value) >= limits.FILE_DEPTH:
            raise self._refuse("too_deep", f"it nests over {limits.FILE_DEPTH} deep", "use components", event)
        return value

    def _mapping(self, where: Where) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        before = None
        while not isinstance(key := next(self._stream), events.MappingEndEvent):
            if not isinstance(key, events.ScalarEvent):
                raise self._refuse("syntax", "a key must be text", "quote a value that starts with {{", key)
            misreading = split_at_a_comma(self._text, [before, key])
            if misreading:
                raise self._refuse("syntax", *misreading, key)
            name = key.value
            line = key.start_mark.line + 1
            if name in own:
                first = self._document.lines[(*where, name)]
                message = f'the key "{preview(name)}" is given twice'
                self._document.report(
                    "duplicate_key", (*where, name), message, f"keep this or line {first}", line
                )
            self._document.lines.setdefault((*where, name), line)
            before = next(self._stream)
            value = self._value(before, (*where, name))
            parts = value if isinstance(value, list) else [value]
            if name == "<<" and all(isinstance(part, dict) for part in parts):
                for part in reversed(parts):
                    merged |= part
            else:
                own[name] = value
        return merged | own


def _depth(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return 0
    return 1 + max(map(_depth, value), default=-1)
