"""What a call is billed."""

from temporalio.testing import ActivityEnvironment

from towpath.activities.agent.provider.billing import bill_for
from towpath.activities.runtime.settings import WorkerSettings
from towpath.store.spending import Start


def test_a_reply_with_no_usage_has_an_unknown_cost():
    start = Start("key", "run", "", "queue", "claude-sonnet-5-6")
    bill = ActivityEnvironment().run(bill_for, WorkerSettings(), "anthropic", start, None)
    assert (bill.tokens, bill.cost, bill.failure) == (None, None, None)
