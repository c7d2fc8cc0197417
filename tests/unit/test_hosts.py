"""What differs from one worker's machine to another's."""

import os

import pytest

from towpath.activities.connections.mcp_sessions import _filled
from towpath.activities.runtime import machine_size
from towpath.activities.workspace.sandbox.container_engine import ContainerEngine


def test_limits_come_from_the_cgroup(tmp_path):
    whole = machine_size.memory_bytes(tmp_path), machine_size.cores(tmp_path)
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert (machine_size.memory_bytes(tmp_path), machine_size.cores(tmp_path)) == whole
    (tmp_path / "memory.max").write_text("1000000\n")
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert (machine_size.memory_bytes(tmp_path), machine_size.cores(tmp_path)) == (1_000_000, 1)


@pytest.mark.parametrize(
    ("security", "can_be_entered", "user"),
    [("name=seccomp", False, "--user=1000:"), ("name=rootless", True, "--user=0:0")],
)
async def test_an_ordinary_user_of_docker(tmp_path, monkeypatch, security, can_be_entered, user):
    docker = tmp_path / "docker"
    docker.write_text(f"#!/bin/sh\ncase $2 in *Security*) echo '[{security}]';; *) uname -n;; esac\n")
    docker.chmod(0o755)
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    engine = await ContainerEngine(str(docker)).examined()
    first, *others = engine.own_options(tmp_path)
    assert engine.can_be_entered == can_be_entered and first.startswith(user)
    assert [one.endswith(":/etc/passwd:ro") for one in others] == ([] if can_be_entered else [True])


def test_an_mcp_servers_settings_take_variables_with_defaults(monkeypatch):
    monkeypatch.setenv("GIVEN", "$OTHER")
    monkeypatch.setenv("OTHER", "no")
    assert _filled("${GIVEN} ${GIVEN:-x} ${ABSENT:-a b} $ABSENT") == "$OTHER $OTHER a b $ABSENT"
