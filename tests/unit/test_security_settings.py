"""A security setting is honoured or refused, and never ignored."""

import pytest

from towpath.contracts.errors import InvalidInput
from towpath.store.pool import Pool
from towpath.workers.settings import load_settings

URL = "postgresql://me:password@/db?host=/nowhere&sslmode=require"


@pytest.mark.parametrize(
    "setting",
    ["channel_binding=require", "gssencmode=require", "require_auth=scram-sha-256", "sslaccept=strict"],
)
async def test_a_safeguard_that_the_driver_lacks_is_refused_before_any_connection(setting):
    with pytest.raises(InvalidInput, match=setting):
        await Pool.open(f"{URL}&{setting}")


async def test_so_is_one_in_a_variable(monkeypatch):
    monkeypatch.setenv("PGCHANNELBINDING", "require")
    with pytest.raises(InvalidInput, match="PGCHANNELBINDING"):
        await Pool.open(URL)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"TOWPATH_NETWROK": "none"}, "did you mean TOWPATH_NETWORK"),
        ({"TOWPATH_ENCRYPTION_KEY": "a:b"}, "did you mean TOWPATH_ENCRYPTION_KEYS"),
        ({"TOWPATH_NETWORK": "none", "TOWPATH_SANDBOX": "none"}, "cannot be enforced"),
    ],
)
def test_a_restriction_that_would_have_no_effect_is_refused(monkeypatch, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InvalidInput, match=message):
        load_settings()
