"""What a model costs and how much it can read: the operator's word, else the catalog's, else genai-prices'."""

import re

import genai_prices

from towpath import catalog
from towpath.activities.policy import ModelFacts, Policy
from towpath.contracts.money import Tokens
from towpath.contracts.roles import Provider

_DEFAULT_WINDOW = 200_000
_VENDORS = {"anthropic": "anthropic", "bedrock": "aws", "vertex": "google"}


def cost_of(policy: Policy, provider: Provider, model: str, tokens: Tokens) -> float | None:
    if price := next((facts.price for facts in _told(policy, model) if facts.price), None):
        return price.cost(tokens)
    found = _published(provider, model, tokens)
    return float(found.total_price) if found else None


def window_of(policy: Policy, provider: Provider, model: str) -> int:
    if window := next((facts.context_window for facts in _told(policy, model) if facts.context_window), None):
        return window
    found = _published(provider, model, Tokens())
    return (found.model.context_window if found else None) or _DEFAULT_WINDOW


def _told(policy: Policy, model: str) -> list[ModelFacts]:
    # Dated snapshots and the clouds' names for a model share its price.
    names = (model, re.sub(r"^.*anthropic\.|([-@]\d{8})?(-v\d+(:\d+)?)?$", "", model))
    known = catalog.table("models")
    own = [policy.models[name] for name in names if name in policy.models]
    return own + [ModelFacts(**known[name]) for name in names if name in known]


def _published(provider: Provider, model: str, tokens: Tokens) -> genai_prices.types.PriceCalculation | None:
    usage = genai_prices.Usage(
        input_tokens=tokens.total - tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        output_tokens=tokens.output,
    )
    try:
        return genai_prices.calc_price(usage, model, provider_id=_VENDORS[provider])
    except LookupError:
        return None
