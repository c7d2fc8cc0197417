"""Templates and conditions, in Jinja's sandbox. A value is never read as a template or as shell.

Jinja's sandbox bounds neither loops nor memory, so a worker evaluates templates through its `TemplatePool`.
"""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import StrictUndefined, Template, TemplateError, Undefined, meta, nodes
from jinja2.environment import TemplateExpression
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import JsonValue

from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput
from towpath.contracts.text import encodable, preview
from towpath.language.strict_shell import strict

Values = Mapping[str, Any]

_LONE = re.compile(r"\s*\{\{((?:(?!\{\{|\}\}).)*)\}\}\s*", re.DOTALL)
_AFTER_STATEMENTS = re.compile(rf"(\s*\{{%(?:(?!\{{\{{).)*%\}}){_LONE.pattern}", re.DOTALL)


def _show(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False)
    return str(value)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**"))

    def getattr(self, obj: Any, attribute: str) -> Any:
        # So that `output.items` is the data's own field and not the dictionary's method.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(side) if isinstance(side, str | list | tuple) else abs(side) for side in (left, right)]
        repeats = any(isinstance(side, str | list | tuple) for side in (left, right))
        if (repeats and sizes[0] * sizes[1] > limits.RENDERED) or (operator == "**" and max(sizes) > 1000):
            raise OverflowError("the result would be too large")
        return super().call_binop(context, operator, left, right)


_JINJA = _Sandbox(undefined=StrictUndefined, finalize=_show, trim_blocks=True, lstrip_blocks=True)
_JINJA.filters["strict"] = lambda command: strict(str(command))


def _not_now(*_: object, **__: object) -> NoReturn:
    raise nodes.Impossible


class _Parser(_Sandbox):
    """Reads templates and computes nothing. Jinja would work out constant parts, however large, as it compiles."""

    intercepted_binops = frozenset(_Sandbox.default_binop_table)

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True)
        self.filters = dict.fromkeys(_JINJA.filters, _not_now)
        self.tests = dict.fromkeys(self.tests, _not_now)


_PARSER = _Parser()


def bare(expression: str) -> str:
    """An expression may be written with braces or without."""
    found = _LONE.fullmatch(expression)
    return found[1] if found else expression


@lru_cache(maxsize=2048)
def references(template: str) -> tuple[frozenset[str], frozenset[str]]:
    """The variables and the steps that a template reads."""
    with _explained():
        variables = meta.find_undeclared_variables(_PARSER.parse(template))
    return frozenset(variables), frozenset(
        dotted[1] for dotted in dotted_names(template) if dotted[0] == "steps"
    )


@lru_cache(maxsize=2048)
def dotted_names(template: str) -> frozenset[tuple[str, ...]]:
    """Each dotted name that a valid template reads, such as `steps.a.output.b`, and its beginnings."""

    def dotted(node: nodes.Node) -> tuple[str, ...]:
        if isinstance(node, nodes.Getattr | nodes.Getitem):
            key = node.attr if isinstance(node, nodes.Getattr) else getattr(node.arg, "value", None)
            if isinstance(key, str) and (start := dotted(node.node)):
                return (*start, key)
            return ()
        return (node.name,) if isinstance(node, nodes.Name) else ()

    return frozenset(
        filter(None, map(dotted, _PARSER.parse(template).find_all((nodes.Getattr, nodes.Getitem))))
    )


def render(template: str, values: Values) -> str:
    return _render(_JINJA, template, values)


def render_for_each(texts: list[str], values: Values, items: list[JsonValue]) -> list[list[str]]:
    """Render the templates once for each item, which they see as `item` and `index`."""
    return [
        [render(text, {**values, "item": item, "index": index}).strip() for text in texts]
        for index, item in enumerate(items)
    ]


def evaluate(expression: str, values: Values) -> JsonValue:
    with _explained():
        return _as_json(_expression(expression)(values))


@lru_cache(maxsize=512)
def _expression(expression: str) -> TemplateExpression:
    return _JINJA.compile_expression(bare(expression), undefined_to_none=False)


