"""What is made of a provider's errors."""

import typing

import httpx2
from openai.types.responses import ResponseError

from towpath.activities.agent.provider.errors import refusal


def test_of_the_responses_apis_failures_only_those_that_may_pass_are_retried():
    codes = typing.get_args(ResponseError.model_fields["code"].annotation)
    retried = {code for code in codes if refusal(200, {"code": code}, httpx2.Headers(), []).remedy == "retry"}
    assert retried == {"server_error", "rate_limit_exceeded", "vector_store_timeout"}
