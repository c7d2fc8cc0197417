"""Plans, and the profiles of what they are about."""

from towpath.contracts.errors import NotFound
from towpath.contracts.planner.rules import Profile
from towpath.contracts.plans import StoredPlan
from towpath.contracts.text import preview
from towpath.store.database import Database
from towpath.store.notes import Notes

_CARRIED_OUT = "its plan is carried out by "


class Plans:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def save(self, plan: StoredPlan) -> StoredPlan:
        """The first plan saved under an id stays."""
        await self._database.row(
            "insert into plans values ($1, $2, $3, $4) on conflict do nothing",
            *(plan.id, plan.location, plan.parent, plan.model_dump_json().encode()),
        )
        return await self.get(plan.id)

    async def get(self, plan_id: str) -> StoredPlan:
        row = await self._database.row("select body from plans where id = $1", preview(plan_id))
        if row is None:
            raise NotFound(f"there is no plan {preview(plan_id)}; a planner run's state gives its plan_id")
        return StoredPlan.model_validate_json(row["body"])

    async def save_profile(self, project: str, profile: Profile) -> None:
        await self._database.row(
            "insert into profiles (project, version, status, body) values ($1, $2, $3, $4) on conflict do nothing",
            *(project, profile.version, profile.status, profile.model_dump_json().encode()),
        )

    async def profiles(self, project: str, version: str) -> list[Profile]:
        """Give the profiles of this version, and the newest one that is ready."""
        rows = await self._database.rows(
            "(select body from profiles where project = $1 and version = $2) union all"
            " (select body from profiles where project = $1 and status = 'ready' order by at desc limit 1)",
            *(project, version),
        )
        return [Profile.model_validate_json(row["body"]) for row in rows]

    async def note_run(self, plan: StoredPlan, run: str) -> None:
        """Say in the planner's log, if that is still kept, which run carries its plan out."""
        if await self._database.row("select 1 from runs where id = $1", plan.run):
            await Notes(self._database).add(plan.run, "", 0, "event", _CARRIED_OUT + run)

    async def runs_from(self, planner: str) -> list[str]:
        notes = [text for _, _, text in await Notes(self._database).of(planner, "")]
        return list(
            dict.fromkeys(one.removeprefix(_CARRIED_OUT) for one in notes if one.startswith(_CARRIED_OUT))
        )
