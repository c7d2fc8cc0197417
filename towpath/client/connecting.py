"""Finding Temporal."""

import asyncio
import contextlib
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import platformdirs
from temporalio.client import Client
from temporalio.contrib.pydantic import PydanticPayloadConverter, pydantic_data_converter
from temporalio.converter import DataConverter, DefaultFailureConverterWithEncodedAttributes
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.service import PayloadLimitsConfig

from towpath.client.encryption import Codec
from towpath.client.tracing import interceptors
from towpath.contracts.errors import InvalidInput, Unavailable
from towpath.contracts.text import preview

EMBEDDED_PORTS = "stack/ports.json"


def converter(given: DataConverter = pydantic_data_converter) -> DataConverter:
    """A codec that is given is kept. Under any codec, failures are encoded too."""
    ours = replace(given, payload_converter_class=PydanticPayloadConverter)
    keys = os.environ.get("TOWPATH_ENCRYPTION_KEYS")
    codec = given.payload_codec or (Codec(keys) if keys else None)
    if codec:
        return replace(
            ours, payload_codec=codec, failure_converter_class=DefaultFailureConverterWithEncodedAttributes
        )
    return ours


def with_our_payloads(temporal: Client) -> Client:
    """The same connection and interceptors."""
    config = temporal.config(active_config=True)
    config["data_converter"] = converter(config["data_converter"])
    config["plugins"] = []
    return Client(**config)


def configured() -> ClientConnectConfig:
    """Temporal's own variables and profiles."""
    try:
        return ClientConfig.load_client_connect_config()
    except (RuntimeError, ValueError, OSError) as error:
        raise InvalidInput(f"Temporal's configuration cannot be read: {preview(str(error), 300)}") from None


async def connect_temporal(address: str | None = None) -> Client:
    """The address given, else the configured one, else the embedded stack's."""
    config = configured()
    target = config["target_host"] = address or config.get("target_host") or _embedded()
    # A memo holds a run's whole state, which is meant to be larger than the 2 KiB at which the SDK warns.
    ours = {
        "data_converter": converter(),
        "payload_limits": PayloadLimitsConfig(0, 0),
        "interceptors": interceptors(),
    }
    try:
        async with asyncio.timeout(10):
            return await Client.connect(**(config | ours))  # type: ignore[arg-type]
    except (RuntimeError, ValueError, TimeoutError) as error:
        if re.search("(?i)certificate|tls|handshake|private key", str(error)):
            raise Unavailable(
                f"TLS with Temporal at {preview(target)} failed ({preview(str(error), 400)}); "
                "check the TEMPORAL_TLS variables"
            ) from None
        # A server that refuses a client's certificate may only close the connection.
        advice = " and the TEMPORAL_TLS variables" if config.get("tls") else ", or run `towpath up`"
        raise Unavailable(
            f"cannot reach Temporal at {preview(target)}; check TEMPORAL_ADDRESS{advice}"
        ) from None


def _embedded() -> str:
    home = Path(os.environ.get("TOWPATH_HOME") or platformdirs.user_data_path("towpath")).expanduser()
    with contextlib.suppress(OSError, ValueError):
        return f"127.0.0.1:{json.loads((home / EMBEDDED_PORTS).read_text())['grpc']}"
    return "127.0.0.1:7233"
