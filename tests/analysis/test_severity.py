"""Each fault from mild to severe: silent, then a fault whose cost is the time that was planted."""

import pytest

from tests.builders import faults, line_samples, ns, recorded, report, save_records, timed

STEPS, STEP = 100, 0.1
FIT = {"type": "fit_begin", "start": ns(0.5), "where": "t.py:9", "model": "net"}


def starts(gap):
    return [1 + n * (STEP + gap) + STEP for n in range(STEPS)]


def in_gaps(*what, more=lambda gap: []):
    """A gap after each step, with samples that say what is done in it."""

    def write(directory, gap):
        samples = line_samples(1, STEPS * (STEP + gap), ("gap", STEPS * gap, *what))
        recorded(directory, [STEP] * STEPS, [gap] * STEPS, [samples, *more(gap)])

    return write


def loops(method, called):
    return lambda gap: [
        timed("loop", at, gap, method=method, called=called, where="t.py:9") for at in starts(gap)
    ]


def epochs(gap):
    return [
        FIT,
        *(timed("epoch", at - STEP, STEP + gap / 2, number=n) for n, at in enumerate(starts(gap))),
    ]


def iterators(gap):
    stages = [{"name": "a", "type": "from_tensor_slices", "count": 1000}]
    made = [
        timed("iterator", at, gap, where="t.py:9", called="__iter__", stage="a")
        for at in starts(gap)
    ]
    return [{"type": "dataset", "stages": stages}, *made]


def saves(gap):
    return [record for n, at in enumerate(starts(gap)) for record in save_records(n, at, gap)]


def compiles(directory, gap):
    durations = [STEP + 2 * gap * (n % 2) for n in range(STEPS)]
    more = [
        timed("shape_compile", 1 + sum(durations[:n]), durations[n], function="f", count=n + 2)
        for n in range(1, STEPS, 2)
    ]
    recorded(directory, durations, [0] * STEPS, more)


def stall(directory, gap):
    recorded(directory, [STEP + STEPS * gap * (n == 50) for n in range(STEPS)])


PLANTED = {
    "python-gap": in_gaps("t.py:9", "python"),
    "summaries": in_gaps("t.py:9", "summaries"),
    "list-conversion": in_gaps("t.py:9", "converting"),
    "input-bound": in_gaps("t.py:9", "reading", "fit"),
    "call-setup": in_gaps("t.py:9", "iterator", "predict", more=loops("predict", "predict")),
    "evaluation-overhead": in_gaps(
        "t.py:9", "iterator", "fit", None, "eval", more=loops("evaluate", "fit")
    ),
    "epoch-overhead": in_gaps("t.py:9", "iterator", "fit", more=epochs),
    "iterator-restarts": in_gaps("t.py:9", "iterator", more=iterators),
    "save-overhead": in_gaps("t.py:9", "python", more=saves),
    "shape-compiles": compiles,
    "stalls": stall,
}


@pytest.mark.parametrize("name", PLANTED)
def test_from_mild_to_severe(tmp_path, name):
    found = {}
    for share in (0.02, 0.1, 0.3, 0.5, 0.7, 0.95):
        gap = STEP * share / (1 - share)
        PLANTED[name](tmp_path / str(share), gap)
        run = report(tmp_path / str(share))
        found[share] = faults(run)
        if found[share]:
            assert run["findings"][0]["cost_s"] == pytest.approx(STEPS * gap, rel=0.15)
    assert found[0.02] == found[0.1] == []
    assert found[0.7] == found[0.95] == [name]
    assert sorted(found.values()) == list(found.values())  # once a fault, always one
