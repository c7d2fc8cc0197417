"""What commands get of the worker's package managers' settings."""

import configparser
import json
import tomllib

from towpath.activities.workspace.packages.settings_files import settings_files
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
    copies = settings_files()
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
