"""What a merge's stages give."""

import pytest
from pydantic import TypeAdapter

from towpath.contracts.delivery import DeliveryRequest
from towpath.contracts.merges import Assembled, Deciding, Look, MergeCandidate, Prepared
from towpath.contracts.state import Delivery

OLD = {"deliveries": [], "summary": "", "warnings": [], "repeat": False, "ancestors": [], "resolver": None}
MERGE = {"run": "r", "action": "merge", "request_id": "again"}
RESOLVER = {"run": "r-resolve", "request": {"pipeline": "fix", "repo": "/r", "task": "t"}}


@pytest.mark.parametrize(
    ("union", "fields", "kind"),
    [
        (Deciding, {}, "decided"),
        (Deciding, {"first": "lower"}, "beneath"),
        (Deciding, {"resolver": RESOLVER}, "resolver"),
        (Look, {"then": MERGE}, "changed"),
        (Look, {"repeat": True, "then": MERGE}, "again"),
        (Look, {"repeat": True, "poll": 60}, "unchanged"),
    ],
)
def test_a_result_in_an_earlier_releases_history_means_what_it_did(union, fields, kind):
    adapter = TypeAdapter(union)
    result = adapter.validate_python(OLD | fields)
    assert result.kind == kind and adapter.validate_json(result.model_dump_json()) == result


@pytest.mark.parametrize(
    ("commits", "amended", "needs_checks"),
    [
        (["delivered"], False, False),
        (["delivered"], True, True),
        (["tip"], True, False),
        (["merge"], False, True),
        (["delivered", "tip"], False, True),
    ],
)
def test_only_files_that_no_check_has_seen_are_checked_again(commits, amended, needs_checks):
    delivery = Delivery(repo="r", branch="b", commit="delivered", amended=amended)
    assembled = Assembled(
        merge=Prepared(request=DeliveryRequest(**MERGE), deliveries=[delivery], through_forge=False),
        candidates=[MergeCandidate(delivery=delivery, into="main", tip="tip", commit=one) for one in commits],
        never_cloned=False,
        ancestors=[],
        stack_queue=None,
    )
    assert assembled.needs_checks == needs_checks
