"""Each rule's arithmetic and thresholds, on logs with known numbers."""

import random

import pytest

from tests.builders import (
    CPU,
    US0,
    EventFile,
    command,
    faults,
    ns,
    process,
    recorded,
    report,
    run_metadata,
    save_records,
    span,
    write_trace,
)


def finding(run, name):
    return next(one for one in run["findings"] if one["id"] == name)


def budget(run):
    return {part["id"]: part["seconds"] for part in run["budget"]["parts"]}


def with_saves(directory, seconds, every=10, details=(), more=()):
    """Steps of 0.1 s, and a save after every tenth."""
    gaps, records, time = [], [], 1.0
    for index, duration in enumerate(seconds):
        time += every * 0.1
        records += save_records(index, time, duration, **(dict(details) if index == 0 else {}))
        gaps += [0] * (every - 1) + [duration]
        time += duration
    recorded(directory, [0.1] * len(gaps), gaps, [*records, *more])
    return report(directory)


def test_the_budget(tmp_path):
    recorded(tmp_path, [3.0] + [1.0] * 9, [0.5] * 4 + [2.5] + [0.5] * 5, save_records(0, 10, 2))
    assert budget(report(tmp_path)) == pytest.approx(
        {"startup": 3, "compute": 10, "saves": 2, "python": 4.5, "finish": 0.5}
    )


def test_a_slow_first_save_costs_its_excess(tmp_path):
    calls = {"call_count": 700, "first_calls": 700, "call_ns": 460 * 10**9, "caller": "get_values"}
    run = with_saves(tmp_path, [468, 0.02, 0.02], details=calls)
    assert faults(run) == ["slow-first-save"]
    assert finding(run, "slow-first-save")["cost_s"] == pytest.approx(467.98)
    assert "took 7 min 48 s" in finding(run, "slow-first-save")["summary"]
    assert "700 session.run calls" in finding(run, "slow-first-save")["evidence"]


def test_a_first_save_that_is_merely_cold_is_information(tmp_path):
    assert finding(with_saves(tmp_path, [2, 0.02, 0.02]), "slow-first-save")["severity"] == "info"


def test_plain_logs_show_a_slow_first_save_by_its_bound(tmp_path):
    log, time = EventFile(tmp_path), 0
    for step in range(1, 31):
        log.scalar(time := time + 0.5, step)
        if step % 10 == 0:
            log.checkpoint(time := time + (60 if step == 10 else 0.1), step)
    assert faults(report(tmp_path)) == ["slow-first-save"]


def test_a_bound_that_is_mostly_steps_proves_nothing(tmp_path):
    log = EventFile(tmp_path)
    for step in range(0, 1000, 100):
        log.scalar(step, step)
        log.checkpoint(step + 90.1, step + 90)
    assert faults(report(tmp_path)) == []


def test_frequent_saves_and_the_interval_that_would_do(tmp_path):
    found = finding(with_saves(tmp_path, [1.0] * 20), "save-overhead")
    assert (found["severity"], found["cost_s"]) == ("fault", pytest.approx(20 - 20 / 19, abs=0.01))
    assert "every 200 steps" in found["fix"]


def test_saves_that_slow_down_as_the_graph_grows_are_the_growths_doing(tmp_path):
    growth = {
        "type": "growth",
        "time": ns(2),
        "what": "ops",
        "added": 900,
        "steps": 9,
        "where": "train.py:9",
    }
    run = with_saves(tmp_path, [0.02, 1, 2, 3, 4, 5, 6, 7, 8], more=[growth])
    assert faults(run) == ["graph-growth"]
    assert "Saves went from 20.0 ms to 8.0 s" in finding(run, "graph-growth")["evidence"]
    assert [save["duration_s"] for save in run["saves"]][-2:] == [7, 8]


def test_a_drift_is_a_fault_and_a_busy_machine_is_none(tmp_path):
    recorded(tmp_path / "drift", [0.1 + step * 0.001 for step in range(320)])
    drift = finding(report(tmp_path / "drift"), "slowdown")
    assert (drift["severity"], drift["cost_s"]) == ("fault", pytest.approx(51, rel=0.1))
    for seed in range(30):
        noise, load, durations = random.Random(seed), 1, []
        for _ in range(120):
            load = noise.choice([1, 1.5, 2, 2.5]) if noise.random() < 0.04 else load
            durations.append(0.1 * load * noise.uniform(1, 1.3))
        used = [
            {"type": "sample", "time": ns(1 + sum(durations[:n])), "cpu_ns": n * 10**8}
            for n in range(0, 120, 10)
        ]
        recorded(tmp_path / str(seed), durations, more=used)
        assert faults(report(tmp_path / str(seed))) == []


