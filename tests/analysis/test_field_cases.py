"""What goes wrong for people who do this job with other tools."""

import json
import shutil
from collections import Counter

import pytest

import tb_steptime
from tests.builders import (
    CPU,
    US0,
    EventFile,
    command,
    op_us,
    own_events,
    process,
    process_names,
    read_merged,
    report,
    rows,
    run_metadata,
    span,
    timeline,
    write_trace,
)
from tests.support import shared

GPU, STREAM = CPU.replace("CPU", "GPU"), "/device:GPU:0/stream:all"


def public(path):
    return shared("corpus/public") / path


def by_type(run):
    return {row["name"]: row for row in run["op_types"]}


def by_device(trace):
    names, sums = process_names(trace), Counter()
    for event in trace["traceEvents"]:
        if event.get("cat") == "Op":
            sums.update(
                {(names[event["pid"]], "count"): 1, (names[event["pid"]], "sum"): event["dur"]}
            )
    return sums


def test_devices_that_swap_pids(tmp_path):
    paths = sorted(public("tf1-timeline/gpu-series").iterdir(), reverse=True)
    tb_steptime.merge(paths, tmp_path / "out.json")
    expected = sum((by_device(json.loads(path.read_text())) for path in paths), Counter())
    assert by_device(read_merged(tmp_path / "out.json")) == expected


def test_device_time_and_host_time_are_separate_columns():
    row = by_type(report(public("tf1-timeline/gpu-matmul.json")))["MatMul"]
    assert (op_us(row), row["host_us"]) == (4085, 115_421)
    header = command("report", public("tf1-timeline/gpu-matmul.json"), "--full")[1]
    assert "device time" in header
    assert "host time" in header


def test_each_kernel_counts_once():
    found = by_type(report(public("runmetadata/gpu-conv.run_meta")))
    assert found["Conv2D"]["executions"] == 2
    assert sum(row["kernels"] for row in found.values() if row["kind"] != "copy") == 21
    assert sum(op_us(row) for row in found.values() if row["kernels"]) == 404 + 6


def test_derived_lines_of_a_profile_are_not_counted():
    (run,) = tb_steptime.load(public("xplane/tf-bert-8gpu.xplane.pb"))
    kernels = run.spans.filter(role="kernel", device="/device:GPU:4")
    assert kernels["duration_ns"].sum() / 1000 == pytest.approx(
        14825.385 + 153.853 + 39.456 + 5.12, abs=1
    )


def test_gradients_below_a_scope_of_the_users():
    row = rows(report(public("tf1-timeline/cpu-convnet.json")))["CONV1_LAYER"]
    assert row["forward_us"] > 0
    assert row["backward_us"] > 0


def test_communication_is_its_own_category_with_a_lane_for_each_task():
    path = public("tf1-timeline/distributed-ps-2workers.json")
    found = rows(report(path))
    assert op_us(found["(communication)"]) / sum(map(op_us, found.values())) == pytest.approx(
        0.93, abs=0.01
    )
    assert tb_steptime.load(path)[0].spans["device"].n_unique() == 3


@pytest.mark.parametrize("collective", ["ALLREDUCE", "ALLGATHER", "BROADCAST", "REDUCESCATTER"])
def test_horovods_own_timeline_is_all_communication(tmp_path, collective):
    events = [
        {"ph": "M", "name": "process_name", "args": {"name": "allreduce.fc.weight"}},
        {"ph": "B", "name": f"NEGOTIATE_{collective}", "ts": 100},
        {"ph": "X", "name": "0", "ts": 100, "dur": 0},  # a rank is ready
        {"ph": "X", "name": "1", "ts": 130, "dur": 0},
        {"ph": "E", "ts": 130},
        {"ph": "B", "name": collective, "ts": 140},
        {"ph": "B", "name": "MEMCPY_IN_FUSION_BUFFER", "ts": 140},
        {"ph": "E", "ts": 150},
        {"ph": "B", "name": f"NCCL_{collective}", "ts": 150},
        {"ph": "E", "ts": 200},
        {"ph": "E", "ts": 200},
    ]
    path = tmp_path / "timeline.json"
    path.write_text(json.dumps([{**event, "pid": 1} for event in events]))
    times = {name: op_us(row) for name, row in rows(report(path)).items() if op_us(row)}
    assert times == {"(communication)": 90}


def gpu_step(tmp_path, form, kernel_starts):
    launches = [("fc/MatMul", "MatMul", 0, 10), ("fc/Relu", "Relu", 90, 10)]
    kernels = [("fc/MatMul", "MatMul", start, 5) for start in kernel_starts]
    if form == "json":
        stream = [
            span("MatMul", at, dur, 3, cat="Op", args={"name": name, "op": kind})
            for name, kind, at, dur in kernels
        ]
        return write_trace(
            tmp_path / "t.json",
            [*timeline(US0, launches, GPU), process(f"{STREAM} Compute", 3), *stream],
        )
    metadata = run_metadata(US0, launches, GPU)
    metadata.MergeFrom(run_metadata(0, kernels, STREAM))
    (tmp_path / "t.pb").write_bytes(metadata.SerializeToString())
    return tmp_path / "t.pb"


