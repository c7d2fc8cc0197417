"""How much of its tools' results one reply has room for."""

import asyncio

from towpath import catalog
from towpath.activities.agent.provider import messages
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput
from towpath.store.facts import Message, result_text

_LEAST = 1000


def room_for_text(earlier: list[Message], window: int) -> int:
    """Say how long a result may be after the `earlier` ones of its reply, so that they cannot fill the window."""
    if not earlier:
        return limits.TOOL_RESULT
    used = sum(len(result_text(message["content"][0])) for message in earlier)
    return max(min(min(limits.REPLY_RESULTS, window) - used, limits.TOOL_RESULT), _LEAST)


async def images_to_show(
    images: list[bytes], earlier: list[Message], reads_images: bool | None
) -> tuple[list[Message], list[str]]:
    """Give the images as blocks of a message, and a line for each that says its size or why it is left out."""
    if not images:
        return [], []
    from towpath.language.pictures import scaled

    room = limits.IMAGES_AT_ONCE - sum(len(messages.images_in(message)) for message in earlier)
    blocks: list[Message] = []
    lines = []
    for data in images:
        try:
            if reads_images is False:
                raise InvalidInput("this model takes no images")
            if len(blocks) >= room:
                raise InvalidInput(f"one reply's results may have {limits.IMAGES_AT_ONCE}")
            image, size = await asyncio.to_thread(scaled, "it", data)
            blocks.append(messages.image(image))
            lines.append(f"[An image of {size}.]")
        except InvalidInput as fault:
            lines.append(catalog.note("image_unshown", reason=fault.message))
    return blocks, lines
