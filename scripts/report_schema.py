"""Writes the JSON report's schema from its types. Their docstrings are the descriptions."""

from __future__ import annotations

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args, get_type_hints

import msgspec

from tb_steptime.reports.as_json import Report
from tb_steptime.reports.tables import FOR_THE_TAB

PATH = Path(__file__).resolve().parent.parent / "docs/report.schema.json"


def structs(kind: Any) -> Iterator[type]:
    """The structs that a value of this type can hold, itself first."""
    inner = get_args(kind)
    if not inner and isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        yield kind
        hints = get_type_hints(kind)
        inner = [hints[name] for name in kind.__struct_fields__ if name != FOR_THE_TAB.get(kind)]
    for one in inner:
        yield from structs(one)


def field_docs(kind: type) -> dict[str, str]:
    return {
        field.target.id: " ".join(doc.value.value.split())
        for field, doc in pairwise(ast.parse(inspect.getsource(kind)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(doc, ast.Expr)
    }


def shorter(schema: dict[str, Any]) -> dict[str, Any]:
    schema.pop("default", None)
    choices = schema.get("anyOf", [])
    if choices and all(one.keys() == {"type"} for one in choices):
        return {"type": [one["type"] for one in choices]}
    return schema


def definition(kind: type, made: dict[str, Any]) -> str:
    """One line for each key. Keys with defaults are written too, so all are required."""
    fields, docs = made["properties"], field_docs(kind)
    fields.pop(FOR_THE_TAB.get(kind), None)
    lines = (
        f'  "{name}": {json.dumps(one | ({"description": docs[name]} if name in docs else {}))}'
        for name, one in fields.items()
    )
    head = {"description": " ".join(made["description"].split())} if "description" in made else {}
    head |= {"type": "object", "required": list(fields)}
    keys = ",\n".join(lines)
    return f'"{kind.__name__}": {json.dumps(head)[:-1]}, "properties": {{\n{keys}}}}}'


def text() -> str:
    made = json.loads(json.dumps(msgspec.json.schema(Report)), object_hook=shorter)["$defs"]
    kinds = dict.fromkeys(structs(Report))
    definitions = ",\n".join(definition(kind, made[kind.__name__]) for kind in kinds)
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "$ref": "#/$defs/Report"}
    return f'{json.dumps(head)[:-1]}, "$defs": {{\n{definitions}\n}}}}\n'


if __name__ == "__main__":
    PATH.write_text(text(), encoding="utf-8")
