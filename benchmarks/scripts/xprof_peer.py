"""Prints the microseconds of each op that XProf's framework op stats list for a profile."""

import json
import sys

from xprof.convert import raw_to_tool_data

options = {"use_saved_result": False}
data, _ = raw_to_tool_data.xspace_to_tool_data([sys.argv[1]], "framework_op_stats", options)
table = json.loads(data)[0]
columns = [column["id"] for column in table["cols"]]
rows = [dict(zip(columns, (cell["v"] for cell in row["c"]))) for row in table["rows"]]
print(json.dumps({row["operation"]: row["total_time"] for row in rows if row["type"] != "IDLE"}))
