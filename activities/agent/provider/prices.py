"""A model's price and context window: from the worker's settings, else the catalog, else genai-prices."""

import re

import genai_prices

from towpath import catalog
from towpath.activities.agent.provider.connections import connection_of
from towpath.activities.runtime.settings import ModelFacts, WorkerSettings
from towpath.contracts.money import Tokens

_DEFAULT_WINDOW = 200_000
_VENDORS = {
    "anthropic": "anthropic",
    "bedrock": "aws",
    "vertex": "google",
    "openai": "openai",
    "gemini": "google",
}


def cost_of(settings: WorkerSettings, connection: str, model: str, tokens: Tokens) -> float | None:
    price = next((facts.price for facts in _told(settings, connection, model) if facts.price), None)
    if price:
        return price.cost(tokens)
    found = _published(settings, connection, model, tokens)
    return float(found.total_price) if found else None


def window_of(settings: WorkerSettings, connection: str, model: str) -> int:
    window = next(
        (one.context_window for one in _told(settings, connection, model) if one.context_window), None
    )
    if window:
        return window
    found = _published(settings, connection, model, Tokens())
    return (found.model.context_window if found else None) or _DEFAULT_WINDOW


def _told(settings: WorkerSettings, connection: str, model: str) -> list[ModelFacts]:
    # Dated snapshots and the clouds' names for a model share its price.
    names = (model, re.sub(r"^.*anthropic\.|([-@]\d{8})?(-v\d+(:\d+)?)?$", "", model))
    known = catalog.table("models")
    own = [settings.models[name] for name in names if name in settings.models]
    return [
        *own,
        connection_of(settings, connection),
        *(ModelFacts(**known[name]) for name in names if name in known),
    ]


def _published(
    settings: WorkerSettings, name: str, model: str, tokens: Tokens
) -> genai_prices.types.PriceCalculation | None:
    usage = genai_prices.Usage(
        input_tokens=tokens.total - tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        output_tokens=tokens.output,
    )
    connection = connection_of(settings, name)
    try:
        # Whoever else speaks OpenAI's protocol has prices of their own.
        if connection.url and connection.protocol == "openai":
            return genai_prices.calc_price(usage, model, provider_api_url=connection.url)
        return genai_prices.calc_price(usage, model, provider_id=_VENDORS[connection.protocol])
    except LookupError:
        return None
