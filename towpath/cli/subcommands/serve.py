"""Commands that serve over HTTP until they are stopped."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from towpath.cli import options
from towpath.cli.output import show

if TYPE_CHECKING:
    from towpath.client import Client

app = typer.Typer()

Port = Annotated[int | None, typer.Option(min=0, max=65535, help="A free one is found if left out.")]


@app.command()
def ui(
    port: Port = None,
    by: Annotated[
        str | None, typer.Option(help="Who decides on the page. Your login name if left out.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Serve the page on which you review runs and decide on them."""
    import secrets

    from towpath.cli.connection import reach
    from towpath.cli.subcommands.decide import login
    from towpath.contracts.names import REVIEW_PORT
    from towpath.http_server import listen, serve
    from towpath.web.app import private_app

    cluster = reach("worker")
    listener = listen("127.0.0.1", port, REVIEW_PORT)
    secret = secrets.token_urlsafe(24)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}/"

    async def work(client: "Client") -> None:
        page = private_app(client, by or login() or "someone", secret, cluster.ui_url)
        show({"url": url}, f"Open {url}\nWhoever has that link can decide as you. Ctrl-C stops it.", as_json)
        await serve(page, listener)

    cluster.do(work, narrated=True)


@app.command("codec-server")
def codec_server(
    origin: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Temporal's UI, if that is not TOWPATH_UI_URL.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = None,
    as_json: options.Json = False,
) -> None:
    """Let Temporal's UI show encrypted payloads."""
    import asyncio
    import secrets
    from urllib.parse import urlsplit

    from towpath.cli.connection import external, reach
    from towpath.client.encryption import Codec
    from towpath.contracts.errors import InvalidInput
    from towpath.http_server import listen, serve
    from towpath.web.codec_server import codec_app
    from towpath.workers.settings import load_settings

    settings = load_settings()
    codec = Codec(os.environ.get("TOWPATH_ENCRYPTION_KEYS", ""))
    pages = origin or [(external(settings) or reach("servers")).ui_url or ""]
    if not all(urlsplit(page).netloc for page in pages):
        raise InvalidInput("give the address of Temporal's UI, as in --origin http://127.0.0.1:8233")
    origins = [f"{page.scheme}://{page.netloc}" for page in map(urlsplit, pages)]
    origins += [one.replace("//127.0.0.1:", "//localhost:") for one in origins]
    secret = settings.codec_secret.get_secret_value() if settings.codec_secret else secrets.token_urlsafe(24)
    listener = listen(host, port, 8881)
    # A secret of the operator's own stays out of the log.
    path = "$TOWPATH_CODEC_SECRET" if settings.codec_secret else secret
    endpoint = f"http://{host}:{listener.getsockname()[1]}/{path}"
    show(
        {"endpoint": endpoint, "origins": origins},
        f"In Temporal's UI, set the codec endpoint to {endpoint}",
        as_json,
    )
    asyncio.run(serve(codec_app(codec, secret, origins), listener))
