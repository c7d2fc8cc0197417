"""Postgres, which holds immutable facts and decides nothing."""

from towpath.store.chains import Chains
from towpath.store.database import Database
from towpath.store.deliveries import Deliveries
from towpath.store.divergences import Divergences
from towpath.store.facts import FactStore
from towpath.store.journals import Journals
from towpath.store.notes import Notes
from towpath.store.owner import Owner
from towpath.store.plans import Plans
from towpath.store.setup_hosts import SetupHosts
from towpath.store.spending import Spending
from towpath.store.tenants import TenantStore


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.facts = FactStore(database)
        self.journals = Journals(database)
        self.deliveries = Deliveries(database)
        self.chains = Chains(database)
        self.divergences = Divergences(database)
        self.notes = Notes(database)
        self.setup_hosts = SetupHosts(database)
        self.owner = Owner(database)
        self.plans = Plans(database)
        self.spending = Spending(database)
        self.tenants = TenantStore(database)

    @classmethod
    async def open(
        cls, url: str, *, worker: bool = False, migrate: bool = False, namespace: str | None = None
    ) -> "Store":
        """Connect. A client names its Temporal `namespace`, and is refused if the database is another's."""
        store = cls(await Database.open(url, worker=worker, migrate=migrate))
        try:
            if namespace:
                await store.owner.check(namespace)
        except BaseException:
            await store.close()
            raise
        return store

    async def close(self) -> None:
        await self.database.close()
