"""Tokens in the paths of registries' URLs. Commands get a stand-in, which the proxy exchanges for the token."""

import os
import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from cachetools import TTLCache, cached

from towpath import catalog
from towpath.activities.workspace.packages import settings_files

URL = re.compile(r"https?://[^\s'\",|<>\\]+")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_SHORTEST = 6
_PLAIN = re.compile(
    r"[A-Z]?[a-z]{1,15}(?:[A-Z][a-z]{2,15}){0,3}\d{0,3}|[A-Z]{1,6}|PyPI|\d{0,10}|[a-z]\d\d?[a-z]"
)
_LOOPBACK = ("localhost", "127.0.0.1")
_LOOPBACK_STAND_IN = "127.0.0.9"
"""No program asks a proxy for the usual loopback addresses. This one is as long as they are."""


@dataclass(frozen=True)
class MaskedRegistry:
    host: str
    port: int
    scheme: str
    tokens: tuple[str, ...]

    @property
    def shown_host(self) -> str:
        return _LOOPBACK_STAND_IN if self.host in _LOOPBACK else self.host

    @property
    def exchanges(self) -> list[tuple[str, str]]:
        """Each real text and its stand-in. They are equally long, so that a response keeps its length."""
        pairs = [(token, f"mask{number}".ljust(len(token), "x")) for number, token in enumerate(self.tokens)]
        if self.shown_host != self.host:
            pairs.append((f"//{self.host}:{self.port}/", f"//{self.shown_host}:{self.port}/"))
        return sorted(pairs, key=lambda pair: -len(pair[0]))


def without_logins(text: str) -> str:
    return _LOGIN.sub("", text)


def as_shown(text: str) -> str:
    """Give settings as a command may see them."""

    def masked(url: re.Match[str]) -> str:
        shown = url[0]
        for registry in masked_registries():
            if _place_of(shown) == (registry.host, registry.port, registry.scheme):
                for real, stand_in in registry.exchanges:
                    shown = shown.replace(real, stand_in)
        return shown

    return URL.sub(masked, without_logins(text))


def masked_registry(shown_host: str, port: int) -> MaskedRegistry | None:
    return next(
        (one for one in masked_registries() if (one.shown_host, one.port) == (shown_host, port)), None
    )


@cached(TTLCache(1, 2))
def masked_registries() -> list[MaskedRegistry]:
    found: dict[tuple[str, int, str], dict[str, None]] = {}
    for url in map(without_logins, _configured_urls()):
        place = _place_of(url)
        tokens = [part for part in re.split(r"[/?&=]", url)[3:] if _looks_secret(part)]
        if place and tokens:
            found.setdefault(place, {}).update(dict.fromkeys(tokens))
    return [MaskedRegistry(*place, tuple(tokens)) for place, tokens in found.items()]


@cached(TTLCache(1, 2))
def registry_secrets() -> dict[str, str]:
    """Give the tokens and passwords in the registries' URLs, for the secret scan."""
    secrets = [token for registry in masked_registries() for token in registry.tokens]
    for login in _LOGIN.findall(" ".join(_configured_urls())):
        user, _, password = unquote(login.removesuffix("@")).partition(":")
        if len(password) >= 12 or _looks_secret(password or user):
            secrets.append(password or user)
    return dict.fromkeys(secrets, "a registry's token")


def _configured_urls() -> list[str]:
    variables = [os.environ.get(name, "") for name in catalog.table("registries")["variables"]]
    files = [*settings_files.of_the_user().values(), *settings_files.of_toolchains().values()]
    lines = (line for text in (*variables, *files) for line in text.splitlines())
    return [url for line in lines if not line.lstrip().startswith(("#", ";")) for url in URL.findall(line)]


def _place_of(url: str) -> tuple[str, int, str] | None:
    try:
        parts = urlsplit(url)
        return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80), parts.scheme
    except ValueError:
        return None


def _looks_secret(part: str) -> bool:
    """Words stay as they are, because lock files hold a registry's URL and must still match it."""
    if len(part) < _SHORTEST or part.startswith("$"):
        return False
    words = re.split(r"[-_.+@~]", part)
    is_named = len(words) > 1 and re.search("(?i)token|secret", part)
    return bool(is_named) or not all(_PLAIN.fullmatch(word) and len(word) <= 20 for word in words)
