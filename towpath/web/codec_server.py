"""A codec server, through which Temporal's UI and command line show encrypted payloads."""

import secrets
from collections.abc import Sequence

from google.protobuf import json_format
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from temporalio.api.common.v1 import Payloads
from temporalio.converter import PayloadCodec

from towpath.contracts import limits
from towpath.contracts.errors import TowpathError
from towpath.http_server import body_of

_LARGEST = 64 * limits.MIB


def codec_app(codec: PayloadCodec, secret: str, origins: Sequence[str]) -> Starlette:
    """Whoever can call it can read every payload, so its routes are under the `secret`.

    Only pages from `origins` may call it from a browser.
    """

    async def convert(request: Request) -> Response:
        origin = request.headers.get("origin")
        knows_secret = secrets.compare_digest(request.path_params["secret"].encode(), secret.encode())
        if not knows_secret or origin not in (None, *origins):
            return PlainTextResponse("that is not the codec server's address, or not its page", 403)
        try:
            payloads = json_format.Parse(await body_of(request, _LARGEST), Payloads()).payloads
            converted = await (codec.encode if request.url.path.endswith("/encode") else codec.decode)(
                payloads
            )
        except (json_format.ParseError, UnicodeDecodeError):
            return PlainTextResponse("the body is not Temporal's JSON for payloads", 400)
        except TowpathError as refusal:
            return PlainTextResponse(refusal.message, 400)
        return Response(
            json_format.MessageToJson(Payloads(payloads=converted)), media_type="application/json"
        )

    cors = Middleware(
        CORSMiddleware,
        allow_origins=origins,
        allow_methods=["POST"],
        allow_headers=["*"],
        allow_credentials=True,
    )
    routes = [Route(f"/{{secret}}/{way}", convert, methods=["POST"]) for way in ("decode", "encode")]
    return Starlette(routes=routes, middleware=[cors])
