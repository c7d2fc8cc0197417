"""Reading a failed command's output: is it the same failure again, and is the code even to blame?"""

import re

from towpath.contracts.base import digest
from towpath.contracts.text import preview

_NOISE = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\x1b\[[0-9;]*[A-Za-z]", ""),
        (r"\d{4}-\d\d-\d\d[T ]?|(?<!\d)\d\d?:\d\d:\d\d(?:[.,]\d+)?Z?", "<time>"),
        (r"\b\d+(?:\.\d+)? ?(?:[nµum]?s|secs?|seconds?|min|minutes?)\b|duration_ms:? [\d.]+", "<time>"),
        (r"(?<![\w.~@+-])[\w.~@+-]*(?:/[\w.~@+-]+)+(?::\d+)*", "<path>"),
        (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<hash>"),
        (r"\b0x[0-9a-f]+\b|\b(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,}\b", "<hash>"),
        (r"(?<=\bline )\d+|(?<=\.\w\w:)\d+", "<line>"),
        (r"([=_-])\1{2,}", r"\1"),
    )
]

_SECRET = r"[A-Z][A-Z0-9_]*(?:KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS|_URL|_DSN)"
_ENVIRONMENT = re.compile(
    "|".join(
        (
            rf"KeyError: '{_SECRET}'",
            rf"\b{_SECRET}\b['\"`]?:? (?:is |must be )?(?:not set|unset|missing|required|unbound variable)",
            r"(?i:missing (?:required )?env(?:ironment)? var)",
            r"(?i:environment variable) ['\"`]?\w+['\"`]? (?:is |was )?(?:not set|missing|required|not defined)",
            r"Unable to locate credentials|NoCredentialsError|DefaultCredentialsError",
            r"could not read Username for|Permission denied \(publickey",
            r"npm (?:ERR!|error) code (?:E401|E403|ENEEDAUTH|ENOTFOUND|EAI_AGAIN|ENETUNREACH)",
            r"Could not resolve host|Temporary failure in name resolution|getaddrinfo EAI_AGAIN",
            r"ERR_PNPM_FETCH_40[13]|is not a valid shim",
            r"No version is set for (?:shim|command)|No preset version installed",
            r"pyenv: version `\S+' is not installed|mise ERROR .*(?:not installed|not trusted)",
            r"pull access denied|Could not fetch URL https?://",
        )
    )
)
_FAILURE = re.compile(r"FAIL|ERROR|\b[Ee]rror\b|Error\b|^not ok\b|^E |panicked|[✗✕✖]")
_TOTAL = re.compile(r"\b\d+ (?:passed|passing|failed|failing)\b|Tests run:|^FAILED \(")
_QUOTED_SOURCE = re.compile(r"^\s*>|\b(?:assert|raise|throw|expect|AssertionError)\b")


def without_times(text: str) -> str:
    for pattern, replacement in _NOISE:
        text = pattern.sub(replacement, text) if replacement == "<time>" else text
    return text


def fingerprint(output: str) -> str:
    """Hash the output's end, without its paths, times and hashes."""
    return digest(_without_noise(output).split())[:16]


def _without_noise(output: str) -> str:
    text = output[-32_768:]
    for pattern, replacement in _NOISE:
        text = pattern.sub(replacement, text)
    return text


def fails_alike(output: str, other: str) -> bool:
    """Tell whether two failures of one command are the same, apart from what passed beside them."""
    if fingerprint(output) == fingerprint(other):
        return True
    return bool(_failure_lines(output)) and _failure_lines(output) == _failure_lines(other)


def shows_failures_of(output: str, earlier: str) -> bool:
    """Tell whether the output has each of the earlier one's failures, whatever else it has."""
    return _failure_lines(earlier) <= _failure_lines(output)


def _failure_lines(output: str) -> set[str]:
    """Pick the lines that speak of a failure. Totals are left out, since they count the passes too."""
    lines = (line.strip() for line in _without_noise(output).splitlines())
    return {line for line in lines if _FAILURE.search(line) and not _TOTAL.search(line)}


def environment_fault(output: str) -> str | None:
    """The line that blames missing credentials, variables or registry access, if one does."""
    for line in output[-200_000:].splitlines():
        if _ENVIRONMENT.search(line[:1000]) and not _QUOTED_SOURCE.search(line[:1000]):
            return preview(line, 300)
    return None
