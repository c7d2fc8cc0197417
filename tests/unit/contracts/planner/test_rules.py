import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.plans import plan, step
from towpath.contracts.planner.rules import (
    TOOL_BUDGETS,
    PlanRules,
    Profile,
    Search,
    TerminalCall,
    is_placeholder,
    knowledge_of,
    select_outcome,
)
from towpath.contracts.planner.scheduling import Execution, ScheduledStep
from towpath.contracts.planner.validation import Citable, check_plan, fitting
from towpath.contracts.plans import Resources

GROUND = PlanRules(
    subject="repository", roles=["coder"], templates=["fix"], ceiling=Resources(cpu=2, memory_gb=8)
)
FILES = Citable(
    {"src/app/main.py": "a1" * 20, "src/lib/main.py": "b2" * 20, "README.md": "c3" * 20}, ["k-0123456789"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["a", "b", "", "k-1", "fix"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*step("a"), "steps", "claims", "template", "resources"]), inner)
    ),
)


def issues(submitted):
    return {(one.code, one.path) for one in check_plan(submitted, GROUND, FILES, {}).issues}


def test_every_issue_is_reported_at_once_at_its_path():
    steps = [
        step("a", "b"),
        step("b", "a", "nope", role="codr", resources={"gpu": 1}),
        step("a", template="fxi", claims=["main.py", "gone.py", "k-9999999999"]),
        step("../x", goal=" ", extra=1),
    ]
    assert issues(plan(*steps)) == {
        ("cycle", "steps[0].depends_on"),
        ("unknown_dependency", "steps[1].depends_on[1]"),
        ("unknown_role", "steps[1].role"),
        ("resources", "steps[1].resources.gpu"),
        ("duplicate_id", "steps[2].id"),
        ("unknown_template", "steps[2].template"),
        ("ambiguous_claim", "steps[2].claims[0]"),
        ("unknown_claim", "steps[2].claims[1]"),
        ("unknown_claim", "steps[2].claims[2]"),
        ("unsafe_id", "steps[3].id"),
        ("schema", "steps[3].goal"),
        ("schema", "steps[3].extra"),
    }
    assert issues(plan()) == {("no_steps", "steps")}
    assert issues(plan(step("a", goal="x" * 2**20))) == {("too_large", "$")}


@given(JSON | st.builds(plan, JSON, JSON))
def test_anything_submitted_gives_a_plan_or_issues(submitted):
    checked = check_plan(submitted, GROUND, FILES, {"a": "fix"})
    assert (checked.plan is None) == bool(checked.issues)


@pytest.mark.parametrize(
    "claim",
    ["src/app/main.py@ffff", "./src/app/main.py", "app/main.py", "src/ap/main.py", "main.py@a1a1a1a1"],
)
def test_a_miscopied_claim_is_repaired_when_only_one_fits(claim):
    assert fitting(claim, FILES) == ["src/app/main.py@" + "a1" * 20]


def test_a_template_is_restored_when_dropped_but_not_when_removed():
    checked = check_plan(plan(step("a"), step("b", template=None)), GROUND, FILES, {"a": "fix", "b": "fix"})
    assert [one.template for one in checked.plan.steps] == ["fix", None]


@given(
    st.lists(
        st.tuples(st.sampled_from(["submit_plan", "request_clarification", "report_blocker"]), st.booleans())
    )
)
def test_selection_prefers_the_last_plan_then_the_last_question_then_the_first_blocker(made):
    calls = [TerminalCall(tool=tool, value=str(n) * accepted) for n, (tool, accepted) in enumerate(made)]
    ranks = {
        "submit_plan": lambda n: (2, n),
        "request_clarification": lambda n: (1, n),
        "report_blocker": lambda n: (0, -n),
    }
    assert select_outcome(calls) == max(
        (one for one in calls if one.value), key=lambda one: ranks[one.tool](int(one.value)), default=None
    )


def test_placeholders_are_told_from_short_real_text():
    assert all(
        map(is_placeholder, ["", "TODO", "....", "n/a", "<your question here>", "xxx", "test 123", "?"])
    )
    assert not any(map(is_placeholder, ["Test suite cannot run", "Why?", "Which TODO list?", "数据库？"]))  # noqa: RUF001


def test_a_tools_budget_runs_out_on_its_own():
    search = Search()
    for number in range(TOOL_BUDGETS["search"]):
        search, refusal = search.admit("search", number)
        assert refusal is None
    assert [search.admit(tool, "new")[1] for tool in ("search", "read_file")] == ["search_spent", None]


def test_a_profiles_status_is_the_best_that_is_stored():
    def status(*stored):
        return knowledge_of(
            [Profile(version=version, status=status) for version, status in stored], "now"
        ).status

    assert [status(), status(("now", "pending")), status(("now", "pending"), ("now", "failed"))] == [
        "absent",
        "pending",
        "failed",
    ]
    assert [status(("now", "failed"), ("old", "ready")), status(("old", "ready"), ("now", "ready"))] == [
        "provisional",
        "ready",
    ]


@given(st.data())
def test_a_schedule_keeps_to_its_budgets_and_skips_only_what_depends_on_a_failure(data):
    jobs = []
    for n in range(data.draw(st.integers(1, 8))):
        needs = data.draw(st.lists(st.sampled_from([job.id for job in jobs]))) if jobs else []
        jobs.append(
            ScheduledStep(
                id=str(n),
                title="",
                task="",
                needs=needs,
                checks=[],
                resources=Resources(cpu=data.draw(st.integers(0, 4))),
            )
        )
    execution = Execution(jobs=jobs, concurrency=data.draw(st.integers(1, 3)), capacity=Resources(cpu=4))
    statuses, going = {job.id: "pending" for job in jobs}, []
    while going := going + execution.startable(statuses, going):
        statuses |= dict.fromkeys(going, "running")
        assert (
            len(going) <= execution.concurrency and sum(jobs[int(name)].resources.cpu for name in going) <= 4
        )
        statuses[going.pop(data.draw(st.integers(0, len(going) - 1)))] = data.draw(
            st.sampled_from(["merged", "merged", "failed"])
        )
    statuses = execution.with_skips(statuses)
    for job in jobs:
        assert (statuses[job.id] in ("merged", "failed")) == all(
            statuses[need] == "merged" for need in job.needs
        )
        assert statuses[job.id] != "pending"
