"""Everything that the command line prints goes through here, and so cannot control the terminal."""

import contextlib
import json
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

_FIRST_WORD = 6
_LATER_WORDS = 20


def say(text: str) -> None:
    print(_fit(text), flush=True)


def tell(text: str) -> None:
    """Print to stderr, which leaves stdout to the command's one document."""
    print(_fit(text), file=sys.stderr, flush=True)


def show(document: Any, text: str, as_json: bool) -> None:
    if as_json:
        print(json.dumps(document, indent=2, default=lambda model: model.model_dump(mode="json")), flush=True)
    elif text:
        say(text)


def refuse(error: dict[str, Any], as_json: bool) -> int:
    if as_json:
        show({"error": error}, "", True)
    else:
        tell(f"towpath: {error['message']}")
    return 2


def table(rows: list[list[str]], indent: str = "") -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _fit(text: str) -> str:
    from towpath.contracts.text import printable

    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "replace").decode(encoding)


@contextlib.contextmanager
def telling_of_delay(awaited: Callable[[], str]) -> Iterator[None]:
    """Say what the block waits for once it has taken a few seconds, and again from time to time."""
    done = threading.Event()

    def keep_telling() -> None:
        pause = _FIRST_WORD
        while not done.wait(pause):
            tell(f"Waiting for {awaited()}.")
            pause = _LATER_WORDS

    threading.Thread(target=keep_telling, daemon=True).start()
    try:
        yield
    finally:
        done.set()
