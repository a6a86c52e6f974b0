"""A compiled loop of very many ops: its trace stays small, and its cost is not the script's."""

import pytest

from tests.builders import report
from tests.recorder.harness import recorded

pytestmark = [pytest.mark.long, pytest.mark.timed]
BLAME = {"memory-growth", "python-gap", "stalls", "slowdown"}


def blamed(found):
    return BLAME & {one["id"] for one in found["findings"] if one["severity"] == "fault"}


@pytest.mark.parametrize(
    ("stack", "loop", "rounds"), [("torch", "jax", 150_000), ("tf2", "function", 30_000)]
)
def test_only_a_part_is_traced_and_the_report_says_so(tmp_path, stack, loop, rounds):
    run = recorded(tmp_path, stack, "long_loop.py", loop, rounds, options=["--trace-every", "5"])
    assert max(run.printed["added_bytes"]) < 150e6
    assert [one.get("cut") for one in run.log.all("traced_step")] == ["step", "step"]
    found = report(tmp_path)
    assert "Only a part of the step was traced" in found["layer_steps"]["note"]
    assert blamed(found) == set()


def test_the_memory_of_a_sessions_trace_is_the_recorders(tmp_path):
    run = recorded(tmp_path, "tf1", "long_loop.py", "session", 10_000)
    last = run.log.all("sample")[-1]
    scripts = last["rss_bytes"] - last["own_bytes"]
    assert last["own_bytes"] > 50e6 > scripts - run.printed["untraced_bytes"]
    assert blamed(report(tmp_path)) == set()
