"""A file's characters, and how to turn changed ones back into bytes without harming any others."""

import codecs
import re
import stat
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field

from towpath.activities.connections.tool_result import ToolError
from towpath.activities.runtime.beneath import Beneath
from towpath.contracts import limits
from towpath.contracts.text import encodable, preview
from towpath.language.encoding import encoding_of

# Python reads UTF-16 and UTF-32 in either byte order, but writes them little-endian unless it is told.
_BIG_ENDIAN = {codecs.BOM_UTF16_BE: "utf-16-be", codecs.BOM_UTF32_BE: "utf-32-be"}
_BEYOND_ASCII = re.compile(r"[A-Za-z]*+[^\x00-\x7f][^\x00-\x40\x5b-\x60\x7b-\x7f]*|[A-Za-z]+")


Encoding = Annotated[str | None, Field(max_length=40, description="Only if a result asks for it.")]


class NotText(ToolError):
    pass


def read_bytes(file: Beneath, name: str) -> bytes:
    status = file.status()
    if status is None:
        raise ToolError(f"{name} does not exist.")
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{name} is a folder; use list_files.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{name} is not a regular file.")
    if status.st_size > limits.EDITABLE_FILE:
        raise ToolError(
            f"{name} is over {limits.EDITABLE_FILE // limits.MIB} MiB. Use bash to work with part of it."
        )
    return file.read(limits.EDITABLE_FILE)


@dataclass(frozen=True)
class Text:
    text: str
    encoding: str = "utf-8"
    mark: bytes = b""
    is_guess: bool = False
    """Whether the file is not valid Unicode, and nobody has given its encoding."""

    @classmethod
    def of(cls, data: bytes, name: str, given: str | None = None) -> Self:
        encoding = given or encoding_of(data)
        try:
            text = data.decode(encoding, "surrogateescape")
            again = text.encode(encoding, "surrogateescape")
        except LookupError:
            raise ToolError(f'"{preview(encoding)}" is no encoding of text. Write bytes with bash.') from None
        except ValueError:
            raise NotText(f"{name} is not valid {encoding}.") from None
        if "\0" in text[:8000]:
            raise NotText(f"{name} is a binary file of {len(data):,} bytes.")
        for mark, ordered in _BIG_ENDIAN.items():
            if data.startswith(mark) and not text.startswith("\ufeff"):
                return cls(text, ordered, mark)
        if given and data and again != data:
            raise ToolError(f"{name} is not in {given}.")
        is_guess = not given and (encoding == "cp1252" or encodable(text) != text)
        return cls(text, encoding, is_guess=is_guess)

    @property
    def doubt(self) -> str:
        """Say that the file may be shown in the wrong encoding, if it may."""
        if not self.is_guess:
            return ""
        return (
            f"The file is not valid UTF-8. It is shown as {self.encoding}, but may be in another encoding. "
            "Read it with the `encoding` in which it makes sense, and give that when you change it."
        )

    def encode(self, text: str) -> bytes:
        if text.count("\ufffd") > self.text.count("\ufffd") and encodable(self.text) != self.text:
            raise ToolError(
                "That would overwrite bytes that you see only as \ufffd. Leave those lines alone, or use bash."
            )
        added = " ".join(_words(text) - _words(self.text)) if self.is_guess else ""
        if added:
            raise ToolError(
                f"Nothing was changed, because the bytes of {preview(added, 60)} depend on the file's encoding. "
                f"{self.doubt}"
            )
        try:
            return self.mark + text.encode(self.encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file is in {self.encoding}, which has no {text[error.start]!a}. Use an escape."
            ) from None


def _words(text: str) -> set[str]:
    return {word for word in _BEYOND_ASCII.findall(text) if not word.isascii()}
