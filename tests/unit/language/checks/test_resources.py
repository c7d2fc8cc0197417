"""Validation of components, and of what steps acquire and release."""

import pytest

from towpath.contracts.errors import InvalidFile
from towpath.language.loading import load_pipeline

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
