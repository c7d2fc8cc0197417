import codecs
import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from towpath import catalog
from towpath.contracts.errors import InvalidFile
from towpath.language.document import read_document
from towpath.language.graph import mermaid
from towpath.language.loading import canonical_hash, load_pipeline, load_project
from towpath.language.roles import agents_of
from towpath.language.schemas import SCHEMAS, json_schema

HEAD = "version: 1\nid: p\n"
CODE, CHECK = "{id: code, kind: agent, role: coder}", "{id: check, kind: verify}"


def problems(text):
    try:
        load_pipeline("p.yaml", text if isinstance(text, bytes) else text.encode())
    except InvalidFile as invalid:
        return invalid.problems
    return []


def test_every_problem_is_reported_at_once_with_code_path_line_and_suggestion():
    found = problems(
        HEAD
        + """\
id: again
steps:
  - {id: code, kind: agent, role: codr, promt: x}
  - {id: odd, kind: verfy}
  - id: check
    kind: verify
    retries: many
    next: {ok: end, fial: code, error: cod}
  - {id: lost, kind: shell, command: "echo {{ tsak }}"}
"""
    )
    assert sorted((one.line, one.code, one.path) for one in found) == [
        (3, "duplicate_key", "id"),
        (5, "unknown_key", "steps[0].promt"),
        (5, "unknown_role", "steps[0].role"),
        (6, "unknown_kind", "steps[1].kind"),
        (9, "invalid_value", "steps[2].retries"),
        (10, "unknown_outcome", "steps[2].next.fial"),
        (10, "unknown_step", "steps[2].next.error"),
        (11, "unknown_variable", "steps[3].command"),
        (11, "unreachable_step", "steps[3]"),
    ]
    assert all(one.suggestion for one in found)
    assert 'p.yaml:5: step "code" names role "codr"; did you mean "coder"?' in map(str, found)


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("unverified", f"steps: [{CODE}]"),
        ("unverified", f"steps: [{CHECK}, {CODE}]"),
        ("unverified", f"steps: [{CODE}, {{id: check, kind: verify, when: task}}]"),
        ("unverified", f"steps: [{CODE}, {{id: check, kind: verify, enabled: false}}]"),
        ("unverified", f"steps: [{CODE}, {{id: check, kind: verify, next: {{fail: end}}}}]"),
        ("unverified", f"steps: [{{id: m, kind: map, over: [1, 2], steps: [{CODE}, {CHECK}]}}]"),
        (
            "unverified",
            f"components: {{c: {{steps: [{CODE}]}}}}\nsteps: [{{id: u, kind: component, use: c}}]",
        ),
        ("no_end", "steps: [{id: a, kind: set, values: {x: 1}, next: a}]"),
        ("duplicate_step", f"steps: [{CHECK}, {CHECK}]"),
        (
            "component_cycle",
            "components: {c: {steps: [{id: i, kind: component, use: c}]}}\nsteps: [{id: u, kind: component, use: c}]",
        ),
        ("unknown_component", "steps: [{id: u, kind: component, use: c}]"),
        (
            "missing_key",
            f"components: {{c: {{inputs: [x], steps: [{CHECK}]}}}}\nsteps: [{{id: u, kind: component, use: c}}]",
        ),
        (
            "unknown_variable",
            "variables: {x: 1}\ncomponents: {c: {steps: [{id: i, kind: condition, if: "
            "x}]}}\nsteps: [{id: u, kind: component, use: c}]",
        ),
        ("unknown_step", "steps: [{id: a, kind: condition, if: steps.b.output}]"),
        ("unknown_step", f"steps: [{{id: a, kind: verify, next: chekc}}, {CHECK}]"),
        ("unknown_variable", f"steps: [{CHECK}, {{id: a, kind: condition, if: steps.check.output.stdout}}]"),
        ("unknown_variable", "steps: [{id: a, kind: agent, role: reviewer, outcomes: {bad: output.ratng}}]"),
        ("invalid_template", "steps: [{id: my-step, kind: condition, if: steps.my-step.outcome}]"),
        ("unknown_step", f"review: check\nsteps: [{CHECK}]"),
        ("no_effect", "steps: [{id: a, kind: set, values: {x: 1}, timeout: 5}]"),
        ("no_effect", "steps: [{id: a, kind: verify, max_rounds: 2}]"),
        ("no_effect", "steps: [{id: a, kind: agent, role: reviewer, verdict: true}]"),
        ("invalid_value", "steps: [{id: a, kind: approval, quorum: 11}]"),
        ("invalid_value", "steps: [{id: a, kind: approval, quorum: 2, approvers: [x, x]}]"),
        ("invalid_value", "steps: [{id: a, kind: verify, next: {fail: 3}}]"),
        ("invalid_value", "steps: [3]"),
        ("invalid_value", f"budget: {{max_cost: -1}}\nsteps: [{CHECK}]"),
        ("invalid_template", "steps: [{id: a, kind: question, prompt: '{{ oops'}]"),
        (
            "invalid_schema",
            "steps: [{id: a, kind: agent, role: reviewer, output: {$ref: 'http://127.0.0.1/s'}}]",
        ),
        ("reserved_name", f"variables: {{task: x}}\nsteps: [{CHECK}]"),
        ("missing_key", "steps: [{id: a, kind: shell}]"),
        ("syntax", "steps:\n  - id: a\n    prompt: {{ task }}"),
        ("syntax", "steps: !!python/object/apply:os.getcwd []"),
        ("too_large", "#" * 2**21),
        ("too_deep", "variables: " + "[" * 100_000),
        (
            "alias_blowup",
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30)),
        ),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_each_mistake_is_named(code, text):
    assert [one.code for one in problems(HEAD + text)] == [code]


