"""Checks the loopback GitHub's traffic against GitHub's OpenAPI description, as githubkit publishes it.

Each route, query parameter and body must be one of GitHub's. A reply may leave fields out, but may invent none.
"""

import ast
import functools
import importlib
import json
import re
from importlib.resources import files
from typing import Union

import jsonschema
from pydantic import TypeAdapter

PACKAGE = "githubkit_schemas.v2022_11_28"


class _Models(dict):
    def __missing__(self, name):
        return getattr(importlib.import_module(f"{PACKAGE}.models"), name)


def check(traffic):
    seen = {(*one[:2], json.dumps(one[2:4]), *one[4:]) for one in traffic if one[1] != "/graphql"}
    for method, path, sent, status, reply in seen:
        query, body = json.loads(sent)
        found = [one for one in _operations() if one["method"] == method and re.fullmatch(one["path"], path)]
        assert found, f"GitHub has no {method} {path}"
        operation = min(found, key=lambda one: one["path"].count("[^/]"))
        assert query.keys() <= operation["query"], (path, query)
        if body:
            _validator(operation["body"], whole=True).validate(body)
        if status in (200, 201) and operation["reply"]:
            _validator(operation["reply"], whole=False).validate(json.loads(reply))


@functools.cache
def _operations():
    operations = []
    for group in ("actions", "checks", "issues", "pulls", "repos"):
        source = (files("githubkit_schemas") / "v2022_11_28/rest" / f"{group}.py").read_text()
        for client in (node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)):
            methods = [one for one in client.body if isinstance(one, ast.FunctionDef)]
            operations += [
                _operation(one) for one in methods if ast.get_docstring(one) and not one.decorator_list
            ]
    return operations


def _operation(function):
    method, path = re.search(r"(?m)^([A-Z]+) (/\S*)$", ast.get_docstring(function)).groups()
    operation = {"method": method, "path": re.sub(r"\{\w+\}", "[^/]+", path), "query": set(), "reply": None}
    for node in ast.walk(function):
        match node:
            case ast.Assign(targets=[ast.Name(id="params")], value=ast.Dict(keys=keys)):
                operation["query"] = {key.value for key in keys}
            case ast.Call(func=ast.Name(id="type_validate_python"), args=[model, _]):
                operation["body"] = ast.unparse(model)
            case ast.keyword(arg="response_model", value=model):
                operation["reply"] = ast.unparse(model)
    return operation


@functools.cache
def _validator(annotation, whole):
    model = eval(annotation, {}, _Models(Union=Union, list=list, str=str))
    schema = TypeAdapter(model).json_schema()
    for part in (schema, *schema.get("$defs", {}).values()):
        if part.get("properties"):
            part["additionalProperties"] = False
            if not whole:
                part.pop("required", None)
    return jsonschema.Draft202012Validator(schema)
