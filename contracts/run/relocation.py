"""An imported run on its new installation. Its stored values keep their hashes, and are adjusted as they are read."""

from typing import TypeVar

from towpath.contracts.base import Model
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.requests import StartRequest
from towpath.contracts.run.workspace import Filter, Source

M = TypeVar("M", bound=Model)


class Relocation(Model):
    repo: str
    filters: dict[str, Filter]
    """Filters run outside the sandbox, so their commands are the worker's own and never the file's."""

    def applied_to(self, value: M) -> M:
        source: Source = dict(value)["source"]
        filters = {name: commands for name, commands in self.filters.items() if name in source.filters}
        changes: dict[str, object] = {"source": source.but(repo=self.repo, filters=filters, members=[])}
        if isinstance(value, Definition) and value.request:
            request = value.request.but(repo=self.repo)
            changes["request"] = (
                request.but(pipeline_path=None) if isinstance(request, StartRequest) else request
            )
        return value.but(**changes)
