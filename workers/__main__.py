"""The embedded stack's worker process."""

import asyncio
import gc
import os
import sys

from towpath.contracts.errors import TowpathError


async def main(address: str, database_url: str) -> None:
    # As the command line does, and before the slow imports.
    gc.set_threshold(500_000)
    from towpath.client.connecting import connect_temporal
    from towpath.contracts.names import REVIEW_PORT
    from towpath.workers.logs import configure_logging
    from towpath.workers.settings import load_settings
    from towpath.workers.stack.parts import Parts
    from towpath.workers.worker import serve

    # The embedded stack owns both servers, so its database follows its Temporal even if that began afresh.
    settings = load_settings()
    review_url = settings.review_url or f"http://127.0.0.1:{REVIEW_PORT}"
    settings = settings.model_copy(update={"take_over_database": True, "review_url": review_url})
    configure_logging(prose=settings.log_prose, metrics=settings.metrics_address)
    mark = Parts(settings.home).folder / "worker.ready"
    await serve(
        settings, await connect_temporal(address), database_url, lambda: mark.write_text(str(os.getpid()))
    )


if __name__ == "__main__":
    try:
        asyncio.run(main(*sys.argv[1:]))
    except TowpathError as error:
        sys.exit(error.message)
