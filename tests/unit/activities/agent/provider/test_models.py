"""Where a model's price and window come from."""

import genai_prices
import pytest

from towpath.activities.agent.provider import models
from towpath.activities.runtime.settings import WorkerSettings
from towpath.contracts.money import Tokens

MODEL = "claude-sonnet-5-6"
MILLION = Tokens(input=1_000_000)


def test_the_operator_wins_over_genai_prices_and_that_over_the_catalog(monkeypatch):
    plain = WorkerSettings()
    assert models.window_of(plain, "anthropic", MODEL) == 1_000_000
    assert models.cost_of(plain, "anthropic", MODEL, Tokens(cache_read=1_000_000)) == pytest.approx(0.1)
    # As if a newer genai-prices knew the model, at another's price.
    calculate = genai_prices.calc_price
    monkeypatch.setattr(
        genai_prices, "calc_price", lambda usage, _, **more: calculate(usage, "claude-haiku-4-5", **more)
    )
    assert models.cost_of(plain, "anthropic", MODEL, MILLION) == 1
    assert models.window_of(plain, "anthropic", MODEL) == 200_000
    told = WorkerSettings(models={MODEL: {"price": {"input": 7, "output": 7}}})
    assert models.cost_of(told, "anthropic", MODEL, MILLION) == 7
