"""Prints the JSON schema of what the routes answer and an HTML report holds, for `src/api.ts`."""

import json

import msgspec
from werkzeug import Response

from tb_steptime.plugin.answers import ROUTES
from tb_steptime.reports.as_html import ReportData

answers = [(name, one.answer) for name, one in ROUTES.items() if one.answer is not Response]
api = msgspec.defstruct(
    "Api", [("answers", msgspec.defstruct("Answers", answers)), ("report", ReportData)]
)


def as_sent(schema: dict) -> dict:
    """Defaults are sent too, and the generator knows a tuple by an older keyword."""
    if "properties" in schema:
        schema["required"] = list(schema["properties"])
    if "prefixItems" in schema:
        schema["items"] = schema.pop("prefixItems")
    return schema


schema = json.loads(json.dumps(msgspec.json.schema(api)), object_hook=as_sent)
print(json.dumps(schema["$defs"].pop("Api") | {"$defs": schema["$defs"]}))
