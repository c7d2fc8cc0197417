import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import anthropic
import coverage
import pytest

from towpath.testing import ScriptedModel, call, say

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
LINKED = ("contracts", "workflows", "activities", "workers")


def copy_source(tmp_path):
    for folder in (*LINKED, "towpath"):
        shutil.copytree(
            ROOT / folder, tmp_path / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in ("pyproject.toml", "hatch_build.py", "README.md"):
        shutil.copy(ROOT / file, tmp_path)


def test_the_import_rules_catch_a_violation_planted_through_a_link(tmp_path):
    copy_source(tmp_path)
    (tmp_path / "activities/workspace/planted.py").write_text("import towpath.activities.context\n")
    (tmp_path / "workflows/planted.py").write_text("import contracts\nimport towpath.activities.chain\n")

    layers = subprocess.run(
        [BIN / "lint-imports", "--no-cache"], cwd=tmp_path, capture_output=True, text=True
    )
    assert layers.returncode == 1 and "towpath.workflows.planted -> towpath.activities.chain" in layers.stdout
    assert "towpath.activities.workspace.planted -> towpath.activities.context" in " ".join(
        layers.stdout.split()
    )
    assert (
        "TID251"
        in subprocess.run(
            [BIN / "ruff", "check", "workflows"], cwd=tmp_path, capture_output=True, text=True
        ).stdout
    )


def test_the_wheel_claims_one_name_and_holds_the_linked_folders(tmp_path):
    subprocess.run([BIN / "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {"towpath"}
    assert {f"towpath/{folder}/__init__.py" for folder in LINKED} | {
        "towpath/catalog/pipelines/fix.yaml"
    } <= set(names)


def test_a_checkout_without_links_builds_no_wheel_and_is_told_why(tmp_path):
    copy_source(tmp_path)
    for folder in LINKED:
        (tmp_path / "towpath" / folder).unlink()
        (tmp_path / "towpath" / folder).write_text(f"../{folder}")
    built = subprocess.run(
        [BIN / "hatchling", "build", "-t", "wheel"], cwd=tmp_path, capture_output=True, text=True
    )
    assert built.returncode and "core.symlinks=true" in built.stderr and not list(tmp_path.glob("dist/*"))


def test_coverage_measures_the_linked_folders(tmp_path):
    (script := tmp_path / "script.py").write_text("import towpath.workflows.settings")
    data = tmp_path / "data"
    subprocess.run([BIN / "coverage", "run", "--data-file", data, script], cwd=ROOT, check=True)
    measured = coverage.CoverageData(next(tmp_path.glob("data*")))
    measured.read()
    assert measured.lines(str(ROOT / "workflows/settings.py")) and measured.lines(
        str(ROOT / "contracts/base.py")
    )
    assert {Path(file).relative_to(ROOT).parts[0] for file in measured.measured_files()} == {
        "towpath",
        *LINKED,
    }


def test_the_client_loads_neither_anthropic_nor_asyncpg():
    code = "import sys, towpath; towpath.Client; print([m for m in ('anthropic', 'asyncpg') if m in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_the_lock_holds_no_url():
    assert "://" not in (ROOT / "requirements.lock").read_text()


MARKED = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}


@pytest.mark.parametrize(
    "damage",
    [
        lambda body: body["messages"][2].update(content="no result"),
        lambda body: body["messages"][0].update(content="another prompt"),
        lambda body: body["messages"][1]["content"].pop(0),
        lambda body: body.update(system="another system prompt"),
        lambda body: body["messages"][2]["content"].extend([MARKED] * 5),
        lambda body: body.update(temperature=0),
        lambda body: body.update(tool_choice={"type": "any"}),
    ],
    ids=["unpaired", "edited", "no thinking", "system", "markers", "temperature", "forced"],
)
def test_the_scripted_model_refuses_a_malformed_conversation(damage):
    with (
        ScriptedModel() as model,
        anthropic.Anthropic(base_url=model.url, api_key=model.key, max_retries=0) as client,
    ):
        model.on("", call("look"), say("done"))

        def ask(body):
            with client.messages.stream(model="m", max_tokens=10, messages=[], extra_body=body) as stream:
                return [block.to_dict() for block in stream.get_final_message().content]

        body = {"messages": [{"role": "user", "content": "hello"}]}
        reply = ask(body)
        result = {"type": "tool_result", "tool_use_id": reply[1]["id"], "content": "seen"}
        body["messages"] += [{"role": "assistant", "content": reply}, {"role": "user", "content": [result]}]
        assert ask(body)[1]["text"] == "done"
        damage(body)
        with pytest.raises(anthropic.BadRequestError):
            ask(body)


def test_a_misspelled_export_fails_type_checking_and_the_examples_pass(tmp_path):
    (file := tmp_path / "wrong.py").write_text("import towpath\n\ntowpath.Client\ntowpath.Clinet\n")
    argv = [BIN / "mypy", file, ROOT / "examples/own-workflow/app.py"]
    said = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True).stdout
    assert 'wrong.py:4: error: Module has no attribute "Clinet"' in said and "Found 1 error" in said


def test_help_loads_neither_pydantic_nor_temporal():
    code = "import sys, towpath.cli; towpath.cli.commands(); print({'pydantic', 'temporalio'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
