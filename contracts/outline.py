"""A run laid out for a reader: its outline, and the record of each attempt."""

from towpath.contracts.base import Model
from towpath.contracts.files import StoredFile
from towpath.contracts.money import Usage
from towpath.contracts.state import Attempt, Lineage


class GraphNode(Model):
    name: str
    kind: str = ""
    outcome: str = "pending"
    step: str = ""
    """The step's path, once it has had an attempt."""
    run: str = ""
    """For a chain's spec, its run."""


class GraphEdge(Model):
    source: str
    target: str
    label: str
    taken: int = 0


class Graph(Model):
    nodes: list[GraphNode]
    edges: list[GraphEdge]
    inner: dict[str, "Graph"] = {}
    """What is inside each node that is a component or a map."""


class SentBack(Model):
    """A request for changes."""

    by: str | None
    attempt: str
    text: str
    snapshot: str
    """The files that the person saw."""


class Approval(Model):
    wait: str
    by: str | None
    text: str


class Outline(Model):
    """What a run's state leaves out, short of its turns."""

    task: str = ""
    graph: Graph
    plan: str = ""
    """The text of the plan that it made or carries out."""
    plan_graph: Graph | None = None
    accounts: dict[str, str] = {}
    """What the last few agents that changed the source said as they ended, by attempt."""
    sent_back: list[SentBack] = []
    files: list[StoredFile] = []
    """What its steps stored."""
    costs: dict[str, Usage] = {}
    """By step."""
    lineage: dict[str, Lineage] = {}
    """The parent of this run and of each that it descends from."""
    traces: list[str] = []
    follow_ups: list[str] = []
    """What has been asked for since `task`, oldest first."""
    approvals: list[Approval] = []
    """Those that came with a comment."""
    beneath: list[str] = []
    """The runs whose changes have not merged, and would merge with this one. The nearest is first."""
    continued_by: str | None = None
    """The latest follow-up on its branch, which is where that is decided on now."""
    related: list[tuple[str, str]] = []
    """Its planner, the runs of its plan, or its chain: each as what it is, and its id."""


class Turn(Model):
    number: int
    """0 is the prompt."""
    lines: list[tuple[str, str]] = []
    """Each has the `kind` of a log line, and its text."""
    change: tuple[str, str] | None = None
    """The snapshots before and after it, if it changed the files."""
    whole: bool = False
    """All of its tool calls have their results, so a fork can go on from it."""


class AttemptRecord(Model):
    attempt: Attempt
    usage: Usage | None
    """None if the run that this one was forked from paid for it."""
    turns: list[Turn] = []
    last_turn: int = 0
    decisions: list[str] = []
    output: str = ""
    files: list[StoredFile] = []
    change: tuple[str, str] | None = None
