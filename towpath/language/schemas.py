"""JSON Schemas of the file formats."""

from typing import Any

from pydantic import BaseModel

from towpath.contracts.chains import ChainFile
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.project import Project

SCHEMAS: dict[str, type[BaseModel]] = {"pipeline": Pipeline, "project": Project, "chain": ChainFile}


def json_schema(name: str) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **SCHEMAS[name].model_json_schema()}
