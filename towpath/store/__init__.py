"""Postgres, which holds immutable facts and decides nothing."""

from towpath.store.chains import Chains
from towpath.store.database import Database
from towpath.store.deliveries import Deliveries
from towpath.store.facts import FactStore
from towpath.store.journals import Journals
from towpath.store.notes import Notes
from towpath.store.plans import Plans
from towpath.store.spending import Spending


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.facts = FactStore(database)
        self.journals = Journals(database)
        self.deliveries = Deliveries(database)
        self.chains = Chains(database)
        self.notes = Notes(database)
        self.plans = Plans(database)
        self.spending = Spending(database)

    @classmethod
    async def open(cls, url: str, *, worker: bool = False) -> "Store":
        return cls(await Database.open(url, worker=worker))

    async def close(self) -> None:
        await self.database.close()
