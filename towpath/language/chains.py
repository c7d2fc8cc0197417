"""From a chain file's bytes to a checked chain."""

from towpath.contracts.chains import ChainFile
from towpath.contracts.errors import InvalidFile
from towpath.contracts.text import preview, suggest
from towpath.language.document import read_document
from towpath.language.shape import fit


def is_chain(name: str, content: bytes) -> bool:
    data = read_document(name, content).data
    return isinstance(data, dict) and "specs" in data


def load_chain(name: str, content: bytes) -> ChainFile:
    document = read_document(name, content)
    raw = document.data.get("specs") if isinstance(document.data, dict) else None
    specs = {
        index: spec
        for index, spec in enumerate(raw if isinstance(raw, list) else [])
        if isinstance(spec, dict)
    }
    for spec in specs.values():
        # Specs are often numbered, and YAML reads those ids as numbers.
        if type(spec.get("id")) is int:
            spec |= {"id": str(spec["id"])}
        if isinstance(spec.get("issue"), str):
            spec["issue"] = spec["issue"].removeprefix("#")
        if isinstance(spec.get("needs"), list):
            spec["needs"] = [str(need) if type(need) is int else need for need in spec["needs"]]
    ids = [spec["id"] for spec in specs.values() if isinstance(spec.get("id"), str)]
    seen = set()
    for index, spec in specs.items():
        if isinstance(spec.get("id"), str) and spec["id"] in seen:
            document.report("duplicate_spec", ("specs", index, "id"), "this id is taken", "choose another")
        seen.add(str(spec.get("id")))
        if "task" not in spec and spec.get("issue") is None:
            document.report("missing_field", ("specs", index), "it has no task", "give `task`, or `issue`")
        for at, need in enumerate(spec["needs"] if isinstance(spec.get("needs"), list) else []):
            if isinstance(need, str) and need not in ids:
                document.report(
                    "unknown_spec",
                    ("specs", index, "needs", at),
                    f'it needs "{preview(need)}", which is no spec',
                    suggest(need, ids),
                )
    chain = fit(document, ChainFile)
    if document.problems or chain is None:
        raise InvalidFile(sorted(document.problems, key=lambda problem: problem.line or 0), "invalid_chain")
    return chain
