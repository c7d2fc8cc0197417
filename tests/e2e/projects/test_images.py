"""A project's own image: who may name one, and how one is built."""

import pytest

import towpath
from tests.support import images
from tests.support.cast import bash

DOCKERFILE = f"FROM {images.NAME}\nARG WORD=plain\nCOPY tool /bin/tool\nRUN echo $WORD > /built\n"
DEVCONTAINER = """{
  // As an editor writes it.
  "build": {"dockerfile": "Dockerfile", "context": "..", "args": {"WORD": "argued"}},
  "containerEnv": {"FROM_THE_FILE": "yes"},
}"""


@pytest.mark.parametrize(
    ("image", "needed"), [("ubuntu:24.04", "ubuntu:24.04"), ("dev/Dockerfile", "Dockerfile")]
)
async def test_an_image_that_the_operator_has_not_allowed_is_refused_at_admission(world, image, needed):
    world.project({"dev/Dockerfile": DOCKERFILE}, image=image)
    with pytest.raises(towpath.Refused, match=f"adds {needed} to TOWPATH_IMAGES"):
        await world.start()
    assert world.model.requests == []


async def test_an_engine_in_a_virtual_machine_is_refused_with_a_remedy(breakable):
    world = breakable
    (docker := world.folder / "docker").write_text("#!/bin/sh\necho docker-desktop\n")
    docker.chmod(0o755)
    await world.reconfigure(TOWPATH_IMAGES="python:*", TOWPATH_CONTAINER_ENGINE=str(docker))
    world.project(image="python:3.13", setup=["true"])
    with pytest.raises(towpath.Refused, match="say `setup_network: true`"):
        await world.start()
    assert "setup_network: true" in (await world.cli("doctor", "--repo", world.repo)).stdout


@pytest.mark.containers
async def test_init_tries_a_project_in_its_image_and_the_file_gives_a_run(breakable, podman_store):
    world = breakable
    await world.reconfigure(TOWPATH_IMAGES=images.NAME, **podman_store)
    world.commit({"Makefile": "test:\n\ttest -e /only-in-the-image\n"})
    written = await world.cli("init", "--repo", world.repo, "--image", images.NAME, "--json")
    assert written["checks"] == ["make test"]
    await world.use(bash("touch new"), pipeline="fix")


@pytest.mark.containers
@pytest.mark.parametrize(
    ("image", "expected"),
    [(".devcontainer/Dockerfile", "plain\nbase\n"), (".devcontainer/devcontainer.json", "argued\nbase\nyes")],
)
async def test_an_image_is_built_from_the_base_commit_and_never_from_an_agents_files(
    breakable, podman_store, image, expected
):
    world = breakable
    await world.reconfigure(TOWPATH_IMAGES="Dockerfile", **podman_store)
    files = {"Dockerfile": DOCKERFILE, "devcontainer.json": DEVCONTAINER, "tool": "base\n"}
    world.project(
        {"tool": "base\n"} | {f".devcontainer/{name}": text for name, text in files.items()}, image=image
    )
    _, seen = await world.use(
        bash("echo changed > tool; echo changed > .devcontainer/tool"),
        bash("cat /built /bin/tool; echo $FROM_THE_FILE"),
        pipeline="fix",
        checks=['test "$(cat /bin/tool)" = base'],
    )
    assert seen.startswith(expected)
    tried = await world.cli("doctor", "--json", "--repo", world.repo)
    assert "Dockerfile, through podman" in str(tried)


@pytest.mark.containers
async def test_a_build_that_fails_waits_for_the_operator_before_anything_is_paid(breakable, podman_store):
    world = breakable
    await world.reconfigure(TOWPATH_IMAGES="Dockerfile", **podman_store)
    world.project(
        {"Dockerfile": f"FROM {images.NAME}\nRUN echo THE $(echo CAUSE); exit 3\n"}, image="Dockerfile"
    )
    (wait,) = (await world.finish(expect="waiting")).waiting
    assert "THE CAUSE" in wait.model_dump_json() and world.model.requests == []
    await world.run.cancel()
