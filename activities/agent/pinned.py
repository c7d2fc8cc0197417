"""Text that a conversation keeps word for word when it is compacted, handed to another model, or cut short."""

from towpath.contracts.run.agent import Cursor
from towpath.contracts.text import encodable
from towpath.store import Store
from towpath.store.facts import Facts


async def pinned_text(store: Store, facts: Facts, cursor: Cursor) -> str:
    if cursor.pinned is None:
        return ""
    return (facts.blobs.get(cursor.pinned) or await store.facts.blob(cursor.pinned)).decode()


async def pin(store: Store, facts: Facts, cursor: Cursor, text: str) -> Cursor:
    whole = f"{await pinned_text(store, facts, cursor)}\n\n{text}".lstrip("\n")
    return cursor.but(pinned=facts.blob(encodable(whole).encode()))
