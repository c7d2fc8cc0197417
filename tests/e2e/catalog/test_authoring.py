"""Validation, skills, variants and listing."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import towpath
from tests.support.cast import EXAMPLES, asked, play, start
from towpath import catalog
from towpath.cli import built_ins
from towpath.contracts.choices import Choice, Item, Pick
from towpath.contracts.errors import InvalidFile
from towpath.contracts.pipeline.applicability import AXES, Gate, why_skipped
from towpath.language.loading import canonical_hash, load_pipeline, load_project
from towpath.language.roles import roles_for
from towpath.testing import git, say

DEPLOY, DISPOSE = "{id: up, kind: component, use: deploy}", "{id: down, kind: component, use: dispose}"
CONSUME = "{id: use, kind: agent, role: investigator, needs: [environment]}"
RETAIN = DEPLOY.replace("}", ", retain: true}")


def load(*steps, head=""):
    return load_pipeline(
        "p.yaml", f"version: 1\nid: p\nunverified: true\n{head}\nsteps: [{', '.join(steps)}]".encode()
    )


@pytest.mark.parametrize(
    ("steps", "code"),
    [
        ((CONSUME, DEPLOY, DISPOSE), "before_acquired"),
        ((DEPLOY, DISPOSE, CONSUME), "after_released"),
        (
            (DEPLOY, CONSUME, DISPOSE, "{id: c, kind: condition, if: task, next: {false: use}}"),
            "after_released",
        ),
        ((DISPOSE, DEPLOY), "before_acquired"),
        ((DEPLOY, CONSUME), "never_released"),
        ((RETAIN, DISPOSE), "retained_and_released"),
        ((DEPLOY, "{id: a, kind: agent, role: coder, releases: environment}"), "invalid_value"),
        (("{id: a, kind: agent, role: coder, applies: {risk: 0.5}}",), "not_skippable"),
        (("{id: a, kind: verify, applies: {work: frontend}}",), "not_skippable"),
        (("{id: a, kind: approval, applies: {risk: 0.5}}",), "not_skippable"),
        (("{id: a, kind: component, use: ci, applies: {risk: 0.5}}",), "not_skippable"),
        (("{id: a, kind: agent, role: critic, applies: {risk: 0.5, impct: 0.5}}",), "unknown_key"),
        (("{id: a, kind: component, use: panel, with: {panel: [{framing: a}]}}",), "invalid_value"),
        (
            ("{id: a, kind: component, use: generate, with: {generators: {a: 'make {{ task }}'}}}",),
            "invalid_value",
        ),
        (("{id: a, kind: component, use: estimate, roles: {estimator: nobody}}",), "unknown_role"),
        (("{id: a, kind: component, use: companion, with: {of: '{{ steps.a }}'}}",), "missing_key"),
        (
            ("{id: a, kind: component, use: vote, with: {panel: [{framing: a}, {model: b}]}}",),
            "invalid_value",
        ),
        (("{id: a, kind: action, do: comment}",), "missing_key"),
    ],
)
def test_validation_refuses(steps, code):
    with pytest.raises(InvalidFile) as refusal:
        load(*steps)
    assert {problem.code for problem in refusal.value.problems} == {code}


def test_a_retained_deployment_needs_no_disposal():
    assert load(RETAIN, CONSUME).steps[0].acquires == "environment"


def test_every_component_has_an_example_or_a_built_in_that_uses_it():
    texts = [*catalog.pipelines().values(), *(file.read_bytes() for file in EXAMPLES.glob("*.yaml"))]
    assert {name for text in texts for name in load_pipeline("p", text).components} >= set(
        catalog.components()
    )


scores = st.dictionaries(st.sampled_from(AXES), st.floats(0, 1))


@given(scores.filter(bool), st.fixed_dictionaries(dict.fromkeys(AXES, st.floats(0, 1))), st.booleans())
def test_a_gate_opens_on_any_minimum_and_with_no_estimate_unless_told_otherwise(minimums, estimate, skip):
    gate = Gate(**minimums, unestimated="skip" if skip else "run")
    assert (why_skipped(gate, estimate, []) is None) == any(
        estimate[axis] >= least for axis, least in minimums.items()
    )
    assert (why_skipped(gate, None, ["backend"]) is not None) == skip


@given(
    st.lists(st.from_regex(r"\A([0-4]|all)(=(a|b|x))?(:t?)?\Z|\Aask:t?\Z"), max_size=4),
    st.integers(0, 3),
    st.none() | st.just(3),
)
def test_picks_are_refused_or_come_to_a_choice_within_its_rules(written, least, most):
    items = [Item(id=name, label=name, default=Pick(verb="a") if name == "2" else None) for name in "123"]
    choice = Choice(items=items, verbs=["a", "b"], with_text=["b"], replies=["ask"], least=least, most=most)
    try:
        made = choice.resolve([Pick.parse(one) for one in written])
    except towpath.InvalidInput:
        return
    if written != ["ask:t"]:
        assert least <= len(made) == len({pick.item for pick in made} & set("123"))
        assert all(pick.verb == "a" or (pick.verb, pick.text) == ("b", "t") for pick in made)


def test_a_variant_replaces_or_extends_its_bases_prompt_and_keeps_the_rest():
    roles = (
        "{coder: {model: m, append: ALSO}, a: {extends: coder, append: MORE}, b: {extends: a, prompt: NEW}}"
    )
    found = roles_for(load_project(f"roles: {roles}".encode()))
    assert found["a"].prompt == f"{catalog.prompt('coder')}\n\nALSO\n\nMORE"
    assert (found["b"].prompt, found["b"].model, found["b"].access) == ("NEW", "m", "write")
    with pytest.raises(InvalidFile, match="variant of it"):
        load_project(b"roles: {a: {extends: b, prompt: x}, b: {extends: a}}")
    plain = "{id: a, kind: component, use: estimate%s}"
    assert canonical_hash(load(plain % "")) == canonical_hash(load(plain % ", roles: {estimator: ''}"))


async def test_a_skill_is_frozen_with_its_commit_and_an_empty_selection_is_none_made(world):
    play(world, "coder", say("done"))
    with pytest.raises(towpath.InvalidInput, match="commit its SKILL.md"):
        await start(world, "skills")
    world.commit(
        {".towpath/skills/migrations/SKILL.md": "\ufeff---\r\nname: m\r\n---\r\nADD {{ COLUMNS }} FIRST\r\n"}
    )
    commit = git(world.repo, "rev-parse", "HEAD")
    world.commit({"b.txt": ""})
    state = await world.settled(await start(world, "skills", roles={"coder": "careful"}))
    assert [(one.name, one.commit) for one in state.skills] == [("migrations", commit)]
    system = asked(world, "coder")[0].system
    assert "ADD {{ COLUMNS }} FIRST" in system and "rolled back" in system and "name: m" not in system

    await world.settled(run := await start(world, "skills"))
    assert (await start(world, "skills", id=run.id, roles={"coder": ""}, services=[])).id == run.id


async def test_lists_filter_say_what_they_hide_and_never_show_what_is_internal(world):
    hidden = "version: 1\nid: x\ninternal: true\ntier: advanced\nsteps: [{id: a, kind: end}]"
    world.commit({".towpath/pipelines/secret.yaml": hidden})
    found = await world.cli(
        "pipelines", "--repo", world.repo, "--purpose", "build", "--tier", "basic", "--json"
    )
    assert [one["name"] for one in found["pipelines"]] == ["fix", "quick-spec"]
    assert found["hidden"] == {"purpose": 2, "tier": 4}
    said = (await world.cli("roles", "--repo", world.repo, "--tier", "basic")).stdout
    assert "--tier hides 12 of 18" in said and "environment-analyst" not in said
    await world.finish("secret")


def test_a_built_in_is_copied_whole_and_nothing_is_overwritten(tmp_path):
    for name, text in catalog.pipelines().items():
        copy = built_ins.copy_pipeline(name, tmp_path).read_bytes()
        assert canonical_hash(load_pipeline(name, copy)) == canonical_hash(load_pipeline(name, text))
    (tmp_path / "towpath.yaml").write_text("# Ours.\nroles: {noting-coder: {model: m}}\n")
    before = roles_for(load_project(None))["noting-coder"].prompt
    text = built_ins.copy_role("noting-coder", tmp_path).read_text()
    role = roles_for(load_project(text.encode()))["noting-coder"]
    assert (role.prompt.strip(), role.model) == (before, "m") and text.startswith("# Ours.")
    for copy, name in ((built_ins.copy_pipeline, "fix"), (built_ins.copy_role, "noting-coder")):
        with pytest.raises(towpath.Refused):
            copy(name, tmp_path)
