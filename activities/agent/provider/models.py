"""What is known of a model: from the worker's settings, else genai-prices, else the catalog."""

import re
from functools import cache

import genai_prices

from towpath import catalog
from towpath.activities.connections.keys import connection_of
from towpath.activities.runtime.settings import ModelFacts, WorkerSettings
from towpath.contracts.money import Tokens

_DEFAULT_WINDOW = 200_000
_REGIONAL_SURCHARGE = 1.1
_VENDORS = {
    "anthropic": "anthropic",
    "bedrock": "aws",
    "vertex": "google",
    "openai": "openai",
    "gemini": "google",
}


def name_at(settings: WorkerSettings, connection: str, model: str) -> str:
    """Give the name by which the connection knows the model. Bedrock refuses one with no prefix."""
    if connection_of(settings, connection).protocol == "bedrock" and model.startswith("claude-"):
        return f"global.anthropic.{model}"
    return model


def facts_of(settings: WorkerSettings, connection: str, model: str) -> ModelFacts:
    return _merged([_from_operator(settings, connection, model), _from_catalog(model)])


def fallback_for(settings: WorkerSettings, connection: str, model: str) -> str | None:
    own = _from_operator(settings, connection, model).fallback
    if own is not None:
        return own if own and own != model else None
    known = _from_catalog(model).fallback
    if known is None or connection_of(settings, connection).protocol == "openai":
        return None
    # On Bedrock it stays in the same region.
    return model.rpartition("claude-")[0] + known


def cost_of(settings: WorkerSettings, connection: str, model: str, tokens: Tokens) -> float | None:
    own = _from_operator(settings, connection, model).price
    if own:
        return own.cost(tokens)
    published = _published(settings, connection, model, tokens)
    if published:
        return float(published.total_price)
    price = _from_catalog(model).price
    if price is None:
        return None
    is_regional = "anthropic." in model and "global.anthropic." not in model
    return price.cost(tokens) * (_REGIONAL_SURCHARGE if is_regional else 1)


def known_window(settings: WorkerSettings, connection: str, model: str) -> int | None:
    own = _from_operator(settings, connection, model).context_window
    if own:
        return own
    published = _published(settings, connection, model, Tokens())
    return (published.model.context_window if published else None) or _from_catalog(model).context_window


def window_of(settings: WorkerSettings, connection: str, model: str) -> int:
    return known_window(settings, connection, model) or _DEFAULT_WINDOW


def _plain(model: str) -> str:
    """Dated snapshots, and the clouds' names for a model, share its facts."""
    return re.sub(r"^.*anthropic\.|([-@]\d{8})?(-v\d+(:\d+)?)?$", "", model)


def _merged(layers: list[ModelFacts]) -> ModelFacts:
    given = [(name, getattr(layer, name)) for layer in reversed(layers) for name in ModelFacts.model_fields]
    return ModelFacts(**{name: value for name, value in given if value is not None})


def _from_operator(settings: WorkerSettings, connection: str, model: str) -> ModelFacts:
    own = [settings.models[name] for name in (model, _plain(model)) if name in settings.models]
    return _merged([*own, connection_of(settings, connection)])


@cache
def _from_catalog(model: str) -> ModelFacts:
    table = catalog.table("models")
    return _merged(
        [ModelFacts(**table[pattern]) for pattern in table if re.fullmatch(pattern, _plain(model))]
    )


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
        known_as = name_at(settings, name, model)
        return genai_prices.calc_price(usage, known_as, provider_id=_VENDORS[connection.protocol])
    except LookupError:
        return None
