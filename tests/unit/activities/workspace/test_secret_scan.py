import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.secret_scan import known_secrets
from towpath.language.credentials import find_secrets


def test_only_values_that_look_secret_are_known():
    environment = {
        "NPM_TOKEN": "a-plain-word",
        "NODE_ENV": "production",
        "INDEX": "https://me:pass%2Fword1@packages.example/simple",
        "GITHUB_TOKEN": "the-workers-own",
        "AWS_SHARED_CREDENTIALS_FILE": "/etc/aws/credentials",
        "TOWPATH_DATABASE_URL": "postgresql://the_service@db/x",
        "AWS_SECRET_ACCESS_KEY": "minioadmin",
        "OTHER_TOKEN": "nothing-passes-this",
    }
    settings = WorkerSettings(pass_env=["NPM_TOKEN", "NODE_ENV", "INDEX"])
    assert set(known_secrets(settings, environment)) == {"a-plain-word", "pass/word1", "the-workers-own"}


@given(st.binary(max_size=20), st.binary(max_size=20), st.booleans())
def test_a_known_secret_is_found_anywhere_plain_or_in_base64(before, after, encoded):
    content = before + b"s3cr3t-value" + after
    assert list(find_secrets(base64.b64encode(content) if encoded else content, {"s3cr3t-value": "TOKEN"}))


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("AKIA" + "Q2W3E4R5T6Y7U2I3", True),
        ("AKIA" + "IOSFODNN7EXAMPLE", False),
        ("-----BEGIN RSA " + "PRIVATE KEY-----\n" + "MIIE" * 16, True),
        ('if line == "-----BEGIN RSA ' + 'PRIVATE KEY-----":', False),
        ("ghp_" + "x" * 36, False),
    ],
)
def test_a_credential_is_told_from_an_example(text, found):
    assert bool(list(find_secrets(text.encode(), {}))) == found
