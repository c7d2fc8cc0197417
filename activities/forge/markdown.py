"""Text for a forge: making a model's harmless, and marking Towpath's own."""

import re

from towpath.contracts.text import printable

_MARK = re.compile(r"(?m)^<!-- towpath:(\w+) -->\s*\Z")


def defused(text: str) -> str:
    """Defuse mentions, HTML and images. Code spans are left as they are."""
    parts = re.split(r"((?m:^)```.*?\n```|(?<![\\`])`[^`\n]+`(?!`))", printable(text), flags=re.DOTALL)
    parts[::2] = [
        re.sub(r"!(?=\[)", "!\u200b", without_mentions(part.replace("<", "&lt;"))) for part in parts[::2]
    ]
    return "".join(parts)


def without_mentions(text: str) -> str:
    return re.sub(r"@(?=\w)", "@\u200b", text)


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def marked(text: str, mark: str) -> str:
    """Add a hidden last line, by which Towpath knows the text for its own, even if its token is a person's."""
    return f"{text}\n\n<!-- towpath:{mark} -->"


def mark_in(text: str) -> str:
    found = _MARK.search(text)
    return found[1] if found else ""
