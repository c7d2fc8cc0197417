"""Skills: folders with a SKILL.md, read from the base commit and frozen into the agents' prompts."""

import posixpath
import re

from towpath import catalog
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.mirror import Mirror
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput
from towpath.contracts.roles import Agent, Skill, with_helpers
from towpath.contracts.run.workspace import Member
from towpath.contracts.text import preview
from towpath.language.document import decode

_HOMES = (".towpath/skills", ".claude/skills", ".agents/skills")


async def with_skills(
    mirror: Mirror, member: Member, agents: dict[str, Agent]
) -> tuple[dict[str, Agent], list[Skill]]:
    wanted = dict.fromkeys(name for agent in with_helpers(agents.values()) for name in agent.skills)
    loaded = {name: await _load(mirror, member, name) for name in wanted}

    def taught(agent: Agent) -> Agent:
        return agent.but(prompt="\n\n".join([agent.prompt, *(loaded[name][1] for name in agent.skills)]))

    return {path: agent.each(taught) for path, agent in agents.items()}, [
        skill for skill, _ in loaded.values()
    ]


async def _load(mirror: Mirror, member: Member, name: str) -> tuple[Skill, str]:
    folders = [posixpath.normpath(name)] if "/" in name else [f"{home}/{name}" for home in _HOMES]
    for folder in folders:
        file = f"{folder}/SKILL.md"
        found = await trees.read_file(mirror.git, member.base, file, limits.SKILL_BYTES)
        if found is None:
            continue
        real, content = found
        if content.cut:
            raise InvalidInput(
                f"{file} is over 128 KiB; move detail into files beside it", "invalid_pipeline"
            )
        body = re.sub(
            r"\A\s*---[ \t]*\n.*?\n---[ \t]*(\n|\Z)", "", decode(file, content.stdout), flags=re.DOTALL
        )
        if not body.strip():
            raise InvalidInput(f"{file} has no instructions", "invalid_pipeline")
        home = posixpath.dirname(real) or "."
        commit = await mirror.git.text("log", "-1", "--format=%H", member.base, "--", f":(literal){home}")
        skill = Skill(
            name=posixpath.basename(folder), folder=posixpath.join(member.folder, home), commit=commit
        )
        return skill, catalog.note("skill", name=skill.name, folder=skill.folder, body=body.strip())
    raise InvalidInput(
        f'the skill "{preview(name)}" is not in commit {member.base[:10]}; '
        f"commit its SKILL.md in {' or '.join(folders)}",
        "invalid_pipeline",
    )
