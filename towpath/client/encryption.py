"""A Temporal payload codec: AES-256-GCM, with named keys so that they can be rotated."""

import base64
import os
from collections.abc import Sequence

from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from towpath.contracts.errors import InvalidInput, Refused

_ENCODING = b"binary/encrypted"
_NULL = b"binary/null"


class Codec(PayloadCodec):
    """`keys` is `NAME:BASE64,...`. The first encrypts; all decrypt. What was never encrypted passes as it is."""

    def __init__(self, keys: str) -> None:
        try:
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        except ModuleNotFoundError:
            raise Refused(
                "this needs Towpath installed with its `encryption` extra", "missing_extra"
            ) from None
        try:
            given = {
                name.strip(): base64.b64decode(key, validate=True)
                for name, key in (one.split(":") for one in keys.split(","))
            }
        except ValueError:
            given = {}
        if {len(key) for key in given.values()} != {32}:
            raise InvalidInput(
                "TOWPATH_ENCRYPTION_KEYS takes NAME:KEY, where KEY is what `openssl rand -base64 32` prints"
            )
        self._ciphers = {name.encode(): AESGCM(key) for name, key in given.items()}

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        # A null holds nothing to hide, and Temporal removes a memo's key only when it can read one there.
        return [one if one.metadata.get("encoding") == _NULL else self._sealed(one) for one in payloads]

    def _sealed(self, payload: Payload) -> Payload:
        name, cipher = next(iter(self._ciphers.items()))
        nonce = os.urandom(12)
        data = nonce + cipher.encrypt(nonce, payload.SerializeToString(), None)
        return Payload(metadata={"encoding": _ENCODING, "encryption-key-id": name}, data=data)

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            self._opened(payload) if payload.metadata.get("encoding") == _ENCODING else payload
            for payload in payloads
        ]

    def _opened(self, payload: Payload) -> Payload:
        from cryptography.exceptions import InvalidTag

        name = payload.metadata.get("encryption-key-id", b"")
        try:
            return Payload.FromString(self._ciphers[name].decrypt(payload.data[:12], payload.data[12:], None))
        except (KeyError, InvalidTag):
            raise no_key(name.decode(errors="replace")) from None


def no_key(name: str) -> Refused:
    return Refused(
        f'the run is encrypted with the key "{name[:60]}", which TOWPATH_ENCRYPTION_KEYS lacks', "missing_key"
    )
