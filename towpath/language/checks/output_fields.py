"""Fields of outputs that a template reads, where it can be known that they do not exist."""

from collections.abc import Iterator, Mapping

from towpath.contracts.text import preview, suggest
from towpath.language.templates import dotted_names

_OF_A_STEP = ["outcome", "output", "visit", "files", "earlier", "tests"]


def misread(
    template: str, fields: Mapping[str, list[str] | None], own: list[str] | None
) -> Iterator[tuple[str, str]]:
    """Give each mistake and its suggestion. `fields` are each step's output fields, and `own` those of `output`."""
    for dotted in sorted(dotted_names(template)):
        match dotted:
            case ("steps", step, _) if step in fields:
                known: list[str] | None = _OF_A_STEP
            case ("steps", step, "output", _):
                known = fields.get(step)
            case ("output", _):
                known = own
            case _:
                known = None
        if known is not None and dotted[-1] not in known and not hasattr(dict, dotted[-1]):
            yield f'{".".join(dotted[:-1])} has no "{preview(dotted[-1])}"', suggest(dotted[-1], known)