@pytest.mark.parametrize("form", ["json", "proto"])
def test_events_584_years_late(tmp_path, form):
    path = gpu_step(tmp_path, form, [US0 + 20, US0 + 30, US0 + 40 + 2**64 // 1000])
    run = report(path)
    assert (run["duration_s"], rows(run)["fc"]["kernels"]) == (pytest.approx(100e-6), 2)
    assert "1 event with an absurd time" in run["notices"][0]
    result = tb_steptime.merge(path, tmp_path / "out.json")
    merged = read_merged(tmp_path / "out.json")
    assert max(event["ts"] for event in own_events(merged)) < US0 + 100
    assert len(merged["metadata"]["steptime"]["pieces"][0]["set_aside"]) == 1
    assert "1 event with an absurd time" in result.warnings[0]


@pytest.mark.parametrize("form", ["json", "proto"])
def test_gpu_lanes_on_a_relative_clock(tmp_path, form):
    path = gpu_step(tmp_path, form, [500, 510, 520, 530, 540])
    run = report(path)
    assert (run["duration_s"], rows(run)["fc"]["kernels"]) == (pytest.approx(100e-6), 5)
    assert "is an estimate" in run["notices"][0]
    assert tb_steptime.merge(path, tmp_path / "out.json").spans == 7
    assert min(event["ts"] for event in own_events(read_merged(tmp_path / "out.json"))) == US0


def test_a_negative_duration_is_reported_and_wrecks_no_total(tmp_path):
    run = report(write_trace(tmp_path / "t.json", [span("a", 0, 10), span("b", 20, -5)]))
    assert run["traces"][0]["op_us"] == 10
    assert "negative duration" in run["notices"][0]


def test_a_loose_profile_beside_its_json_twin_counts_once(tmp_path):
    shutil.copy(public("xplane/tf-lstm-cpu.xplane.pb"), tmp_path)
    alone = report(tmp_path)
    shutil.copy(public("tf2-trace/lstm-cpu.trace.json.gz"), tmp_path)
    assert report(tmp_path)["traces"] == alone["traces"]
    assert "a whole capture counts as one" in alone["layer_steps"]["note"]
    assert tb_steptime.merge(tmp_path, tmp_path / "out.json").spans == 39_507


def test_steps_are_inferred_from_a_repeated_call(tmp_path):
    events = [process("/host:CPU", 1)]
    for at in (0, 100, 200):
        events += [
            span("step_fn", at, 50, args={"tf_function_call": "notTraced"}),
            span("fc/x:Mul", at + 1, 7, tid=2),
        ]
    run = report(write_trace(tmp_path / "t.json", events))
    assert (run["steps"]["traced"], op_us(rows(run)["fc"])) == (3, 7)
    assert "inferred from a repeated function call" in run["layer_steps"]["note"]


@pytest.mark.long
def test_one_and_a_half_million_spans_with_a_save_in_the_last_step(tmp_path):
    ops = [
        (f"gradients/l{n % 50}/x{n}_grad/Mul", "Mul", 10 * n, 1 + (n % 100 == 0) * 8)
        for n in range(10_000)
    ]
    for step in range(150):
        (tmp_path / f"step_{step}.pb").write_bytes(
            run_metadata(US0 + step * 10**6, ops).SerializeToString()
        )
    saving = run_metadata(US0 + 150 * 10**6, [("save/SaveV2", "SaveV2", 0, 900_000)])
    (tmp_path / "step_150.pb").write_bytes(saving.SerializeToString())
    run = report(tmp_path)
    assert sum(trace["op_us"] for trace in run["traces"]) == 150 * 10_800 + 900_000
    assert [(save["step"], save["duration_s"]) for save in run["saves"]] == [(150, 0.9)]
    result = tb_steptime.merge(tmp_path, tmp_path / "out.json", steps="140:", min_duration=5e-6)
    assert (result.spans, result.saves, len(result.warnings)) == (1001, 1, 2)


def test_no_traces_is_told_from_traces_without_timings():
    def hint(path):
        return next(
            hint["text"] for hint in report(public(path))["hints"] if hint["topic"] == "layers"
        )

    assert "without timings" in hint("tfevents/pytorch-add-graph")
    assert "no traces" in hint("tfevents/estimator-complete")


def test_two_files_with_the_same_tag(tmp_path):
    for n in (0, 1):
        EventFile(tmp_path, f"events.out.tfevents.{n}.host", 10 * n).trace(10 * n + 1, 0, tag="run")
    assert report(tmp_path)["steps"]["traced"] == 2


def test_a_single_trace_says_how_to_keep_every_step(tmp_path):
    run = report(write_trace(tmp_path / "gpflow_timeline.json", timeline()))
    assert "each_time" in run["hints"][0]["text"]


def test_pytorch_modules_are_layers_and_kernels_follow_their_ops(tmp_path):
    def op(name, at, dur, tid=1, **args):
        return span(name, at, dur, tid=tid, cat="cpu_op", args=args)

    def launch(at, number, tid, dur):
        return [
            span(
                "cudaLaunchKernel", at, 1, tid=tid, cat="cuda_runtime", args={"correlation": number}
            ),
            span("gemm", at + 2, dur, 0, "stream 7", cat="kernel", args={"correlation": number}),
        ]

    events = [
        process("python", 1),
        process("python", 0),
        {"ph": "M", "name": "process_labels", "pid": 0, "args": {"labels": "GPU 0"}},
        span("nn.Module: Net_0", 0, 50, cat="python_function"),
        span("nn.Module: Linear_0", 5, 40, cat="python_function"),
        op("aten::linear", 10, 20, **{"Sequence number": 3}),
        op("aten::addmm", 12, 10),
        *launch(14, 1, 1, 30),
        op(
            "autograd::engine::evaluate_function: AddmmBackward0",
            60,
            20,
            2,
            **{"Sequence number": 3},
        ),
        *launch(62, 2, 2, 70),
    ]
    row = rows(report(write_trace(tmp_path / "t.json", events, schemaVersion=1)))["Net_0/Linear_0"]
    assert (row["forward_us"], row["backward_us"], row["host_us"]) == (30, 70, 40)