@lru_cache(maxsize=256)
def _template(template: str) -> Template:
    return _JINJA.from_string(template)


def _as_json(value: object) -> JsonValue:
    text = json.dumps(value, default=_plain, ensure_ascii=False, allow_nan=False)
    if len(text) > limits.RENDERED:
        raise OverflowError("the result is over 1 MiB")
    result: JsonValue = json.loads(encodable(text))
    return result


def is_template(value: JsonValue) -> bool:
    return bool(re.search(r"\{[{%]", json.dumps(value)))


def fill(value: JsonValue, values: Values) -> JsonValue:
    """Render every string in a value. One that is a single `{{ ... }}`, after any statements, keeps its type."""
    if isinstance(value, dict):
        return {key: fill(inner, values) for key, inner in value.items()}
    if not isinstance(value, str):
        if isinstance(value, list):
            return [fill(inner, values) for inner in value]
        return value
    found = _AFTER_STATEMENTS.fullmatch(value)
    if found:
        kept: list[JsonValue] = []
        keep = {"_keep": lambda result: kept.append(_as_json(result))}
        if not render(f"{found[1]}{{{{ _keep(({found[2]})) }}}}", {**values, **keep}).strip():
            return kept[0]
    return evaluate(value, values) if _LONE.fullmatch(value) else render(value, values)


def render_command(template: str, values: Values) -> tuple[str, dict[str, str]]:
    """A shell command, and the environment variables through which it gets each `{{ value }}`."""
    held: list[str] = []

    def hold(value: object) -> str:
        held.append(
            re.sub(r"\0(\d+)\0", lambda mark: held[int(mark[1])], _show(value).replace("\0", "\ufffd"))
        )
        return f"\0{len(held) - 1}\0"

    text = _render(_JINJA.overlay(finalize=hold), template, values)
    quotes = [""]
    command = list[str]()
    environment = {}
    for token in re.findall(r"\0\d+\0|\$\(|\\[\\\"$]|\\'|.", text, re.DOTALL):
        if token[0] == "\0":
            name = f"TOWPATH_VALUE_{token[1:-1]}"
            environment[name] = held[int(token[1:-1])]
            token = {"'": f"'\"${name}\"'", '"': f"${{{name}}}"}.get(quotes[-1], f'"${name}"')
        elif quotes[-1] == "#":
            quotes = quotes[:-1] if token == "\n" else quotes
        elif token == "#" and quotes[-1] in ("", "$(") and (not command or command[-1] in " \t\n;"):
            quotes.append(token)
        elif quotes[-1] == "'":
            quotes = quotes[:-1] if token.endswith("'") else quotes
        elif token == quotes[-1] or (token == ")" and quotes[-1] == "$("):
            quotes.pop()
        elif token in ('"', "$(") or (token == "'" and quotes[-1] != '"'):
            quotes.append(token)
        command.append(token)
    if sum(len(value.encode()) for value in environment.values()) > limits.COMMAND_BYTES:
        raise InvalidInput(
            f"the values in a command are over {limits.COMMAND_BYTES:,} bytes", "template_error"
        )
    return "".join(command), environment


def _render(jinja: ImmutableSandboxedEnvironment, template: str, values: Values) -> str:
    parts = []
    size = 0
    with _explained():
        compiled = _template(template) if jinja is _JINJA else jinja.from_string(template)
        for part in compiled.generate(values):
            parts.append(part)
            size += len(part)
            if size > limits.RENDERED:
                raise OverflowError("the result is over 1 MiB")
    return encodable("".join(parts))


def _plain(value: Any) -> object:
    if isinstance(value, Undefined):
        return str(value)
    return list(value)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (
        TemplateError,
        ArithmeticError,
        LookupError,
        TypeError,
        ValueError,
        RecursionError,
        AttributeError,
    ) as error:
        raise InvalidInput(
            f"template error: {preview(getattr(error, 'message', None) or str(error), 300)}", "template_error"
        ) from None
