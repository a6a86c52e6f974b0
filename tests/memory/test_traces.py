"""The peak in stored and made-up traces, and what is said of a run that was killed."""

import json

import pytest
from tensorboard.compat.proto.config_pb2 import RunMetadata

import tb_steptime
from tests.builders import command, ns, recorded, report, span, write_trace
from tests.recorder.harness import events_in
from tests.support import CORPUS, ROOT

RAN_OUT = ROOT / "tests/recorder/frozen/v1-memory/ran_out"
MB = 10**6


def test_a_run_metadata_has_its_allocations_and_its_variables(tmp_path):
    (log,) = (CORPUS / "tf1/keras_healthy").glob("events.*")
    *_, event = (one for one in events_in(log) if one.HasField("tagged_run_metadata"))
    (tmp_path / "step.pb").write_bytes(event.tagged_run_metadata.run_metadata)
    nodes = RunMetadata.FromString(event.tagged_run_metadata.run_metadata).step_stats
    nodes = [node for device in nodes.dev_stats for node in device.node_stats]
    records = (one for node in nodes for used in node.memory for one in used.allocation_records)
    level = rise = 0
    for record in sorted(records, key=lambda one: one.alloc_micros):
        level += record.alloc_bytes
        rise = max(rise, level)
    variables = sum(
        node.output[0].tensor_description.allocation_description.requested_bytes
        for node in nodes
        if "= VariableV2(" in node.timeline_label
    )
    run = report(tmp_path / "step.pb")
    memory, kinds = run["memory"], run["memory"]["kinds"]
    assert memory["peak_bytes"] == pytest.approx(rise + variables, rel=0.001)
    assert kinds["parameters"] + kinds["optimizer"] + kinds["other"] == pytest.approx(
        variables, rel=0.01
    )
    assert kinds["optimizer"] == pytest.approx(2 * kinds["parameters"], rel=0.01)
    assert sum(row["peak_bytes"] for row in run["layers"]) == pytest.approx(
        memory["peak_bytes"], rel=0.001
    )


def test_a_profile_has_the_allocators_own_peak():
    (run,) = tb_steptime.load(CORPUS / "tf2/transformer_memory")
    assert run.memory.basis == "allocator" and run.memory.phase == "backward"
    assert run.memory.peak_bytes == max(max(one.bytes) for one in run._tables.counters)


def test_on_a_gpu_what_is_older_than_the_trace_is_in_the_total(tmp_path):
    def change(at, address, size, level):
        args = {"Device Type": 1, "Device Id": 0, "Addr": address, "Bytes": size * MB}
        event = {"ph": "i", "name": "[memory]", "pid": 1, "tid": 1, "ts": at}
        return event | {"args": args | {"Total Allocated": level * MB}}

    node = "autograd::engine::evaluate_function: MmBackward0"
    events = [
        span("steptime.layer#forward#net/a", 0, 100, cat="cpu_op"),
        span("aten::mm", 10, 80, cat="cpu_op", args={"Sequence number": 1}),
        span(node, 200, 100, cat="cpu_op", args={"Sequence number": 1}),
        change(5, 9, -20, 80),  # older than the trace
        *(change(20, 1, 30, 110), change(30, 2, 5, 115), change(80, 2, -5, 110)),
        *(change(210, 2, 7, 117), change(220, 3, 11, 128), change(280, 3, -11, 117)),
        change(290, 1, -30, 87),
    ]
    memory = report(write_trace(tmp_path / "trace.json", events, schemaVersion=1))["memory"]
    assert (memory["peak_bytes"], memory["phase"], memory["layer"]) == (
        128 * MB,
        "backward",
        "net/a",
    )
    kinds = {kind: size // MB for kind, size in memory["kinds"].items() if size}
    assert kinds == {"other": 80, "activations": 30, "gradients": 7, "temporary": 11}


def test_a_frozen_log_that_ran_out_says_so_first_and_its_steps_keep_their_own_peak():
    run = report(RAN_OUT)
    assert "Tensors held" in run["verdict"]["text"] and run["memory"]["basis"] == "failure"
    assert [cure["id"] for cure in run["memory"]["cures"]] == ["no_grad", "batch"]
    assert "1. Run the evaluation at" in command("report", RAN_OUT)[1]
    assert report(RAN_OUT, "--steps", "0:6")["memory"]["basis"] == "counted"


@pytest.mark.parametrize(("left", "is_short"), [(100, True), (9000, False)])
def test_a_kill_is_put_down_to_memory_only_if_little_was_left(tmp_path, left, is_short):
    samples = [
        {"type": "sample", "time": ns(1 + at), "rss_bytes": (1000 + 300 * at) * MB}
        | {"workers_bytes": 2000 * MB, "available_bytes": left * MB}
        for at in range(4)
    ]
    recorded(tmp_path, [0.2] * 20, more=samples, end="task", born={"memory_bytes": 16_000 * MB})
    (crash,) = (one for one in report(tmp_path)["findings"] if one["id"] == "crash")
    assert ("nearly run out" in crash["summary"]) == is_short
    assert "1.9 GB resident, 900 MB more than 3 s before, and its workers 2.0 GB" in json.dumps(
        crash
    )
