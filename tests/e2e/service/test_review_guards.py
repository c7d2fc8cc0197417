"""Who may see what on the review page, and who may act through it."""

import asyncio
import secrets

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

import towpath
from tests.support import review_page
from tests.support.world import CODE, until
from towpath.testing import call, say

GATE = "{id: gate, kind: approval}"


@pytest.mark.journey
async def test_only_the_page_itself_acts_with_the_secret_and_a_form_sent_twice_acts_once(world):
    wait = (await world.finish(world.pipeline(GATE, GATE.replace("gate", "second")), "waiting")).waiting[0]
    form = {"do": "approve", "wait": wait.id, "nonce": "n"}
    with review_page.command(world) as link:
        origin = link.rsplit("/", 2)[0]
        act = f"{link}runs/{world.run.id}/act"
        async with httpx2.AsyncClient(timeout=60) as http:
            for path in ("/", f"/runs/{world.run.id}", "/runs", f"/wrong/runs/{world.run.id}", "/é/"):
                reply = await http.get(origin + path, follow_redirects=True)
                assert reply.status_code == 401 and "the task" not in reply.text
            assert (await http.get(link, headers={"host": "elsewhere.test"})).status_code == 403
            strangers = (
                {},
                {"origin": "null"},
                {"origin": "http://127.0.0.1:1"},
                {"origin": origin, "sec-fetch-site": "same-site"},
            )
            assert [(await http.post(act, data=form, headers=one)).status_code for one in strangers] == [
                403
            ] * 4
            assert (await http.get(act, params=form)).status_code == 405
            assert "default-src 'none'" in (await http.get(link)).headers["content-security-policy"]
            assert (await world.run.state()).waiting == [wait]

            http.headers["origin"] = origin
            twice = await asyncio.gather(*(http.post(act, data=form) for _ in range(2)))
            assert [reply.status_code for reply in twice] == [303, 303]
            stale = await http.post(act, data=form | {"nonce": "another"})
            assert stale.status_code == 409 and "Nothing was done" in stale.text
            for wrong in (
                {"comments": "["},
                {"do": "fly"},
                {"text": "x" * 2_000_000},
                {"do": "repeat", "turn": "nan"},
            ):
                assert (await http.post(act, data=form | wrong)).status_code == 400
    assert (await world.settled(world.run, "waiting")).waiting[0].step == "second"


async def test_a_mounted_page_keeps_each_person_to_their_tenants_and_needs_no_database(world):
    command = "mkdir -p {{ out_folder }}; date > {{ out_folder }}/a"
    store = f"{{id: draw, kind: shell, store: default, command: '{command}'}}"
    world.model.on("", call("write_file", path="b", content="THE CHANGE"), say("done"))
    ours, theirs = (secrets.token_hex(4) for _ in range(2))
    pipeline = world.pipeline(CODE, store, "{id: gate, kind: approval, approvers: [ada]}")
    own = await world.finish(pipeline, "waiting", tenant=ours, task="OUR TASK")
    (file,) = (await world.run.output("draw")).files
    other = await world.finish(pipeline, "waiting", tenant=theirs, task="THEIR TASK")
    await until(lambda: world.client.inbox(tenant=theirs))

    def identify(request):
        name = request.headers.get("x-user")
        return name and towpath.Viewer(name, [ours] if name != "nobody" else [])

    async with await world.stack.connect(database=False) as client:
        app = Starlette(routes=[Mount("/review", towpath.review_app(client, identify, hosts=["127.0.0.1"]))])
        async with (
            review_page.serving(app) as url,
            httpx2.AsyncClient(base_url=f"{url}/review", timeout=60) as http,
        ):
            assert (await http.get("/")).status_code == 401
            assert "TASK" not in (await http.get("/runs", headers={"x-user": "nobody"})).text
            http.headers.update({"x-user": "ada", "origin": url})
            for path in ("/", "/runs", f"/runs/{own.id}"):
                text = (await http.get(path)).text
                assert "OUR TASK" in text and "THEIR TASK" not in text
            assert "THE CHANGE" in (await http.get(f"/runs/{own.id}/live")).text
            assert "TASK" not in (await http.get("/runs", params={"tenant": theirs})).text
            behind = ("", "/live", "/attempt?at=code", "/diff?at=code@1", "/blame", f"/files/{file.sha256}/a")
            for path in (*(f"{other.id}{one}" for one in behind), f"{own.id}/compare/{other.id}"):
                assert (await http.get(f"/runs/{path}")).status_code == 404

            for name, kind in (
                ("a.html", "text/plain"),
                ("a.svg", "image/svg+xml"),
                ("a.bin", "application/octet"),
            ):
                headers = (await http.get(f"/runs/{own.id}/files/{file.sha256}/{name}")).headers
                assert (
                    headers["content-type"].startswith(kind)
                    and "sandbox" in headers["content-security-policy"]
                )

            async def approve(state, user):
                form = {"do": "approve", "wait": state.waiting[0].id, "nonce": "n", "by": "ada"}
                return (
                    await http.post(f"/runs/{state.id}/act", data=form, headers={"x-user": user})
                ).status_code

            assert [await approve(other, "ada"), await approve(own, "eve"), await approve(own, "ada")] == [
                404,
                409,
                303,
            ]
