"""Prints what the sampler makes of lines that are inside a native call.

A profile function stands in for the sampler, so that nothing depends on timing.
"""

import copy
import gc
import json
import sys
import time
from types import SimpleNamespace

import numpy as np

from tb_steptime.recorder.base import threads
from tb_steptime.recorder.timing.sampling.activities import place_of

seen = []


def sample(frame, event, function):
    is_native = event == "c_call" and frame.f_code.co_filename == __file__
    if is_native or (event == "call" and frame.f_code.co_name == "deepcopy"):
        held = frame.f_locals  # or the recorder would free them, and Python writes them back
        place = place_of(threads.chain(frame))
        del held
        seen.append([place.call, place.activity, place.detail])


def lines(held, rows, arrays, flag, makers):
    time.sleep(0 if flag else 1)
    time.sleep((flag and 0) or not flag)
    gc.collect(generation=0)
    held.states[:2].copy()
    held.states.tolist()
    np.array(rows, dtype="float32")
    np.array(held.rows[1:])
    np.array([row for row in rows if row])
    np.array(arrays)
    rows.append(0)
    makers["hunter2"](0)
    for _ in rows[:1]:
        try:
            raise KeyError
        except KeyError:
            time.sleep(*[0])
    copy.deepcopy(0)


rows = [[1.0] * 8] * 8
held = SimpleNamespace(states=np.zeros(4), rows=rows)
sys.setprofile(sample)
lines(held, rows, [held.states] * 2, True, {"hunter2": abs})
sys.setprofile(None)
print(json.dumps(seen[:-1]))
