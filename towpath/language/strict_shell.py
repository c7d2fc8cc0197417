"""Making a check, a setup command or a shell step fail when any part of it fails.

`set -e -o pipefail` does most of that. This module closes its gaps by inserting calls between the command's own words:

- Bash goes on after a failing line of the form `! a` or `a && b`.
- A reader that stops early, such as `head` or `grep -q`, kills its writer. With `pipefail` that would fail a good
  command, and would make `! git log | grep -q WIP` pass when it should fail.
- `a; [ $? -eq 5 ]` looks at the failure itself, so the failure must not end the script first.

Nothing is wrapped in brackets, because the parser's idea of which operator binds tighter is not always bash's.
"""

import itertools
import re
from collections.abc import Iterator

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_BASH = Language(tree_sitter_bash.language())

_STRICT = "set -e -o pipefail; "

# Each part of a pipe runs in a subshell, so these traps end with it. A reader goes on to take what is left of its
# input, which lets the writer finish and give its own status. That has limits, for writers such as `yes` and `tail -f`,
# which then die of SIGPIPE (141) and are forgiven.
_HELPERS = (
    'towpath_status() { return "$1"; }; '
    "towpath_drain() { read -r -t 5 -N 8000000 _ 2>/dev/null || :; }; "
    """towpath_writes() { trap '[ $? != 141 ] || exit 0' EXIT; "$@"; }; """
    """towpath_reads() { trap 'towpath_was=$?; towpath_drain; exit $towpath_was' EXIT; "$@"; }; """
    """towpath_relays() { trap 'towpath_was=$?; exec >&-; towpath_drain; """
    """exit $((towpath_was == 141 ? 0 : towpath_was))' EXIT; "$@"; }; """
)

_PIPES = ("|", "|&")
_BLOCKS = ("program", "do_group", "compound_statement")
_KEYWORDS = (b"time", b"coproc", b"!")
_READS_STATUS = re.compile(rb"\$\?|PIPESTATUS")


def strict(command: str) -> str:
    """Give the script to run for a command. Its lines keep their numbers."""
    source = command.encode(errors="surrogateescape")
    root = Parser(_BASH).parse(source).root_node
    if root.has_error:
        return _STRICT + command
    nodes = list(_walk(root))
    insertions = [*_around_statements(nodes), *_in_pipes(nodes)]
    if not insertions:
        return _STRICT + command
    parts = []
    done = 0
    for place, text in sorted(insertions, key=lambda insertion: insertion[0]):
        parts += [source[done:place], text.encode()]
        done = place
    return _STRICT + _HELPERS + b"".join([*parts, source[done:]]).decode(errors="surrogateescape")


def with_mark_at_the_end(command: str, file: str) -> str:
    """Have the command make a file as its last program starts, which shows that no earlier part stopped it."""
    source = command.encode(errors="surrogateescape")
    root = Parser(_BASH).parse(source).root_node
    statements = [child for child in root.named_children if child.type != "comment"]
    if root.has_error or not statements or _looks_at_status(statements[-1]):
        return command
    last = statements[-1]
    while last.type in ("list", "redirected_statement") and last.named_children:
        if last.type == "list" and last.children[1].type != "&&":
            break
        last = last.named_children[-1 if last.type == "list" else 0]
    mark = f': >"{file}" && '.encode()
    return (source[: last.start_byte] + mark + source[last.start_byte :]).decode(errors="surrogateescape")


def _walk(root: Node) -> Iterator[Node]:
    """Give every node, in the order of the text."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(node.children)


def _around_statements(nodes: list[Node]) -> Iterator[tuple[int, str]]:
    for block in (node for node in nodes if node.type in _BLOCKS):
        parts = [child for child in block.children if child.type not in (";", "comment")]
        for statement, following in itertools.pairwise(parts):
            if not statement.is_named or following.type == "&":
                continue
            kinds = {node.type for node in _walk(statement)}
            if _looks_at_status(following):
                if "heredoc_redirect" not in kinds:
                    yield statement.end_byte, " && :"
            # Inside a loop or a function, `a && b` is the usual way to write "if a".
            elif (statement.text or b"").startswith(b"!") or (
                block.type == "program" and kinds & {"&&", "!"}
            ):
                yield following.start_byte, "towpath_status $?; "


def _looks_at_status(statement: Node) -> bool:
    """Tell whether the statement begins by using the last status for more than a message."""
    first_line = (statement.text or b"").partition(b"\n")[0]
    return bool(_READS_STATUS.search(first_line)) and not first_line.startswith((b"echo", b"printf"))


def _in_pipes(nodes: list[Node]) -> Iterator[tuple[int, str]]:
    pipes = [node for node in nodes if node.type in _PIPES and node.parent and node.parent.type == "pipeline"]
    writers = {_command_at_edge(pipe.prev_named_sibling, last=True) for pipe in pipes}
    readers = {_command_at_edge(pipe.next_named_sibling, last=False) for pipe in pipes}
    for command in filter(None, writers | readers):
        name = command.child_by_field_name("name")
        if name is None or name.text in _KEYWORDS:
            continue
        if command in writers and command in readers:
            yield name.start_byte, "towpath_relays "
        elif command in writers:
            yield name.start_byte, "towpath_writes "
        else:
            yield name.start_byte, "towpath_reads "


def _command_at_edge(node: Node | None, last: bool) -> Node | None:
    """Find the simple command that touches a pipe. A loop or a group there gives None."""
    while node and node.type != "command":
        if node.type == "redirected_statement":
            node = node.child_by_field_name("body")
        elif node.type in ("list", "pipeline", "negated_command"):
            node = node.named_children[-1 if last else 0]
        else:
            return None
    return node
