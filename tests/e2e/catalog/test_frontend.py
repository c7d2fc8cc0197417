"""A tester with a real browser."""

from pathlib import Path

import pytest

from tests.support.cast import EXAMPLES, play, report
from tests.support.pictures import seen_in
from towpath.testing import call, say

PAGE = """<body style="margin:0"><label>Name <input></label><button onclick="greet()">Greet</button><h1></h1>
<script>function greet() {
  document.querySelector('h1').textContent = 'Hello ' + document.querySelector('input').value
  document.body.style.background = 'blue'; localStorage.seen = 'yes'; missing()
}</script>"""
URL = "http://127.0.0.1:8123/"


@pytest.mark.browser
async def test_the_tester_drives_the_runs_own_server_and_its_screenshots_are_evidence(world, outside):
    web = {"command": "python3 -m http.server 8123 -b 127.0.0.1", "ready": f"curl -sf {URL}"}
    world.project(checks=["true"], processes={"web": web})
    play(world, "coder", call("write_file", path="index.html", content=PAGE), say("done"))
    steps = [
        {"do": "fill", "target": "role=textbox", "value": "Ada"},
        {"do": "screenshot"},
        {"do": "click", "target": 'role=button[name="Greet"]'},
    ]
    again = call("browser", url=URL, width=400, steps=[{"do": "evaluate", "value": "localStorage.seen"}])
    play(
        world, "qa", call("browser", url=URL, steps=steps), again + call("browser", url=outside.url), report()
    )
    state = await world.finish(EXAMPLES / "frontend.yaml")
    last = world.model.requests[-1]
    greeted, remembered, elsewhere = last.results
    assert 'heading "Hello Ada"' in greeted and "missing is not defined" in greeted and '"yes"' in remembered
    assert "failed" in elsewhere and outside.calls == []
    assert seen_in(last)[:2] == [((1280, 800), (255, 255, 255)), ((1280, 800), (0, 0, 255))]
    files = {one.name: Path(one.location) for one in state.evidence[-1].files}
    assert files["screenshots/turn-1-end.png"].read_bytes().startswith(b"\x89PNG")
    assert world.changed(state) == ["index.html"]
