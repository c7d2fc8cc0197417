"""A choice among items: what is offered, what a person says, and what that comes to."""

import re
from collections.abc import Sequence
from typing import Self

from pydantic import Field

from towpath.contracts import limits
from towpath.contracts.base import Input, Model
from towpath.contracts.errors import InvalidInput
from towpath.contracts.text import counted, listing, preview, suggest

EVERY = "all"


class Pick(Input):
    """A verb for one item, or for `all` the others. With no item, it is a reply to the whole choice."""

    item: str = Field(default="", max_length=10)
    verb: str = Field(default="", max_length=64)
    text: str = Field(default="", max_length=limits.MESSAGE)

    @classmethod
    def parse(cls, written: str) -> Self:
        """`2`, `2=fix`, `2=answer:TEXT`, `all=dismiss`, or a reply such as `ask:TEXT`."""
        found = re.fullmatch(
            rf"(\d{{1,9}}|{EVERY})(?:=(\w+))?(?::(.*))?|(\w+):(.*)", written.strip(), re.DOTALL
        )
        if not found:
            raise InvalidInput(f'"{preview(written, 60)}" is no pick; write such as 2, 2=VERB or 2=VERB:TEXT')
        return cls(
            item=found[1] or "", verb=found[2] or found[4] or "", text=(found[3] or found[5] or "").strip()
        )


class Item(Model):
    id: str
    label: str
    detail: str = ""
    default: Pick | None = None
    """What happens to the item unless a person says otherwise."""


class Choice(Model):
    items: list[Item]
    verbs: list[str]
    """What can be done with an item. The first verb is meant when a pick names none."""
    with_text: list[str] = []
    replies: list[str] = []
    least: int = 0
    most: int | None = None

    def resolve(self, picks: Sequence[Pick]) -> list[Pick]:
        """One reply, or a whole pick for each item that has one, in the items' order."""
        if any(not pick.item for pick in picks):
            return [self._reply(picks)]
        known = [item.id for item in self.items]
        made = dict[str, Pick]()
        for pick in picks:
            if pick.item not in (*known, EVERY):
                raise InvalidInput(f'there is no item "{preview(pick.item)}"; they go from 1 to {len(known)}')
            if pick.item in made:
                raise InvalidInput(f"item {pick.item} is picked twice")
            made[pick.item] = self._whole(pick)
        # Where only so many may be picked, a person's picks replace the suggested ones.
        defaults = {item.id: item.default for item in self.items} if self.most is None or not made else {}
        chosen = [
            one.but(item=name)
            for name in known
            if (one := made.get(name) or made.get(EVERY) or defaults.get(name))
        ]
        if len(chosen) < self.least:
            left = [name for name in known if name not in {pick.item for pick in chosen}]
            raise InvalidInput(
                f"say what happens to item {listing(left, 30)}"
                if self.least == len(known)
                else f"pick at least {counted(self.least, 'item')}"
            )
        if self.most is not None and len(chosen) > self.most:
            raise InvalidInput(f"pick at most {counted(self.most, 'item')}")
        return chosen

    def _whole(self, pick: Pick) -> Pick:
        pick = pick.but(verb=pick.verb or self.verbs[0])
        if pick.verb not in self.verbs:
            raise InvalidInput(f'an item takes no "{preview(pick.verb)}"; {suggest(pick.verb, self.verbs)}')
        if pick.verb in self.with_text and not pick.text.strip():
            raise InvalidInput(f"{pick.verb} needs some text, as in {pick.item}={pick.verb}:TEXT")
        return pick

    def _reply(self, picks: Sequence[Pick]) -> Pick:
        reply = next(pick for pick in picks if not pick.item)
        if reply.verb not in self.replies:
            raise InvalidInput(
                f'this choice has no reply "{preview(reply.verb)}"; {suggest(reply.verb, self.replies)}'
            )
        if len(picks) > 1 or not reply.text.strip():
            raise InvalidInput(f"{reply.verb} goes alone, with some text")
        return reply
