"""`network: packages`: which hosts count, private registries, and a confined `setup`."""

from pathlib import Path

import pytest
import trustme

import towpath
from tests.support.cast import bash
from tests.support.registry import Registry
from towpath.testing import say

CODER = {"coder": {"network": "packages"}}
INSTALL = "python3 -m pip install --quiet --no-cache-dir --disable-pip-version-check --upgrade --target .venv"
USES = "PYTHONPATH=.venv python3 -c 'import leftpad'"


async def test_an_agent_adds_a_package_from_a_private_registry_without_seeing_its_password(breakable):
    world, authority = breakable, trustme.CA()
    authority.cert_pem.write_to_path(world.folder / "ca.pem")
    settings = Path(world.stack.environment["HOME"], ".config/pip/pip.conf")
    settings.parent.mkdir(parents=True, exist_ok=True)
    with Registry(login="robot:hunter2-hunter2", authority=authority) as private:
        settings.write_text(f"[global]\nindex-url = https://robot:hunter2-hunter2@{private.address}/simple\n")
        try:
            await world.reconfigure(
                TOWPATH_REGISTRY_CREDENTIALS=f'{{"{private.address}": "PRIVATE_LOGIN"}}',
                PRIVATE_LOGIN=private.login,
                SSL_CERT_FILE=str(world.folder / "ca.pem"),
            )
            setup = f"test ! -s requirements.txt || {INSTALL} -r requirements.txt"
            world.project({"requirements.txt": ""}, roles=CODER, setup=[setup], checks=[USES])
            added, seen, upload = await world.use(
                bash(f"{INSTALL} leftpad && echo leftpad > requirements.txt && {USES}"),
                bash("env; cat ~/.config/pip/pip.conf"),
                bash(f"curl -sf -T a.txt {private.url}/upload"),
                pipeline="fix",
            )
        finally:
            settings.unlink()
    assert added.endswith("[exit code 0]") and world.changed(world.state) == ["requirements.txt"]
    assert private.address in seen and "hunter2" not in seen
    assert not upload.endswith("[exit code 0]") and not any(one.startswith("PUT") for one in private.requests)


@pytest.mark.journey
async def test_hosts_that_the_bases_setup_used_count_and_those_that_an_agent_adds_do_not(world):
    with Registry() as used, Registry("127.0.0.3") as other:
        world.project({"get.sh": f"curl -sf {used.url}/simple/leftpad/"}, roles=CODER, setup=["bash get.sh"])
        fetched, _, refused = await world.use(
            bash(f"curl -sf {used.url}/simple/leftpad/"),
            bash(f"echo 'curl -sf {other.url}/simple/leftpad/' > get.sh"),
            bash(f"curl -sf {other.url}/simple/leftpad/"),
        )
    assert fetched.endswith("[exit code 0]") and other.requests == []
    assert "setup failed" in refused and f"refused: {other.address}" in refused


async def test_a_follow_up_does_not_take_the_agents_commit_for_a_trusted_base(world):
    with Registry() as other:
        world.project({"get.sh": ""}, roles=CODER, setup=["bash get.sh"])
        await world.use(bash(f"echo 'curl -sf {other.url}/simple/leftpad/; true' > get.sh"))
        world.model.on("", say("done"))
        await world.settled(await world.run.continue_("more"))
    assert other.requests == []


async def test_a_confined_setup_names_the_host_that_it_was_refused(world):
    with Registry() as other:
        world.project(setup=[f"curl -sf {other.url}/simple/leftpad/"], setup_network="packages")
        (wait,) = (await world.finish(expect="waiting")).waiting
    assert f"refused: {other.address}" in str(wait) and other.requests == []
    await world.run.cancel()


async def test_the_operator_can_hold_every_step_to_the_registries(breakable):
    world = breakable
    await world.reconfigure(TOWPATH_NETWORK="packages")
    world.project(roles={"coder": {"network": True}})
    with pytest.raises(towpath.Refused, match="TOWPATH_NETWORK=packages"):
        await world.start()
