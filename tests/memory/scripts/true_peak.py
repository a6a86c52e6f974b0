"""Runs a script with the profiler on from before its first tensor, and prints the peak."""

import json
import runpy
import sys
import tempfile

import torch

del sys.argv[0]
with torch.profiler.profile(profile_memory=True) as profile:
    runpy.run_path(sys.argv[0], run_name="__main__")
with tempfile.NamedTemporaryFile(suffix=".json") as file:
    profile.export_chrome_trace(file.name)
    with open(file.name) as trace:
        events = json.load(trace)["traceEvents"]
print(max(one["args"]["Total Allocated"] for one in events if one.get("name") == "[memory]"))