def test_a_jump_says_from_which_step(tmp_path):
    recorded(tmp_path, [0.1] * 161 + [0.5] * 161)
    found = finding(report(tmp_path), "slowdown")
    assert found["severity"] == "fault"
    assert "jumps from 100 ms to 500 ms, from step 161 on" in found["summary"]


@pytest.mark.parametrize(
    ("megabytes", "expected"),
    [
        (range(500, 1500, 50), ["memory-growth"]),
        ([500, 700] * 10, []),
        ([500] * 5 + [800] * 15, []),
    ],
    ids=["a leak", "a sawtooth", "a cache that fills"],
)
def test_memory(tmp_path, megabytes, expected):
    samples = [
        {"type": "sample", "time": ns(3 + n), "rss_bytes": mb * 10**6}
        for n, mb in enumerate(megabytes)
    ]
    recorded(tmp_path, [1.0] * 30, more=samples)
    assert faults(report(tmp_path)) == expected


def test_a_straggler_is_the_worker_that_does_not_wait(tmp_path):
    for index in range(3):
        own = 0.4 if index == 2 else 0.01
        recorded(tmp_path, [0.5 - own] * 50, [own] * 50, task=f"worker:{index}", pid=index)
    found = finding(report(tmp_path), "straggler")
    assert (found["subject"], found["cost_s"]) == ("worker:2", pytest.approx(0.39 * 50))


def test_a_straggler_in_one_sessions_traces(tmp_path):
    for step in range(2, 12):
        metadata = run_metadata(
            US0 + step * 10**6, [("x", "RecvTensor", 0, 900_000)], "/job:ps/replica:0/task:0/cpu:0"
        )
        for task, us in enumerate([100_000, 900_000, 100_000]):
            ops = [("gradients/fc/MatMul_grad/MatMul", "MatMul", 0, us)]
            metadata.MergeFrom(
                run_metadata(
                    US0 + step * 10**6,
                    ops,
                    CPU.replace("localhost", "worker").replace("task:0", f"task:{task}"),
                )
            )
        (tmp_path / f"step_{step}.pb").write_bytes(metadata.SerializeToString())
    assert finding(report(tmp_path), "straggler")["subject"] == "worker:1"


@pytest.mark.parametrize(("copying", "subject"), [(0, "the host"), (700_000, "copies")])
def test_an_idle_accelerator(tmp_path, copying, subject):
    events = [process("/host:CPU", 1), process("/device:GPU:0", 2)]
    events.append(
        {"ph": "M", "name": "thread_name", "pid": 2, "tid": 1, "args": {"name": "Stream #7"}}
    )
    for step in range(5):
        at = step * 10**6
        events += [
            span("train", at, 10**6, args={"step_num": step}),
            span("MemcpyH2D", at, copying, 2),
        ]
        events.append(span("gemm", at + 750_000, 200_000, 2, args={"tf_op": "fc/MatMul:MatMul"}))
    found = finding(report(write_trace(tmp_path / "t.json", events)), "accelerator-idle")
    assert (found["subject"], found["severity"], found["cost_s"]) == (
        subject,
        "fault",
        pytest.approx(4),
    )


def test_fail_on_gates_faults_only(tmp_path):
    with_saves(tmp_path, [1.0] * 20)
    assert command("report", tmp_path, "--fail-on", "retracing", "hot-layer")[0] == 0
    assert command("report", tmp_path, "--fail-on", "retracing", "save-overhead")[0] == 1
    assert command("report", tmp_path, "--fail-on", "any")[0] == 1
    assert command("report", tmp_path, "--fail-on", "typo")[0] == 2


@pytest.mark.parametrize(
    ("times", "subject"), [([15, 10], "l0"), ([11, 10, 10], "Mul"), ([15] + [10] * 50, "Mul")]
)
def test_a_layer_is_hot_only_if_it_dominates(tmp_path, times, subject):
    ops = [(f"l{n}/x", "Mul", 20 * n, us) for n, us in enumerate(times)]
    (tmp_path / "t.pb").write_bytes(run_metadata(US0, ops).SerializeToString())
    assert finding(report(tmp_path), "hot-layer")["subject"] == subject


def test_waiting_for_background_saves_is_save_overhead_and_no_python_gap(tmp_path):
    more = []
    for number in range(20):
        start = 1 + 0.6 * number + 0.1
        more += save_records(number, start, 0.01)
        more += [{"type": "save_wait", "start": ns(start + 0.01), "duration_ns": 490_000_000}]
    recorded(tmp_path, [0.1] * 20, [0.5] * 20, more)
    assert faults(report(tmp_path)) == ["save-overhead"]
