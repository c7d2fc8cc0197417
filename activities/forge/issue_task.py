"""Making a task of an issue: its text, the comments that can be trusted, and their images."""

import asyncio
import math
import re
from datetime import datetime

from temporalio import activity

from towpath import catalog
from towpath.activities.forge.markdown import mark_in
from towpath.activities.forge.protocol import Forge, Issue
from towpath.contracts import limits
from towpath.contracts.commit_messages import closing_nothing
from towpath.contracts.errors import ForgeUnavailable, InvalidInput, TowpathError
from towpath.contracts.files import Attachment
from towpath.contracts.text import clip, counted, preview
from towpath.language.pictures import scaled
from towpath.store.facts import Facts

_HIDDEN = re.compile(r"(?s)<!--.*?(?:-->|\Z)")
_HIDDEN_OR_CODE = re.compile(r"(?s)(```.*?```|`[^`\n]+`)|<!--.*?(?:-->|\Z)")
_IMAGE = re.compile(r"""!\[[^]\n]{0,500}\]\(<?([^)\s>]+)|<img\b[^>]{0,500}?\bsrc=["']?([^"'\s>]+)""")
_UPLOAD = r"(?:/[\w-][\w.-]*)*/(?:attachments|user-attachments/assets|assets/\d+)/[0-9a-f-]{36}"
_LONGEST = 64_000
_TRIES = 4


async def task_of_issue(
    forge: Forge, issue: Issue, seen_at: datetime, facts: Facts, last_comment: float = math.inf
) -> tuple[str, list[Attachment]]:
    """Of the comments, the task has those of people who may write, and the author's as they stood at `seen_at`."""
    comments = await forge.tracker.comments(issue.number)
    by_people = [comment for comment in comments if comment.id <= last_comment and not mark_in(comment.body)]
    taken = [
        comment
        for comment in by_people
        if (comment.author == issue.author and comment.updated_at <= seen_at)
        or await forge.tracker.can_write(comment.author)
    ]
    parts = [issue.title, as_shown(issue.body, await forge.tracker.can_write(issue.author))]
    for one in taken:
        text = as_shown(one.body, await forge.tracker.can_write(one.author))
        parts.append(catalog.note("issue_comment", by=one.author, text=text))
    if len(taken) < len(by_people):
        parts.append(
            catalog.note("issue_comments_left_out", count=counted(len(by_people) - len(taken), "comment"))
        )
    urls = [*images_in(issue.body), *issue.files]
    urls += [url for one in taken for url in (*images_in(one.body), *one.files)]
    attachments, missing = await fetch_images(forge, urls, facts)
    text = clip("\n\n".join(filter(None, [*parts, missing])), _LONGEST)
    return f"{closing_nothing(text, but=[])}\n\nCloses #{issue.number}", attachments


def as_shown(text: str, by_a_writer: bool = True) -> str:
    """Leave out HTML comments, which whoever read the page did not see. A writer's code keeps them."""
    text = text.replace("\r\n", "\n").strip("\ufeff")
    # What only looks like code is an easy place to hide something.
    return (
        _HIDDEN_OR_CODE.sub(lambda found: found[1] or "", text) if by_a_writer else _HIDDEN.sub("", text)
    ).strip()


def images_in(text: str) -> list[str]:
    return [markdown or html for markdown, html in _IMAGE.findall(as_shown(text))]


async def fetch_images(forge: Forge, urls: list[str], facts: Facts) -> tuple[list[Attachment], str]:
    """Give the images that were uploaded to the forge, and a note about the others. No other address is fetched."""
    attachments: list[Attachment] = []
    missing = []
    whole = [url if "://" in url else f"{forge.site}/{url.lstrip('/')}" for url in urls]
    for url in dict.fromkeys(whole):
        try:
            if not re.fullmatch(re.escape(forge.site) + _UPLOAD, url):
                raise InvalidInput("it is no upload to the forge")
            if len(attachments) == limits.IMAGES_AT_ONCE:
                raise InvalidInput(f"only {limits.IMAGES_AT_ONCE} are taken")
            image, _ = await asyncio.to_thread(scaled, "it", await _download(forge, url))
            attachments.append(Attachment(name=url[-36:], blob=facts.blob(image)))
        except TowpathError as error:
            # Uploads are served from another host, which the worker may never reach.
            if isinstance(error, ForgeUnavailable) and activity.info().attempt < _TRIES:
                raise
            missing.append(catalog.note("image_missing", url=preview(url), why=preview(error.message)))
    return attachments, "\n".join(missing[: limits.IMAGES_AT_ONCE])


async def _download(forge: Forge, url: str) -> bytes:
    data = bytearray()
    async for part in forge.tracker.download(url):
        data += part
        if len(data) > limits.IMAGE_FILE:
            break
    return bytes(data)
