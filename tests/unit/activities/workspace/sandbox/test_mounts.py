"""What a command can see."""

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.sandbox.bubblewrap import apparmor_advice
from towpath.activities.workspace.sandbox.mounts import host_mounts


def test_a_program_on_the_path_does_not_bring_its_owners_credentials(tmp_path, monkeypatch):
    for file in (".cloud/bin/cloud", ".cloud/token", "venv/bin/python", "venv/pyvenv.cfg", "project/deploy"):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    (tmp_path / ".cloud/bin/deploy").symlink_to(tmp_path / "project/deploy")
    monkeypatch.setenv("PATH", f"{tmp_path}/.cloud/bin:{tmp_path}/venv/bin")
    mounted = {
        str(path.relative_to(tmp_path))
        for path in host_mounts(WorkerSettings())
        if path.is_relative_to(tmp_path)
    }
    assert mounted == {".cloud/bin", "project/deploy", "venv"}


def test_where_apparmor_forbids_namespaces_the_advice_has_a_profile_for_that_program(tmp_path):
    switch = tmp_path / "switch"
    assert apparmor_advice(tmp_path / "bwrap", switch) == ""
    switch.write_text("1\n")
    profile = f'profile towpath-bwrap "{tmp_path}/bwrap" flags=(unconfined) {{\n  userns,\n}}'
    assert profile in apparmor_advice(tmp_path / "bwrap", switch)
