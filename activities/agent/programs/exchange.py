"""One HTTP request to the gateway, and its answer."""

import asyncio
import json

import h11

from towpath.contracts import limits

_LARGEST = 64 * limits.MIB


class Exchange:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._http = h11.Connection(h11.SERVER)

    async def read(self) -> tuple[h11.Request, bytes]:
        head = None
        body = bytearray()
        while not isinstance(event := self._http.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA and len(body) <= _LARGEST:
                self._http.receive_data(await self._reader.read(1 << 16))
            elif isinstance(event, h11.Request):
                head = event
            elif isinstance(event, h11.Data):
                body += event.data
            else:
                raise ConnectionError
        assert head
        return head, bytes(body)

    def begin(self, status: int, headers: list[tuple[str, str]]) -> None:
        self._send(h11.Response(status_code=status, headers=[*headers, ("connection", "close")]))

    def more(self, data: bytes) -> None:
        self._send(h11.Data(data=data))

    def end(self) -> None:
        self._send(h11.EndOfMessage())

    def answer(self, status: int, body: bytes, kind: str = "application/json") -> None:
        self.begin(status, [("content-type", kind)])
        self.more(body)
        self.end()

    def refuse(self, status: int, message: str) -> None:
        self.answer(
            status, json.dumps({"type": "error", "error": {"type": "api_error", "message": message}}).encode()
        )

    def _send(self, event: h11.Event) -> None:
        data = self._http.send(event)
        if data and not self._writer.is_closing():
            self._writer.write(data)
