"""Copying a built-in into a repository."""

import pytest

import towpath
from towpath import catalog
from towpath.cli import built_ins
from towpath.language.loading import canonical_hash, load_pipeline, load_project
from towpath.language.roles import roles_for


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
