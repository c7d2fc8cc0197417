"""Refuses to build a package that would lack the four folders which `towpath/` has as links."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_LINKED = ("activities", "contracts", "workers", "workflows")


class LinksAreLinks(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        broken = [f"towpath/{name}" for name in _LINKED if not Path(self.root, "towpath", name).is_dir()]
        if broken:
            raise SystemExit(
                f"This checkout has plain files in place of the links {', '.join(broken)}. "
                "Clone it again with `git clone -c core.symlinks=true`."
            )
