"""A checkout's Towpath files, as they are on disk."""

from pathlib import Path

from towpath.client.arguments import read_file
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.project import Project
from towpath.language import loading
from towpath.language.loading import PIPELINE_FOLDER, PROJECT_FILES, SUFFIXES, load_project


def project_in(folder: Path) -> Project:
    for name in PROJECT_FILES:
        file = root_of(folder) / name
        if file.is_file():
            return load_project(read_file(file), name)
    return load_project(None)


def root_of(folder: Path) -> Path:
    folder = folder.expanduser().resolve()
    return next((one for one in (folder, *folder.parents) if (one / ".git").exists()), folder)


def own_pipelines_in(folder: Path) -> dict[str, Path]:
    return {
        file.stem: file
        for file in sorted((root_of(folder) / PIPELINE_FOLDER).glob("*"))
        if file.suffix in SUFFIXES
    }


def pipeline_in(name: str, is_file: bool, folder: Path) -> Pipeline:
    project = project_in(folder)
    own = own_pipelines_in(folder)
    if is_file or name in own:
        path = name if is_file else str(own[name])
        return loading.load_pipeline(path, read_file(path), project)
    return loading.named_pipeline(name, project, list(own))
