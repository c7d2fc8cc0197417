import re

import pytest

from tests.support.world import running, unique_sleep
from towpath.testing import call, git, say


async def test_reads_are_numbered_and_paged(world):
    world.commit(
        {"long": "".join(f"line {n}\n" for n in range(1, 5001)), "empty": "", "bin": b"\0\1", "dir/x": ""}
    )
    page, late, *odd = await world.use(
        call("read_file", path="long")
        + call("read_file", path="/workspace/long", offset=4999)
        + sum(
            (call("read_file", path=path) for path in ("bin", "dir", "nope")), call("read_file", path="empty")
        )
    )
    assert page.startswith("1\tline 1\n") and page.endswith("Go on with offset 2001.]")
    assert late == "4999\tline 4999\n5000\tline 5000"
    assert [
        word in text for word, text in zip(("empty", "binary", "folder", "not exist"), odd, strict=True)
    ] == [True] * 4


async def test_listing_and_search_respect_ignore_rules(world):
    world.commit(
        {
            ".gitignore": "build/\n",
            "src/a.py": "needle = 1\n",
            "src/b.txt": "Needle\n",
            "-odd [name].py": "needle\n",
        }
    )
    _, listed, found, narrow, bad = await world.use(
        call("bash", command="mkdir build; echo needle > build/x.py; echo needle > new.py")
        + call("list_files", glob="*.{py,js}")
        + call("search", pattern=r"needle\b")
        + call("search", pattern="needle", path="src", ignore_case=True, glob="*.txt")
        + call("search", pattern="(")
    )
    assert listed.split("\n") == ["-odd [name].py", "new.py", "src/a.py"]
    assert found.split("\n") == ["-odd [name].py:1:needle", "new.py:1:needle", "src/a.py:1:needle = 1"]
    assert narrow == "src/b.txt:1:Needle" and "search failed" in bad


@pytest.mark.journey
async def test_an_edit_keeps_encoding_mixed_endings_and_mode(world):
    files = {
        "mixed": b"a\r\nb\nc\r\n",
        "latin": "café one\n".encode("cp1252"),
        "wide": "one\r\n".encode("utf-16"),
        "run": "one\n",
    }
    world.commit(files)
    (world.repo / "run").chmod(0o755)
    world.commit({})
    edits = [call("edit_file", path=path, old="one", new="twö") for path in ("latin", "wide", "run")]
    edits.append(call("edit_file", path="latin", old="one", new="twö", encoding="cp1252"))
    await world.use(sum(edits, call("edit_file", path="mixed", old="a\nb\nc", new="a\nnew\nb\nC")))
    git(world.repo, "checkout", world.state.deliveries[0].branch)
    assert {name: (world.repo / name).read_bytes() for name in files} == {
        "mixed": b"a\r\nnew\r\nb\nC\r\n",
        "latin": "café twö\n".encode("cp1252"),
        "wide": "twö\r\n".encode("utf-16"),
        "run": "twö\n".encode(),
    }
    assert (world.repo / "run").stat().st_mode & 0o100


async def test_mistakes_are_error_results_and_the_run_goes_on(world):
    world.commit({"a.py": "x = 1\nif x:\n\tgo()\nx = 1\n"})
    results = await world.use(
        call("edit_file", path="a.py", old="x = 1", new="x = 2")
        + call("edit_file", path="a.py", old="if x:\n    go()", new="")
        + call("read_flie", path="a.py")
        + call("read_file", file="a.py")
        + call("bash", command="a\0b")
        + call("write_file", path="a.py/inside", content="")
        + call("read_file", path="x" * 300)
        + call("read_file", path="\ud800")
    )
    expected = [
        "2 times, at lines 1, 4",
        "only in whitespace",
        'mean "read_file"',
        "path: field required",
        "NUL",
        "",
        "too long",
        "",
    ]
    assert all(word in result for word, result in zip(expected, results, strict=True)), results
    assert all(block["is_error"] for block in world.model.requests[-1].body["messages"][-1]["content"])
    assert "rebuilt" not in "".join(results)


async def test_odd_bytes_and_names_break_nothing(world):
    command = r"printf 'a\0b\xff\x1b[2J'; printf '\0\1' > $'new\nline'; echo x >$'caf\xe9'; "
    command += "echo y > ':(top)*'; mkfifo pipe"
    said, listed, pipe = await world.use(
        call("bash", command=command) + call("list_files") + call("read_file", path="pipe")
    )
    assert said.startswith("a␀b\ufffd") and r'"new\nline"' in listed and "not a regular file" in pipe
    assert sorted(world.changed(world.state)) == [":(top)*", "caf\udce9", "new\nline"]


async def test_a_long_result_becomes_head_tail_and_a_reference(world):
    def look(request):
        ref = re.search(r'ref "(\w+)"', request.results[0])[1]
        return call("read_tool_output", ref=ref, search="54321") + call(
            "read_tool_output", ref=ref, offset=100_000
        )

    long, found, page = await world.use(call("bash", command="seq 100000"), look)
    assert long.startswith("1\n2\n") and long.endswith("100000\n[exit code 0]") and "54321" not in long
    assert re.fullmatch(r"offset \d+: 54321", found) and "\n18600\n" in page
    assert max(map(len, (long, page))) <= 32_768


async def test_endless_output_is_stopped_and_its_storage_capped(world):
    (said,) = await world.use(call("bash", command="yes"))
    assert "would not end" in said
    (row,) = await world.rows("select max(length(body)) as size from blobs where family = $1", world.state.id)
    assert row["size"] < 8.1 * 2**20


async def test_commands_have_no_stdin_time_out_and_leave_nothing_behind(world):
    sleep = unique_sleep()
    world.commit({"towpath.yaml": "defaults: {idle_timeout: 3}"})
    stdin, background, total, idle, interrupt = await world.use(
        call("bash", command="cat; read x; echo $?")
        + call("bash", command=f"setsid {sleep} & echo started")
        + call("bash", command=f"trap '' TERM; echo partial; {sleep}", timeout=1)
        + call("bash", command=sleep)
        + call("bash", command="python3 -c 'import signal; print(signal.getsignal(2).__name__)'")
    )
    assert (stdin, background) == ("1\n[exit code 0]", "started\n[exit code 0]")
    assert total == "partial\n[stopped at its timeout]" and "no output" in idle
    assert interrupt.startswith("default_int_handler")
    assert running(sleep) == []


async def test_a_write_to_an_ignored_path_warns(world):
    world.commit({".gitignore": "*.log\n", "kept.log": ""})
    ignored, tracked = await world.use_and_leave(
        call("write_file", path="x.log", content="x") + call("write_file", path="kept.log", content="x")
    )
    assert "will not be kept" in ignored and "Warning" not in tracked
    assert world.changed(world.state) == ["kept.log"]


async def test_an_agent_that_repeats_one_call_is_warned_and_stopped(world):
    world.model.on("", call("bash", command="echo took 0.${RANDOM}s"))
    state = await world.finish(expect="failed")
    assert (state.error.code, state.usage.model_calls) == ("repeated_call", 5)
    assert "or you will be stopped" in world.model.requests[-1].results[-1]


async def test_a_repeated_call_that_changes_files_is_not_stopped(world):
    world.model.on("", *[call("bash", command="echo >> a.txt")] * 7, say("done"))
    assert (await world.finish()).attempts[0].turns == 8
