"""What the gateway lets through."""

from towpath.activities.agent.programs import metering
from towpath.activities.runtime.settings import Connection


def test_the_gateway_passes_only_bounded_model_calls():
    connection = Connection(protocol="anthropic")
    assert [
        metering.model_of(connection, path, {"model": "m"}) for path in ("/v1/messages", "/v1/files")
    ] == ["m", None]
    asked = {
        "max_tokens": 10**6,
        "mcp_servers": [{}],
        "tools": [{"name": "Bash"}, {"type": "web_search_20250305"}],
    }
    assert metering.bounded(connection, "/v1/messages", asked, 100) == {
        "max_tokens": 100,
        "tools": [{"name": "Bash"}],
    }
