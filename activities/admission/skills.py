"""Skills: folders with a SKILL.md, read from the base commit and frozen into the agents' prompts."""

import posixpath
import re

from towpath import catalog
from towpath.activities.workspace.git.mirror import Mirror
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput
from towpath.contracts.roles import Agent, Skill
from towpath.contracts.run.workspace import Member
from towpath.contracts.text import preview
from towpath.language.document import decode

_HOMES = (".towpath/skills", ".claude/skills", ".agents/skills")


async def with_skills(
    mirror: Mirror, member: Member, agents: dict[str, Agent]
) -> tuple[dict[str, Agent], list[Skill]]:
    wanted = dict.fromkeys(name for agent in agents.values() for name in agent.skills)
    loaded = {name: await _load(mirror, member, name) for name in wanted}
    taught = {
        path: agent.but(prompt="\n\n".join([agent.prompt, *(loaded[name][1] for name in agent.skills)]))
        for path, agent in agents.items()
    }
    return taught, [skill for skill, _ in loaded.values()]


async def _load(mirror: Mirror, member: Member, name: str) -> tuple[Skill, str]:
    folders = [posixpath.normpath(name)] if "/" in name else [f"{home}/{name}" for home in _HOMES]
    for folder in folders:
        file = f"{folder}/SKILL.md"
        result = await mirror.git.run("cat-file", "blob", f"{member.base}:{file}", limit=limits.SKILL_BYTES)
        if result.cut:
            raise InvalidInput(
                f"{file} is over 128 KiB; move detail into files beside it", "invalid_pipeline"
            )
        if result.code == 0:
            body = re.sub(
                r"\A\s*---[ \t]*\n.*?\n---[ \t]*(\n|\Z)", "", decode(file, result.stdout), flags=re.DOTALL
            )
            if not body.strip():
                raise InvalidInput(f"{file} has no instructions", "invalid_pipeline")
            commit = await mirror.git.text(
                "log", "-1", "--format=%H", member.base, "--", f":(literal){folder}"
            )
            skill = Skill(
                name=posixpath.basename(folder), folder=posixpath.join(member.folder, folder), commit=commit
            )
            return skill, catalog.note("skill", name=skill.name, folder=skill.folder, body=body.strip())
    raise InvalidInput(
        f'the skill "{preview(name)}" is not in commit {member.base[:10]}; '
        f"commit its SKILL.md in {' or '.join(folders)}",
        "invalid_pipeline",
    )
