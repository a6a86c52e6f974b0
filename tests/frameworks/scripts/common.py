"""What these scripts share. They run with and without the recorder."""

import contextlib
import hashlib
import json
import sys
import time
from collections import defaultdict

import numpy as np

results = {}


def part(function):
    """Runs a function at once, as a span of the log, if the arguments name it or name none."""
    if len(sys.argv) < 2 or function.__name__ in sys.argv:
        recorder = sys.modules.get("tb_steptime")
        with recorder.span(function.__name__) if recorder else contextlib.nullcontext():
            results[function.__name__] = function()


def finish():
    print(json.dumps(results))


def digest(arrays):
    return hashlib.sha256(b"".join(np.asarray(each).tobytes() for each in arrays)).hexdigest()


def weights(*models):
    return digest(p.detach().float() for model in models for p in model.parameters())


class Stopwatch:
    def __init__(self):
        self.laps = defaultdict(list)

    @contextlib.contextmanager
    def __call__(self, name):
        began, start = time.time(), time.perf_counter()
        yield
        self.laps[name].append(time.perf_counter() - start)
        self.laps[f"{name} began"].append(began)

    def waiting(self, batches):
        with self("input"):
            batches = iter(batches)
        while True:
            with self("input"):
                batch = next(batches, None)
            if batch is None:
                return
            yield batch
