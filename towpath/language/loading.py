"""From a file's bytes to a checked pipeline or project."""

import difflib
import hashlib
import json
from collections.abc import Mapping

import rfc8785

from towpath import catalog
from towpath.contracts.errors import InvalidFile, InvalidInput
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.project import Project
from towpath.contracts.roles import Listed
from towpath.contracts.text import preview, suggest
from towpath.language import components
from towpath.language.checks.pipeline import Checker, check_roles
from towpath.language.document import Document, read_document
from towpath.language.roles import roles_for
from towpath.language.shape import fit

PROJECT_FILE = "towpath.yaml"
PROJECT_FILES = (PROJECT_FILE, "towpath.yml")
PIPELINE_FOLDER = ".towpath/pipelines"
SUFFIXES = (".yaml", ".yml", ".json")


def load_pipeline(name: str, content: bytes, project: Project | None = None) -> Pipeline:
    document = read_document(name, content)
    pipeline = fit(document, Pipeline)
    if pipeline:
        pipeline = components.with_catalog(pipeline)
        Checker(document, pipeline, project or Project()).check()
    if pipeline and not document.problems and (cast := components.with_casts(pipeline)) != pipeline:
        pipeline = cast
        Checker(document, pipeline, project or Project()).check()
    if document.problems or not pipeline:
        raise _invalid(document, "invalid_pipeline")
    return pipeline


def recast(pipeline: Pipeline, project: Project, players: Mapping[str, str]) -> Pipeline:
    """Substitute roles in a pipeline, and check the result."""
    roles = roles_for(project, pipeline)
    parts = sorted(components.roles_in(pipeline, pipeline.steps))
    for role, player in players.items():
        if role not in parts:
            raise InvalidInput(f'{pipeline.id} has no role "{role}"; {suggest(role, parts)}')
        if player not in roles:
            raise InvalidInput(f'unknown role "{player}"; {suggest(player, listed(roles))}')
    if players:
        pipeline, document = (
            components.everywhere(pipeline, components.played_by(players)),
            Document(pipeline.id),
        )
        Checker(document, pipeline, project).check()
        if document.problems:
            raise _invalid(document, "invalid_pipeline")
    return pipeline


def listed(found: Mapping[str, Listed]) -> list[str]:
    return [name for name, one in found.items() if not one.internal]


def load_project(content: bytes | None, name: str = PROJECT_FILE) -> Project:
    try:
        document = read_document(name, content or b"")
    except InvalidFile as invalid:
        raise InvalidFile(invalid.problems, "invalid_project") from None
    project = Project() if document.data is None else fit(document, Project)
    if project:
        check_roles(document, project.roles, roles_for(project))
        # A role with no prompt may adjust one of the repository's own pipelines, so only a near miss is a mistake.
        for role in project.roles.keys() - roles_for(project).keys():
            if difflib.get_close_matches(role, catalog.roles(), cutoff=0.8):
                document.report(
                    "unknown_role",
                    ("roles", role),
                    f'role "{role}" has no prompt, and is no built-in',
                    suggest(role, catalog.roles()),
                )
        if project.setup_inputs and not project.setup:
            document.report("no_effect", ("setup_inputs",), "there is no `setup` to run again", "remove it")
    if document.problems or not project:
        raise _invalid(document, "invalid_project")
    return project


def named_pipeline(name: str, project: Project, own: list[str]) -> Pipeline:
    """A built-in pipeline, or `agent:ROLE`. `own` lists the repository's, for the suggestion."""
    if name.startswith("agent:"):
        role = name.removeprefix("agent:")
        roles = roles_for(project)
        if role not in roles:
            raise InvalidInput(
                f'unknown role "{preview(role)}"; {suggest(role, listed(roles))}', "unknown_pipeline"
            )
        step = {"id": role if role != "end" else "agent", "kind": "agent", "role": role}
        single = {"version": 1, "id": "agent", "unverified": True, "steps": [step]}
        return load_pipeline(name, json.dumps(single).encode(), project)
    built_in = catalog.pipelines()
    if name not in built_in:
        raise InvalidInput(
            f'unknown pipeline "{preview(name)}"; {suggest(name, [*own, *built_in])}', "unknown_pipeline"
        )
    return load_pipeline(f"{name}.yaml", built_in[name], project)


def canonical_hash(pipeline: Pipeline) -> str:
    """Hash a pipeline. Files that differ only in layout, key order or spelled-out defaults get the same hash."""
    data = pipeline.model_dump_json(exclude_defaults=True)
    # Outcomes are tried in the order written, which RFC 8785's sorting would lose.
    order = [
        [path, *step.outcomes] for path, step in pipeline.walk() if step.kind == "agent" and step.outcomes
    ]
    return "sha256:" + hashlib.sha256(rfc8785.dumps([json.loads(data, parse_int=float), order])).hexdigest()


def _invalid(document: Document, code: str) -> InvalidFile:
    return InvalidFile(sorted(document.problems, key=lambda problem: problem.line or 0), code)
