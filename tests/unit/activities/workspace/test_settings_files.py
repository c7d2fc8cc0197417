"""What commands get of the worker's package managers' settings."""

import configparser
import json
import tomllib

import pytest

from towpath.activities.workspace.packages import registries, url_secrets
from towpath.catalog import table

FILES = {
    "elsewhere/npmrc": "@corp:registry=https://corp.test/\r\n//corp.test/:_authToken=SECRET\r\n",
    ".yarnrc.yml": "npmScopes:\n  corp:\n    npmRegistryServer: https://corp.test\n    npmAuthToken: SECRET\n",
    "xdg/pip/pip.conf": "[global]\nindex-url = https://me:SECRET@corp.test/simple\nfind-links =\n  https://links.test\n"
    "[download]\nindex-url = https://other.test\n",
    "xdg/uv/uv.toml": 'extra-index-url = [\n "https://a.test",\n]\n'
    '[[index]]\nurl = "https://u:SECRET@b.test"\ndefault = true\n',
}


def test_registries_are_copied_from_wherever_they_are_set_and_credentials_are_not(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for rule in table("registries")["files"].values():
        monkeypatch.delenv(rule.get("variable", "UNSET"), raising=False)
    for name, path in {
        "HOME": "",
        "XDG_CONFIG_HOME": "xdg",
        "NPM_CONFIG_USERCONFIG": "elsewhere/npmrc",
    }.items():
        monkeypatch.setenv(name, str(tmp_path / path))
    copies = {name: file.read_text() for name, file in registries.dotfiles(tmp_path).items()}
    assert "SECRET" not in str(copies) and copies[".npmrc"] == "@corp:registry=https://corp.test/\n"
    assert json.loads(copies[".yarnrc.yml"]) == {
        "npmScopes": {"corp": {"npmRegistryServer": "https://corp.test"}}
    }
    pip = configparser.RawConfigParser()
    pip.read_string(copies[".config/pip/pip.conf"])
    assert dict(pip["global"]) == {"index-url": "https://corp.test/simple"} and "download" in pip
    assert tomllib.loads(copies[".config/uv/uv.toml"]) == {
        "extra-index-url": ["https://a.test"],
        "index": [{"url": "https://b.test", "default": True}],
    }


@pytest.mark.parametrize(
    ("path", "token"),
    [
        ("aB3xK9mQ2pLw7ZrT/acme/repo/python/simple", "aB3xK9mQ2pLw7ZrT"),
        ("priv/0f3a9c1d77e24b6a/acme/pypi/simple", "0f3a9c1d77e24b6a"),
        ("my-secret-token/simple", "my-secret-token"),
        ("simple?key=s3cr3tv4lu3", "s3cr3tv4lu3"),
        ("artifactory/api/pypi/pypi-remote/simple", None),
        ("api/v4/projects/12345678/packages/pypi/simple", None),
        ("Acme/_packaging/InternalFeed/pypi/simple", None),
        ("whl/cu121", None),
        ("root/pypi/+simple", None),
    ],
)
def test_a_token_in_a_path_is_masked_and_ordinary_words_are_not(path, token, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", url := f"https://corp.test/{path}")
    for function in (url_secrets.masked_registries, url_secrets.registry_secrets):
        function.cache_clear()
    shown = registries.variables()["PIP_INDEX_URL"]
    if token:
        assert token not in shown and len(shown) == len(url) and token in url_secrets.registry_secrets()
    else:
        assert shown == url
