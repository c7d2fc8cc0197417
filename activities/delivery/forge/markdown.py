"""Making a model's text harmless on a forge."""

import re

from towpath.contracts.text import printable


def defused(text: str) -> str:
    """Defuse mentions, HTML and images. Code spans are left as they are."""
    parts = re.split(r"((?m:^)```.*?\n```|(?<![\\`])`[^`\n]+`(?!`))", printable(text), flags=re.DOTALL)
    parts[::2] = [
        re.sub(r"!(?=\[)", "!\u200b", without_mentions(part.replace("<", "&lt;"))) for part in parts[::2]
    ]
    return "".join(parts)


def without_mentions(text: str) -> str:
    return re.sub(r"@(?=\w)", "@\u200b", text)
