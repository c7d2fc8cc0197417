"""A repository's AGENTS.md and CLAUDE.md. They are read from the base commit, so no agent can change them."""

import platform
import posixpath
import re
from datetime import datetime
from pathlib import Path

from towpath import catalog
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.outline import outline_of
from towpath.contracts import limits
from towpath.contracts.run.instructions import InstructionFolder, Instructions
from towpath.contracts.run.workspace import Member
from towpath.contracts.text import encodable
from towpath.language.encoding import text_of

_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
_FILE = re.compile(r"(?:(.*?)/)??(?:AGENTS\.md|(?:\.claude/)?CLAUDE\.md)")
_CODE = re.compile(r"(?ms)^ *(```|~~~).*?^ *\1|`[^`\n]*`")
_IMPORT = re.compile(r"(?<!\S)@([\w./-]*[\w-])")
_MOST_FILES = 50


async def find_instructions(home: Path, members: list[Member], at: datetime) -> Instructions:
    parts = []
    files = []
    folders: dict[str, InstructionFolder] = {}
    for member in members:
        git = Mirror(home, member.repo).git.remembering(member.base)
        paths = await git.paths("ls-tree", "-r", "-z", "--name-only", member.base)
        files += [posixpath.join(member.folder, path) for path in paths]
        found = (_FILE.fullmatch(path) for path in paths if path.endswith(_NAMES) and path.isprintable())
        for path in sorted(
            {match[1] or "" for match in found if match}, key=lambda path: (path.count("/"), path)
        ):
            folder = InstructionFolder(repo=member.repo, commit=member.base, path=path)
            if not path:
                parts.append(await read_instructions(home, folder, member.folder))
            elif len(folders) < limits.INSTRUCTION_FOLDERS:
                folders[posixpath.join(member.folder, path)] = folder
    if any(parts):
        parts.insert(0, catalog.note("instructions"))
    where = catalog.note(
        "date_and_platform", date=at.date(), system=platform.system(), machine=platform.machine()
    )
    outline = catalog.note("outline", outline=outline_of(files)) if files else ""
    return Instructions(text="\n\n".join(filter(None, [where, outline, *parts])), folders=folders)


async def read_instructions(home: Path, folder: InstructionFolder, shown_at: str) -> str:
    """Give the folder's files and those that they import with @PATH, each once. `shown_at` is its workspace path."""
    git = Mirror(home, folder.repo).git
    root = shown_at.removesuffix(folder.path)
    wanted = [posixpath.join(folder.path, name) for name in _NAMES]
    texts: dict[str, str] = {}
    room = limits.INSTRUCTIONS
    for _ in range(_MOST_FILES):
        found = await trees.read_file(git, folder.commit, wanted.pop(0), room) if wanted else None
        if found is None or found[0] in texts:
            continue
        path, content = found
        # A file that is cut may end inside a character.
        data = content.stdout.rpartition(b"\n")[0] if content.cut else content.stdout
        text = text_of(data).strip()
        if "\0" in text or text in texts.values():
            continue
        room -= len(data)
        imports = dict.fromkeys(_IMPORT.findall(_CODE.sub("", text)))
        wanted += [posixpath.join(posixpath.dirname(path), one) for one in imports]
        texts[path] = f"{text}\n{catalog.note('instructions_cut')}" if content.cut else text
    return "\n".join(
        catalog.note("instruction_file", path=encodable(posixpath.join(root, path)), text=text)
        for path, text in texts.items()
        if text
    )
