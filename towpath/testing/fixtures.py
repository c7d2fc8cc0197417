"""Pytest fixtures. Enable them with `pytest_plugins = ["towpath.testing.fixtures"]`."""

from collections.abc import AsyncIterator, Iterator

import pytest
import pytest_asyncio

from towpath.client import Client
from towpath.store.database import Database
from towpath.testing.model import ScriptedModel
from towpath.testing.stack import LocalStack


@pytest.fixture(scope="session")
def towpath_stack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[LocalStack]:
    """Temporal, Postgres and a worker, shared by the whole test run."""
    with ScriptedModel() as model, LocalStack(tmp_path_factory.mktemp("towpath"), model) as stack:
        yield stack


@pytest.fixture
def scripted_model(towpath_stack: LocalStack) -> ScriptedModel:
    """The stack's model, with no scripts and no requests yet."""
    towpath_stack.model.reset()
    return towpath_stack.model


@pytest_asyncio.fixture
async def towpath_client(towpath_stack: LocalStack) -> AsyncIterator[Client]:
    """A client of the stack. A slow-down that an earlier test's model asked for is over."""
    database = await Database.open(towpath_stack.endpoints.database_url)
    await database.row("delete from slowdowns")
    await database.close()
    async with await towpath_stack.connect() as client:
        yield client