@pytest.mark.parametrize(
    "text",
    [
        f"unverified: true\nsteps: [{CODE}]",
        f"components: {{c: {{steps: [{CODE}, {CHECK}]}}}}\nsteps: [{{id: u, kind: component, use: c}}]",
        f"steps: [{CODE}, {{id: check, kind: verify, next: {{fail: no}}}}, "
        f"{{id: yes, kind: end}}, {{id: no, kind: end, outcome: no}}]",
        "steps: [&one {id: a, kind: verify}, {<<: *one, id: b}]",
    ],
)
def test_sound_pipelines_pass(text):
    assert problems(HEAD + text) == []


def test_a_file_reads_the_same_however_it_was_saved():
    text = (
        HEAD
        + "description: café 🚣\nsteps:\n  - id: no\n    kind: question\n    prompt: |\n      one\n      two\n"
    )
    data = YAML(typ="safe", pure=True).load(text)
    saved = [
        text.encode(),
        codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        *(text.encode(encoding) for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        json.dumps(data, indent="\t", sort_keys=True).encode(),
        json.dumps(data | {"max_transitions": 500}, separators=(",", ":")).encode(),
    ]
    assert len({canonical_hash(load_pipeline("p", content)) for content in saved}) == 1
    assert canonical_hash(load_pipeline("p", text.replace("two", "three").encode())) != canonical_hash(
        load_pipeline("p", saved[0])
    )


def test_a_custom_role_is_read_only_even_under_a_built_in_name():
    text = HEAD + f"roles: {{coder: {{prompt: Mine.}}}}\nsteps: [{CODE}]"
    (agent,) = agents_of(load_pipeline("p", text.encode()), load_project(None)).values()
    assert agent.permissions.model_dump() == {"access": "read", "artifacts": "read", "network": False}


@pytest.mark.parametrize("name", catalog.pipelines())
def test_built_in_pipelines_are_valid_and_fit_the_published_schema(name):
    content = catalog.pipelines()[name]
    pipeline = load_pipeline(name, content)
    assert (
        list(Draft202012Validator(json_schema("pipeline")).iter_errors(YAML(typ="safe").load(content))) == []
    )
    assert all(f'"{step.id} ({step.kind})"' in mermaid(pipeline) for step in pipeline.steps)


@pytest.mark.parametrize("name", SCHEMAS)
def test_the_published_schemas_are_current(name):
    assert json.loads((Path(__file__).parents[3] / f"docs/schemas/{name}.json").read_text()) == json_schema(
        name
    )


def test_a_misspelled_role_in_a_project_is_not_ignored():
    with pytest.raises(InvalidFile, match='did you mean "reviewer"'):
        load_project(b"roles: {reviwer: {model: claude-opus-5-6}}")


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("checks:\n  - ! grep -r TODO src", '"! grep -r TODO src"'),
        ("checks:\n  - !grep -r TODO src", '"!grep -r TODO src"'),
        ("exclude:\n  - !keep.txt", '"!keep.txt"'),
        ("checks: [ruff check --select E,F .]", '"ruff check --select E,F ."'),
        ('checks: [python -c "f(1, 2)"]', '"python -c \\"f(1, 2)\\""'),
        ("processes: {db: {command: serve --ports 1,2}}", '"serve --ports 1,2"'),
        ('checks:\n  - grep "issue #12" NEWS', '"grep \\"issue #12\\" NEWS"'),
        ("task: Fix issue #12 and add a test", '"Fix issue #12 and add a test"'),
        ("task: Make the colour #fff", '"Make the colour #fff"'),
        ("variables: {}\nnote: see bug #7", '"see bug #7"'),
    ],
)
def test_yaml_that_would_be_misread_is_refused_with_the_quotes_to_add(text, remedy):
    with pytest.raises(InvalidFile) as refusal:
        read_document("towpath.yaml", text.encode())
    assert remedy in refusal.value.problems[0].suggestion


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("a: [x,y, npm test, npm run lint]", ["x", "y", "npm test", "npm run lint"]),
        ("a: {id: x,command: npm test,kind: shell}", {"id": "x", "command": "npm test", "kind": "shell"}),
        ("task: Fix it  # soon", "Fix it"),
        ("checks:\n  - npm test #slow\n  - make  # it's quick", ["npm test", "make"]),
        ("a: 3 #1", 3),
        ("a: !!str 3", "3"),
        ("checks: ['! grep a,b #c']", ["! grep a,b #c"]),
    ],
)
def test_yaml_that_means_what_it_says_is_read(text, meant):
    assert list(read_document("towpath.yaml", text.encode()).data.values()) == [meant]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("roles: {coder: {network: Packages}}", "true, false or 'packages'"),
        ("version: 1\nchecks:\u00a0\n  - a", ":2: .* no-break space"),
        ("checks:\n\u00a0\u00a0- a", ":2: .* no-break space"),
        ("setup_inputs:\n  - *.lock", "quote text that starts with"),
    ],
)
def test_a_project_file_as_typed_is_refused_with_its_cause(text, said):
    with pytest.raises(InvalidFile, match=said):
        load_project(text.encode())


def test_a_key_with_nothing_under_it_is_as_good_as_none():
    assert load_project(b"setup:\n  # - make\nchecks: [a]") == load_project(b"checks: [a]")
