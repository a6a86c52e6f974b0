"""Trials that were never run."""

import numpy as np

from tb_steptime.trials.running import Seen, Trial

ROWS = np.random.default_rng(0).normal(size=100).tolist() * 4


def trial(apart=0, early=0, loss=0.1, rows=ROWS, saves=(50, 100), files=(), **seen):
    """Its weights move by 1, and end `apart` from the usual ones; `early` is that at update 16."""
    usual = {
        "rank": None,
        "updates": 100,
        "is_whole": True,
        "end": 0,
        "seconds": 10,
        "times": {50: 5, 100: 10},
        "rows": {"read": rows},
        "losses": {step: 1 if step < 10 else loss for step in range(1, 101)},
        "weights": {1: [[0, 0]], 16: [[1, early]], 100: [[1, apart]]},
        "results": {"100:1": [0.5]},
        "evaluated": [50, 100],
        "peak_bytes": 10**8,
    }
    return Trial([Seen(**usual | seen)], [("net.pt", step) for step in saves], dict(files), 12)
