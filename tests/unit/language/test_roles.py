"""Deciding a role's settings."""

import pytest

from towpath import catalog
from towpath.contracts.errors import InvalidFile
from towpath.language.loading import canonical_hash, load_pipeline, load_project
from towpath.language.roles import roles_for


def load(*steps, head=""):
    return load_pipeline(
        "p.yaml", f"version: 1\nid: p\nunverified: true\n{head}\nsteps: [{', '.join(steps)}]".encode()
    )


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
