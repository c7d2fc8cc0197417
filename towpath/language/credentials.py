"""Finding secrets in text: values that are known, and credentials with a recognisable form."""

import base64
import os
import re
from collections.abc import Iterator, Mapping

from towpath import catalog


def find_secrets(
    content: bytes, known: Mapping[str, str], by_form: bool = True
) -> Iterator[tuple[str, bytes]]:
    """Give what each secret in the content is, and one line of it as it is written there."""
    for value, name in known.items():
        for form in _forms(os.fsencode(value)):
            if form in content:
                yield f"the value of {name}", max(form.splitlines(), key=len)
    table = catalog.table("credentials")
    for kind, pattern in table["patterns"].items() if by_form else ():
        for match in re.finditer(pattern.encode(), content):
            if not re.search(table["placeholder"].encode(), match[0]):
                yield kind, match[0].splitlines()[-1]


def _forms(value: bytes) -> Iterator[bytes]:
    """Give the value, and its base64 at each alignment, which is how `.npmrc` and Docker store passwords."""
    yield value
    for skipped in range(3):
        whole = value[skipped:]
        yield base64.b64encode(whole[: len(whole) // 3 * 3])
