"""Showing an agent the images that people gave."""

from towpath import catalog
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.provider import messages
from towpath.contracts import limits
from towpath.contracts.files import Attachment
from towpath.contracts.run.agent import Cursor


def attachments_of(effect: EffectBuilder, cursor: Cursor) -> list[Attachment]:
    return list(dict.fromkeys([*effect.config.attachments, *cursor.attached]))


async def show_new(effect: EffectBuilder, cursor: Cursor) -> None:
    """Add the latest images that the conversation does not have, which after a compaction is all of them."""
    attachments = attachments_of(effect, cursor)
    if not attachments:
        return
    said = {messages.text_in(message) for message in effect.conversation[1:] if message["role"] == "user"}
    latest = attachments[-limits.ATTACHMENTS_SHOWN :] if effect.model_facts.reads_images is not False else []
    for attachment in attachments:
        shown, unshown = (
            catalog.note(note, name=attachment.name, id=attachment.blob[:6])
            for note in ("attached", "attached_unshown")
        )
        if shown in said or unshown in said:
            continue
        if attachment in latest:
            image = messages.image(await effect.worker.store.facts.blob(attachment.blob))
            effect.say(messages.user(shown, [image]))
        else:
            effect.say(messages.user(unshown))
