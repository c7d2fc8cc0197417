"""What a namespace needs before runs can use it."""

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from towpath.contracts.errors import Unavailable
from towpath.contracts.names import SEARCH_ATTRIBUTES
from towpath.contracts.text import preview

_TYPES = {
    "Keyword": IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD,
    "KeywordList": IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD_LIST,
}


async def register_attributes(client: Client) -> None:
    """Register the search attributes. Without them, a run's first workflow task would fail for ever."""
    complaint = ""
    # Workers that start together may overwrite each other's additions, so it is the query that decides.
    for _ in range(5):
        if await _registered(client):
            return
        keywords = {name: _TYPES[kind] for name, kind in SEARCH_ATTRIBUTES.items()}
        try:
            await client.operator_service.add_search_attributes(
                AddSearchAttributesRequest(namespace=client.namespace, search_attributes=keywords)
            )
        except RPCError as error:
            complaint = preview(error.message)
    raise Unavailable(
        f"cannot add search attributes to namespace {client.namespace} ({complaint}); "
        f"have its operator add {', '.join(map('='.join, SEARCH_ATTRIBUTES.items()))}"
    )


async def _registered(client: Client) -> bool:
    try:
        await client.count_workflows(" AND ".join(f"{name} = 'x'" for name in SEARCH_ATTRIBUTES))
    except RPCError as error:
        if error.status != RPCStatusCode.INVALID_ARGUMENT:
            raise Unavailable(f"Temporal refused the worker: {preview(error.message)}") from None
        return False
    return True
