"""The hosts that a base commit's own setup used, which count as its package registries."""

from towpath.store.database import Database


class SetupHosts:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def of(self, setup: str) -> list[str] | None:
        """Give None if that setup has never been watched."""
        row = await self._database.row("select hosts from setup_hosts where setup = $1", setup)
        return list(row["hosts"]) if row else None

    async def add(self, setup: str, hosts: list[str]) -> None:
        await self._database.row(
            "insert into setup_hosts values ($1, $2) on conflict (setup) do update"
            " set hosts = array(select distinct unnest(setup_hosts.hosts || excluded.hosts))",
            *(setup, hosts),
        )
