"""Writes a run's state where it can be seen with no worker: the memo and the search attributes."""

from typing import Any

from temporalio import workflow
from temporalio.common import SearchAttributeKey, SearchAttributeUpdate

from towpath.contracts import names
from towpath.contracts.state import State
from towpath.contracts.temporal import visibility
from towpath.workflows.activity_calls import SECOND_RELEASE
from towpath.workflows.settings import workflow_settings

SMALL_MEMO = "small-memo"


class MemoMirror:
    def __init__(self) -> None:
        self.memo: dict[str, Any] = dict(workflow.memo())
        # A history that was continued as new begins with those of the last.
        self._attributes = {
            pair.key.name: [pair.value] if isinstance(pair.value, str) else list(pair.value)
            for pair in workflow.info().typed_search_attributes
            if pair.key.name in names.SEARCH_ATTRIBUTES
        }

    def show(self, state: State, memo: dict[str, Any]) -> None:
        """Update the memo and the search attributes. Only what changed goes into history."""
        keys = sorted(key for key in memo | self.memo if memo.get(key) != self.memo.get(key))
        if keys:
            workflow.upsert_memo({key: memo.get(key) for key in keys})
        self.memo = memo
        # Unlike the static summary, the details outlive continue-as-new.
        workflow.set_current_details(visibility.details(state, workflow_settings().review_url))
        parent = workflow.info().parent
        now = visibility.attributes(state, parent.workflow_id.partition("/")[0] if parent else None)
        if workflow.patched(SECOND_RELEASE):
            now |= visibility.selector_attributes(state)
        changed = [
            _update(name, values) for name, values in now.items() if values != self._attributes.get(name, [])
        ]
        if changed:
            workflow.upsert_search_attributes(changed)
        self._attributes = now


def _update(name: str, values: list[str]) -> SearchAttributeUpdate[Any]:
    if names.SEARCH_ATTRIBUTES[name] == "KeywordList":
        listed = SearchAttributeKey.for_keyword_list(name)
        return listed.value_set(values) if values else listed.value_unset()
    key = SearchAttributeKey.for_keyword(name)
    return key.value_set(values[0]) if values else key.value_unset()
