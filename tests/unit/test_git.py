import socket

import pytest

from towpath.activities.workspace.git.user_repo import refs_of
from towpath.contracts.errors import ForgeUnavailable, InvalidInput
from towpath.git import Git
from towpath.testing import git, make_repo


async def test_the_token_fills_in_for_the_users_helpers_and_is_never_given_to_them(tmp_path, monkeypatch):
    (config := tmp_path / "config").write_text(f"[credential]\nhelper = store --file {tmp_path}/stored\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://forge.test")
    monkeypatch.setenv("GITHUB_TOKEN", "the-token")
    git, asked = Git.as_user(), b"protocol=https\nhost=forge.test\n\n"
    answer = await git("credential", "fill", stdin=asked)
    await git("credential", "approve", stdin=answer)
    assert b"password=the-token" in answer and not (tmp_path / "stored").exists()
    assert (await git.run("credential", "fill", stdin=asked.replace(b"forge", b"other"))).code

    (tmp_path / "stored").write_text("https://ada:her-own@forge.test\n")
    assert b"password=her-own" in await git("credential", "fill", stdin=asked)


async def test_a_server_that_does_not_answer_is_an_outage_unless_it_never_has():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/acme/app.git"
        with pytest.raises(ForgeUnavailable):
            await refs_of(url)
        with pytest.raises(InvalidInput):
            await refs_of(url, was_reached=False)


async def test_only_an_answer_about_object_ids_is_remembered(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a.txt": "one"})
    first = git(repo, "rev-parse", "HEAD")
    copy = Git.as_user(make_repo(tmp_path / "copy", {"b.txt": "other"}))

    async def read(asked, revision):
        return (await asked.remembering(revision).run("show", f"{revision}:a.txt")).stdout

    assert (await read(Git.as_user(repo), "HEAD"), await read(Git.as_user(repo), first)) == (b"one", b"one")
    assert await read(copy, first) == b""
    await copy("fetch", repo)
    assert await read(copy, first) == b"one"

    make_repo(repo, {"a.txt": "two"})
    assert await read(Git.as_user(repo), "HEAD") == b"two"
    (repo / ".git").rename(tmp_path / "gone")
    assert await read(Git.as_user(repo), first) == b"one"
