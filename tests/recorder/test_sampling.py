"""What the sampler and the gauges make of a run. Nothing here depends on the machine's speed."""

import gc
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from tb_steptime.recorder.base import limits, threads
from tb_steptime.recorder.timing import gauges
from tb_steptime.recorder.timing.sampling import lines
from tb_steptime.recorder.timing.sampling.operators import at_slow_line
from tb_steptime.recorder.timing.sampling.sampler import Doing, Sample, Sampler
from tb_steptime.recorder.timing.state import State
from tests.recorder import warm
from tests.recorder.harness import line_of


@pytest.mark.parametrize(
    ("generations", "is_collection"), [([2], True), ([], False), ([0, 1], False), ([2, 2], False)]
)
def test_waking_late_is_a_collection_if_one_full_one_ran(monkeypatch, generations, is_collection):
    counts = [{"collections": 0} for _ in range(3)]
    monkeypatch.setattr(gc, "get_stats", lambda: counts)

    def wait(seconds):
        time.sleep(0.02)
        for generation in generations:
            counts[generation]["collections"] += 1

    seen = []
    sampler = Sampler(State(), lambda sample: seen.append((sample.collecting_ns, sample.ns)))
    next(sampler.run(SimpleNamespace(wait=wait), lambda age: 0.001))
    ((collecting, whole),) = seen
    assert (0 < collecting <= whole) == is_collection


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("found = key in items\ncount = key + 1\nlen(items)", 1),
        ("if key in items:\n    print(key)\nlen(items)", 1),
        ("key in items\nrepr(key)\nboth = items + items\ncount = 0\nbegins()", 3),
        ("both = items + items\nsorted(items)", 2),
    ],
)
def test_a_late_sample_goes_to_the_operator_before_it(source, line):
    seen = []

    def sample(frame, event, function):
        if event == "c_call" or (event, frame.f_code.co_name) == ("call", "begins"):
            seen.append(at_slow_line(threads.chain(frame))[0])

    def begins():
        pass

    code = compile(source, "operators.py", "exec")
    sys.setprofile(sample)
    try:
        exec(code, {"key": 0, "items": [1], "begins": begins})
    finally:
        sys.setprofile(None)
    assert [at for frame, at in seen if frame.f_code is code][-1] == line


def test_a_log_has_a_bounded_number_of_rows_and_frames(monkeypatch):
    monkeypatch.setattr(lines, "_MOST_FRAMES", 50)
    written = {}
    journal = SimpleNamespace(write=lambda type, **keys: written.update(keys))
    tally = lines.Lines(journal, SimpleNamespace(want=lambda where: None), 0, lambda *sample: None)
    thread = threading.get_ident()

    def add(ns):
        chains = {thread: threads.chain(sys._getframe(1))}
        tally.add(Sample(0, ns, Doing(thread, "gap"), {}, {}, chains, 0))

    exec(compile("".join(f"add({ns})\n" for ns in range(1, 1001)), "many.py", "exec"))
    tally.flush(final=True)
    rows = {row[2]: row[1] for row in written["rows"]}
    assert len(rows) <= 251 and len(written["frames"]) == 100
    assert rows["many.py:1000"] == 1000 and sum(rows.values()) == sum(range(1001))


@pytest.mark.parametrize(
    ("name", "text"),
    [("cpu.stat", "nr_periods 9\nthrottled_usec 7\n"), ("cpu/cpu.stat", "throttled_time 7000\n")],
)
def test_a_containers_throttling(monkeypatch, tmp_path, name, text):
    monkeypatch.setattr(limits, "CGROUP", str(tmp_path))
    assert gauges._throttling() == {}
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    assert gauges._throttling() == {"throttled_ns": 7000}


def option(log, name):
    return [(one["where"], one["values"]) for one in log.all("option", name=name)]


@pytest.mark.long
def test_a_trainers_logging_and_its_options(tmp_path):
    script = "trainer_signs.py"
    run = warm.recorded(tmp_path, "torch", script, options=["--budget", "0"], cwd=tmp_path)
    assert run.printed == {
        "log_metrics": "summaries",
        "_extract_stats": "summaries",
        "format_meter": "progress",
        "get_metrics": "progress",
        "update_metrics": "metrics",
        "lists": ["arrays", "some arrays", "values"],
    }
    ((where, values),) = option(run.log, "threads")
    assert where.endswith(line_of(script, "set_num_threads"))
    assert values == {"count": 3, "by_user": True}
    ((where, values),) = option(run.log, "ProgressBar")
    assert where.endswith(line_of(script, "refresh_rate")) and values["refresh_rate"] == 2


@pytest.mark.long
def test_tensorflows_threads_are_from_a_line_or_the_environment(tmp_path):
    script, variable = "op_threads.py", "TF_NUM_INTRAOP_THREADS"
    given, default = (
        warm.recorded(tmp_path / count, "tf1", script, count, env={variable: "5"}).log
        for count in "30"
    )
    set_at = line_of(script, "ConfigProto")
    assert option(given, "threads") == [(set_at, {"count": 3, "by_user": True})]
    assert option(default, "threads") == [(None, {"count": 5, "variable": variable})]
