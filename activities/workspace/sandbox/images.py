"""Finding or building a project's image. A build sees the base commit's files, never an agent's."""

import asyncio
import contextlib
import fnmatch
import posixpath
import re
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import json_repair
from cachetools import TTLCache
from pydantic import BaseModel, ValidationError

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.sandbox.container import Container
from towpath.activities.workspace.sandbox.container_engine import ContainerEngine
from towpath.contracts import limits
from towpath.contracts.base import digest
from towpath.contracts.errors import InvalidInput, Refused, explain
from towpath.git import Git
from towpath.language.encoding import text_of

_DOCKERFILE = re.compile(r"(?i)(^|/)((docker|container)file(\.[\w.-]+)?|[\w.-]+\.(docker|container)file)$")
_BUILDS = "Dockerfile"
_BUILD_TIMEOUT = 3600


class _Build(BaseModel):
    dockerfile: str
    context: str = "."
    args: dict[str, str | int] = {}
    target: str | None = None


class _DevContainer(BaseModel):
    image: str | None = None
    build: _Build | None = None
    containerEnv: dict[str, str] = {}
    features: dict[str, object] = {}


@dataclass(frozen=True)
class ImageSource:
    name: str = ""
    build: _Build | None = None
    variables: dict[str, str] = field(default_factory=dict)


async def image_source(settings: WorkerSettings, git: Git, base: str, image: str) -> ImageSource:
    """Read what the project's `image` stands for, and refuse it unless the operator allows it."""
    if image.endswith("devcontainer.json"):
        source = _from_devcontainer(image, await _read(git, base, image))
    elif _DOCKERFILE.search(image):
        source = ImageSource(build=_Build(dockerfile=posixpath.normpath(image)))
    else:
        source = ImageSource(name=image)
    wanted = _BUILDS if source.build else source.name
    # A build runs the repository's commands with the network, so no glob allows it.
    matches = (
        wanted in settings.images
        if source.build
        else any(fnmatch.fnmatchcase(wanted, one) for one in settings.images)
    )
    if not matches or wanted.startswith("-"):
        raise Refused(
            f"the worker does not allow the image {image}; its operator adds {wanted} to TOWPATH_IMAGES",
            "not_allowed",
        )
    if source.build:
        await _read(git, base, source.build.dockerfile)
    ContainerEngine.of(settings)
    return source


async def _read(git: Git, base: str, path: str) -> bytes:
    found = await git.run("cat-file", "blob", f"{base}:{posixpath.normpath(path)}", limit=limits.FILE_BYTES)
    if found.code:
        raise InvalidInput(
            f"the image is made from {path}, which the base commit does not have", "invalid_project"
        )
    return found.stdout


def _from_devcontainer(path: str, content: bytes) -> ImageSource:
    try:
        # The format is JSON with comments and trailing commas.
        file = _DevContainer.model_validate(json_repair.loads(text_of(content)))
    except ValidationError as invalid:
        raise InvalidInput(f"{path}: {explain(invalid)}", "invalid_project") from None
    if file.features or not (file.image or file.build):
        raise InvalidInput(
            f"{path} must give an `image` or a `build`, and no `features`; build any other with "
            "`devcontainer build --image-name NAME`, and give that name as the project's image",
            "invalid_project",
        )
    variables = {name: value for name, value in file.containerEnv.items() if "${" not in value}
    if file.build is None:
        return ImageSource(name=file.image or "", variables=variables)
    paths = {
        key: posixpath.normpath(posixpath.join(posixpath.dirname(path), getattr(file.build, key)))
        for key in ("dockerfile", "context")
    }
    return ImageSource(build=file.build.model_copy(update=paths), variables=variables)


class Images:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._found: TTLCache[tuple[str, str], Container] = TTLCache(100, ttl=600)
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def sandbox(self, git: Git, base: str, image: str) -> Container:
        async with self._locks[image]:
            if (base, image) not in self._found:
                source = await image_source(self._settings, git, base, image)
                engine = await ContainerEngine.of(self._settings).examined()
                name = source.name or f"localhost/towpath-build:{digest(base, image)}"
                found = await _id_of(engine, name)
                if found is None:
                    await (
                        _build(engine, git, base, source.build, name)
                        if source.build
                        else engine("pull", name)
                    )
                    found = await _id_of(engine, name)
                self._found[base, image] = Container(self._settings, engine, found or name, source.variables)
            return self._found[base, image]


async def _id_of(engine: ContainerEngine, name: str) -> str | None:
    with contextlib.suppress(Refused):
        return await engine("image", "inspect", "--format={{.Id}}", name)
    return None


async def _build(engine: ContainerEngine, git: Git, base: str, build: _Build, name: str) -> None:
    with tempfile.TemporaryDirectory(prefix="towpath-build-") as scratch:
        folder = Path(scratch, "files").resolve()
        folder.mkdir()
        own = git.using(folder, GIT_WORK_TREE=folder, GIT_INDEX_FILE=Path(scratch, "index"))
        await own("read-tree", "--reset", "-u", base)
        file, context = ((folder / path).resolve() for path in (build.dockerfile, build.context))
        if not (file.is_relative_to(folder) and context.is_relative_to(folder)):
            raise Refused("an image's Dockerfile and context must be inside the repository", "no_image")
        options = [f"--build-arg={key}={value}" for key, value in build.args.items()]
        options += [f"--target={build.target}"] if build.target else []
        try:
            async with asyncio.timeout(_BUILD_TIMEOUT):
                await engine(
                    "build", f"--tag={name}", "--label=towpath", f"--file={file}", *options, str(context)
                )
        except TimeoutError:
            raise Refused("the image took over an hour to build", "no_image") from None
