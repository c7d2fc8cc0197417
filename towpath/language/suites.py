"""A suite's file."""

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from towpath.contracts.errors import InvalidFile
from towpath.contracts.evals import Suite
from towpath.language.document import read_document
from towpath.language.shape import fit

_HEAD = """\
# Each task is a commit whose tests fail on its parent and pass on itself. An agent starts from the parent, and is
# told only `task`, which is the commit's message. Reword one that gives the answer away, or that says too little.
"""


def load_suite(name: str, content: bytes) -> Suite:
    document = read_document(name, content)
    suite = fit(document, Suite)
    if document.problems or suite is None:
        raise InvalidFile(sorted(document.problems, key=lambda problem: problem.line or 0), "invalid_suite")
    return suite


def suite_text(suite: Suite) -> str:
    tasks = [
        {
            "commit": DoubleQuotedScalarString(one.commit),
            "base": DoubleQuotedScalarString(one.base),
            "task": LiteralScalarString(one.task),
            **one.model_dump(include={"checks"}, exclude_none=True),
        }
        for one in suite.tasks
    ]
    data: dict[str, Any] = {"version": suite.version, **suite.settings.model_dump(), "tasks": tasks}
    yaml = YAML()
    yaml.width = 4096
    text = io.StringIO()
    yaml.dump(data, text)
    return _HEAD + text.getvalue()
