"""Prints the numbers of the steps that XProf finds in a profile."""

import json
import sys

from xprof.convert import raw_to_tool_data

data, _ = raw_to_tool_data.xspace_to_tool_data([sys.argv[1]], "input_pipeline_analyzer", {})
steps = next(
    table for table in json.loads(data) if table["cols"] and table["cols"][0]["id"] == "stepnum"
)
print(json.dumps([row["c"][0]["v"] for row in steps["rows"]]))
