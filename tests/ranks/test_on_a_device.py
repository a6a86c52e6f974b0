"""Collectives whose times come later, from a device. The device is simulated."""

from types import SimpleNamespace

import tb_steptime
from tb_steptime.recorder.base import active
from tb_steptime.recorder.timing.collectives import Collectives
from tb_steptime.recorder.timing.state import State
from tests.builders import ns, recorded


def test_a_collective_has_the_devices_times_once_it_has_ended(monkeypatch):
    reached, marks, written = {}, iter(range(9)), []

    def when_done():
        mark = next(marks)
        return lambda: reached.get(mark)

    monkeypatch.setattr(
        active, "backend", SimpleNamespace(device=SimpleNamespace(when_done=when_done))
    )
    journal = SimpleNamespace(write=lambda type, **keys: written.append(keys))
    collectives = Collectives(State(), journal, None, lambda: None)
    collectives.add_group("all", [0, 1])
    with collectives.waiting(collectives.issue(0, "all")):
        pass
    collectives.settle()
    collectives.report()
    assert written[-1]["duration_ns"] == (None,)
    reached.update({0: 500, 1: 800})
    collectives.settle()
    collectives.report()
    assert (written[-1]["since"], written[-1]["duration_ns"]) == (500, (300,))


def test_a_hang_is_in_the_first_collective_that_a_rank_never_entered(tmp_path):
    """Each host has run ahead of its device, so earlier collectives have no end in the log."""
    for rank, entered in enumerate((4, 2, 4)):
        sites = [
            {"type": "collective_site", "id": at, "op": "all_reduce", "group": "all"}
            | {"where": f"t.py:{at + 1}"}
            for at in range(entered)
        ]
        ids = list(range(entered))
        rows = {"type": "collectives", "since": ns(3), "after_ns": ids, "site": ids}
        rows |= {"number": [at + 1 for at in ids], "bytes": [4] * entered}
        more = [{"type": "group", "name": "all", "ranks": [0, 1, 2]}, *sites]
        more.append(rows | {"duration_ns": [None] * entered})
        task = f"worker:{rank}"
        recorded(tmp_path, [0.1] * 20, None, more, task, rank + 1, idle=40, end="terminated")
    first = tb_steptime.load(tmp_path)[0].findings[0]
    assert (first.id, first.rank) == ("stuck", 1)
    assert first.summary.endswith("Ranks 0 and 2 wait in `all_reduce` at t.py:3.")
