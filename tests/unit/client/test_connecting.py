"""A connection that fails names its cause."""

import asyncio
import ssl

import pytest
import trustme

import towpath


async def test_a_certificate_that_is_not_trusted_is_named(monkeypatch):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("localhost").configure_cert(context)
    monkeypatch.setenv("TEMPORAL_TLS", "true")
    async with await asyncio.start_server(
        lambda _, writer: writer.close(), "127.0.0.1", 0, ssl=context
    ) as server:
        with pytest.raises(towpath.Unavailable, match=r"TLS with Temporal.*UnknownIssuer"):
            await towpath.connect(f"localhost:{server.sockets[0].getsockname()[1]}")
