"""The text of a commit: what an agent proposes, what stands in for that, and its trailers."""

import re
import textwrap

from towpath.contracts.names import RUN_TRAILER
from towpath.contracts.pipeline.definition import Author
from towpath.contracts.pipeline.project import CommitSettings
from towpath.contracts.text import clip, preview, printable

_PROPOSAL = re.compile(r"(?:```\w*\s*)?<commit>((?:(?!<commit>).)*?)</commit>(?:\s*```(?!\w))?", re.DOTALL)
_CLOSING = re.compile(
    r"(?i)\b(clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|reopen(?:s|ed)?)[*_]*:?[*_]*\s*"
    r"((?:[\w.-]{1,100}/[\w.-]{1,100})?[#!]\d+|GH-\d+|<?https?://\S{1,300}?/(?:issues|pulls?)/\d+>?)"
)
_OPENS_A_CLAUSE = re.compile(r"(?i)(\A|[\n.!?;:,(]|\band\b)[\s*_-]*(this |it |also )*\Z")
_SKIPS_CI = re.compile(r"(?i)\[(skip[ -]\w+|\w+[ -]skip|no ci)\]")
_CLAIMED_TRAILER = re.compile(rf"(?im)^({RUN_TRAILER}|[a-z-]{{1,40}}-by|skip-checks):.*\n?")
_FRONT_MATTER = re.compile(r"---\n(.*?)\n---(?:\n|\Z)", re.DOTALL)
_BOT = re.compile(r"(?i)\bbot\b|dependabot|renovate|github-actions|pre-commit-ci")
_SUBJECT = 72
_LONGEST_SUBJECT = 120
_BODY = 4000


def proposed_in(account: str) -> str | None:
    """Find the commit message in an agent's last words. It may not speak for people, or switch CI off."""
    found = _PROPOSAL.findall(account)
    text = printable(textwrap.dedent(found[-1])).strip() if found else ""
    subject, _, body = _SKIPS_CI.sub(r"(\1)", _CLAIMED_TRAILER.sub("", text)).strip().partition("\n")
    return _joined(preview(subject, _LONGEST_SUBJECT), clip(body.strip(), _BODY)) or None


def without_proposal(account: str) -> str:
    return _PROPOSAL.sub("", account).strip()


def from_task(task: str) -> str:
    """Make a message of a task. A first line that is too long for a subject is cut at a sentence or a word."""
    task = printable(task).strip()
    front = _FRONT_MATTER.match(task)
    if front:
        title = re.search(r"(?m)^title: *[\"']?(.+?)[\"']? *$", front[1])
        task = "\n\n".join(filter(None, [title and title[1], task[front.end() :].strip()])) or front[1]
    task = re.sub(
        r"\A#{1,6} +(.+?)[ #]*$|\A(.+)\n=+$", lambda found: found[1] or found[2], task, flags=re.MULTILINE
    )
    line, _, rest = task.partition("\n")
    line = " ".join(line.split())
    if len(line) <= _SUBJECT:
        return _joined(line, clip(rest.strip(), _BODY))
    sentence = re.match(rf"(.{{12,{_SUBJECT}}}?)[.!?] (?=[A-Z])", line)
    if sentence:
        return _joined(sentence[1], clip(f"{line[sentence.end() :]}\n{rest}".strip(), _BODY))
    start = line[:_SUBJECT]
    return _joined(f"{start.rpartition(' ')[0] or start[:-1]}…", clip(task, _BODY))


def peoples_subjects(log: str) -> list[str]:
    """Pick subjects for an agent to imitate from lines of `AUTHOR<tab>SUBJECT`. A forge adds the numbers by itself."""
    commits = (line.partition("\t") for line in log.splitlines())
    subjects = [subject for author, _, subject in commits if not _BOT.search(author)]
    return [preview(re.sub(r"( *\([#!]\d+\))+$", "", subject), _LONGEST_SUBJECT) for subject in subjects[:12]]


def closing_references(text: str) -> list[str]:
    return list(dict.fromkeys(found[2] for found in _CLOSING.finditer(text)))


def meant_to_close(text: str) -> list[str]:
    """List the issues that a person says the work closes, as in "Fixes #1". "Do not close #1" says no such thing."""
    return list(
        dict.fromkeys(
            found[2]
            for found in _CLOSING.finditer(text)
            if _OPENS_A_CLAUSE.search(text[max(found.start() - 20, 0) : found.start()])
            and not found[1].lower().startswith("reopen")
        )
    )


def quoting_mentions(text: str) -> str:
    """A forge notifies whoever a commit's message mentions, unless the name is in a code span."""
    return re.sub(
        r"`[^`\n]*`|(?<![\w`/])(@\w[\w./-]*\w)", lambda found: f"`{found[1]}`" if found[1] else found[0], text
    )


def closing_nothing(text: str, but: list[str]) -> str:
    """Reword phrases such as `fixes #1`, with which a forge closes an issue, unless a person wrote them."""
    return _CLOSING.sub(lambda found: found[0] if found[2] in but else f"{found[1]} (see {found[2]})", text)


def with_trailers(message: str, settings: CommitSettings, author: Author, run: str) -> str:
    """The trailers have a paragraph to themselves, so that no line of the message passes for one."""
    trailers = [trailer.replace("{id}", run) for trailer in settings.trailers]
    if settings.signoff:
        trailers.append(f"Signed-off-by: {author.name} <{author.email}>")
    return _joined(message, "\n".join([*trailers, f"{RUN_TRAILER}: {run}"])) + "\n"


def without_trailers(message: str) -> str:
    text, _, last = message.rstrip().rpartition("\n\n")
    return text if f"{RUN_TRAILER}: " in last else message.rstrip()


def _joined(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))
