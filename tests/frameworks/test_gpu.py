"""PyTorch on a GPU, without one: simulated devices, and made-up traces in Kineto's format."""

import json

import pytest

from tests.builders import (
    T0,
    faults,
    line_samples,
    ns,
    process,
    recorded,
    report,
    rows,
    span,
    timed,
)
from tests.frameworks.trials import by_name, trial

STEPS, STEP_S = 400, 0.02
GAP_S = 0.0001


def launch(number, at, name, duration, category="kernel"):
    call = "cudaLaunchKernel" if category == "kernel" else "cudaMemcpyAsync"
    args = {"correlation": number}
    return [
        span(call, at, 5, cat="cuda_runtime", args=args),
        span(name, at + 10, duration, 0, 7, cat=category, args=args),
    ]


def one_step(number, start, copy_us, product_us):
    at, shapes = start / 1000 - T0 * 10**6, {"Input Dims": [[8], [4, 8], [8, 8]]}
    work = at + 100 + copy_us
    return [
        *(process("python", pid) for pid in (0, 1)),
        {"ph": "M", "name": "process_labels", "pid": 0, "args": {"labels": "GPU 0"}},
        {"ph": "M", "name": "thread_name", "pid": 0, "tid": 7, "args": {"name": "stream 7 "}},
        span(f"steptime.step#train#{number}#{start}", at, STEP_S * 1e6, cat="cpu_op"),
        span("aten::to", at + 10, copy_us + 50, cat="cpu_op"),
        *launch(1, at + 20, "Memcpy HtoD (Pageable -> Device)", copy_us, "gpu_memcpy"),
        span("steptime.layer#forward#net/0", work, 60, cat="cpu_op"),
        span("aten::addmm", work + 10, 40, cat="cpu_op", args=shapes),
        *launch(2, work + 15, "splitKreduce_kernel", 10),
        *launch(3, work + 30, "ampere_sgemm_128x64_tn", product_us - 10),
    ]


def on_a_gpu(directory, copy_us, product_us, *more, dtype="float32", part=(), **gpu):
    layer = {"path": "net/0", "class": "Linear", "parameters": 72, "dtype": dtype}
    records = [
        {"type": "frameworks", "versions": {"torch": "2.13.0"}, "backend": "torch"},
        {
            "type": "option",
            "name": "gpu",
            "where": "train.py:9",
            "values": {"capability": 8, **gpu},
        },
        {"type": "model", "id": 1, "layers": [layer]},
    ]
    traced = range(50, STEPS, 100)
    for number in traced:
        start, path = 1 + number * (STEP_S + GAP_S), f"plugins/profile/{number}"
        records += [timed("capture", start, STEP_S, path=path)]
        records += [timed("traced_step", start, STEP_S, models=[1], **dict(part))]
        events = one_step(number, ns(start), copy_us, product_us)
        trace = {"schemaVersion": 1, "baseTimeNanoseconds": ns(0), "traceEvents": events}
        (directory / "steptime" / path).mkdir(parents=True)
        (directory / "steptime" / path / "host.pt.trace.json").write_text(json.dumps(trace))
    flags = [int(number in traced) for number in range(STEPS)]
    recorded(directory, [STEP_S] * STEPS, [GAP_S] * STEPS, [*records, *more], traced=flags)
    return report(directory)


def finding(run, name):
    return next((one for one in run["findings"] if one["id"] == name), None)


def loader(pinned):
    facts = {"name": "DataLoader:1", "where": "train.py:5", "dataset": "Images", "pinned": pinned}
    return {"type": "loader", **facts}, timed("iterator", 0.5, 0.001, stage="DataLoader:1")


def test_a_kernel_is_the_layers_that_launched_it(tmp_path):
    run = on_a_gpu(tmp_path, 10, 19_000)
    row = rows(run)["net/0"]
    assert (row["forward_us"], row["kernels"], row["flops"]) == (19_000, 2, 2 * 4 * 8 * 8)
    assert faults(run) == []


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_float32_on_tensor_cores_is_information(tmp_path, dtype):
    found = finding(on_a_gpu(tmp_path, 10, 19_000, dtype=dtype), "float32")
    assert bool(found) == (dtype == "float32")
    assert not found or (found["severity"], "bfloat16" in found["fix_code"]) == ("info", True)


def test_copies_from_unpinned_memory(tmp_path):
    run = on_a_gpu(tmp_path, 6000, 13_000, *loader(pinned=False))
    found = finding(run, "unpinned-copies")
    assert faults(run) == ["unpinned-copies"]
    assert (found["where"], found["fix_code"]) == ("train.py:5", "pin_memory=True")
    assert found["cost_s"] == pytest.approx(STEPS * 0.006, rel=0.02)


def test_a_loader_that_pins_is_not_told_to(tmp_path):
    assert not finding(on_a_gpu(tmp_path, 6000, 13_000, *loader(pinned=True)), "unpinned-copies")


@pytest.mark.parametrize(
    ("product_us", "cost"), [(8000, pytest.approx(3.0 * (STEPS - 1) / STEPS)), (19_500, None)]
)
def test_reading_the_loss_costs_only_while_the_gpu_is_idle(tmp_path, product_us, cost):
    source = {"type": "source", "hashes": {}, "lines": {"train.py:20": "total += loss.item()"}}
    lines = [("train", 3, "train.py:20", "python"), ("train", 5, "train.py:17", "forward")]
    run = on_a_gpu(tmp_path, 10, product_us, source, line_samples(1, STEPS * STEP_S, *lines))
    found = finding(run, "device-sync")
    assert (found and (found["where"], found["cost_s"])) == (
        None if cost is None else ("train.py:20", cost)
    )


def test_no_advice_for_tensor_cores_that_the_gpu_lacks(tmp_path):
    assert not finding(on_a_gpu(tmp_path, 10, 19_000, tensor_cores=False), "float32")


def test_one_micro_batch_stands_for_all_and_the_report_says_so(tmp_path):
    run = on_a_gpu(tmp_path, 10, 19_000, part={"micro_batches": 8, "traced_micro_batches": 1})
    row = rows(run)["net/0"]
    assert (row["forward_us"], row["kernels"]) == (8 * 19_000, 8 * 2)
    assert "one micro-batch in 8" in run["layer_steps"]["note"] and faults(run) == []


def test_no_finding_rests_on_a_trace_that_was_cut(tmp_path):
    run = on_a_gpu(tmp_path, 6000, 1000, *loader(pinned=False), part={"cut": "backward"})
    assert rows(run)["net/0"]["forward_us"] == 1000 and run["findings"] == []
    assert "ended the trace before the backward pass" in run["layer_steps"]["note"]


@pytest.mark.parametrize(
    ("lingers", "after", "own_s"), [(True, 0.032, 0.012 * 184), (False, 0.032, 0), (True, 0.1, 0)]
)
def test_what_the_profiler_goes_on_costing_is_the_recorders(tmp_path, lingers, after, own_s):
    capture = timed("capture", 1 + 15 * 0.0201, 0.02, path="plugins/profile/1", lingers=lingers)
    flags = [int(number == 15) for number in range(200)]
    recorded(tmp_path, [0.02] * 15 + [after] * 185, more=[capture], traced=flags)
    run = report(tmp_path)
    own = sum(part["seconds"] for part in run["budget"]["parts"] if part["id"] == "recorder")
    assert own == pytest.approx(own_s, abs=0.02)
    assert bool(finding(run, "slowdown")) == (not own_s)


def simulated(*parts, options=("--budget", "0"), status=0):
    return trial("torch_simulated_gpu.py", *parts, options=options, status=status)


def untraced():
    return simulated(*list(PLACES)[1:], "gtx", "drift", "out_of_memory", status=1)


def traced():
    hazards = "capture_inside_each_step", "under_nsight", "without_kernels"
    return simulated(*PLACES, *GRAPHS, *hazards, options=("--trace-every", "7"))


def notices(found):
    return " ".join(notice["text"] for notice in found.recording.log.all("notice"))


PLACES = {
    "on_the_cpu": [],
    "on_the_second_gpu": [1],
    "on_two_gpus": [1, 2],
    "moved": [1, 2],
    "without_statistics": [1],
}
GRAPHS = ["whole_graph", "graph_without_the_update"]


@pytest.mark.long
@pytest.mark.timed
class TestOnSimulatedDevices:
    @pytest.mark.parametrize("part", PLACES)
    def test_only_the_models_devices_are_touched(self, part):
        assert traced().printed[part]["contexts"] == PLACES[part]
        assert bool(traced().printed[part]["profiles"]) == bool(PLACES[part])

    @pytest.mark.parametrize("part", list(PLACES)[1:])
    def test_steps_take_the_devices_time_and_none_is_waited_for(self, part):
        durations = untraced().steps(part, "train")["duration_ns"]
        assert durations.median() / 1e9 == pytest.approx(0.03, rel=0.1)
        assert untraced().printed[part]["waits"] == 0

    def test_kernels_are_their_layers(self):
        layers = by_name(traced().during("on_the_second_gpu"))
        times = [layers[name]["forward_us"] for name in sorted(layers) if "/" in name]
        assert times == pytest.approx([10_000, 20_000], rel=0.01)

    def test_the_clock_is_kept_from_drifting(self):
        """Without that, the last steps would seem to end before they had been launched."""
        durations = untraced().steps("drift", "train")["duration_ns"].tail(200)
        assert durations.mean() / 1e9 > 0.003

    @pytest.mark.parametrize("part", GRAPHS)
    def test_each_replay_of_a_graph_is_a_step_and_its_capture_is_none(self, part):
        steps = traced().steps(part, "train")
        assert steps["count"].to_list() == [1] * 24 and steps["traced"].tail(20).any()
        assert steps["duration_ns"].median() / 1e9 == pytest.approx(0.03, rel=0.1)

    def test_a_trace_makes_way_for_a_capture(self):
        log = traced().recording.log.part("capture_inside_each_step")
        assert [step.kind for step in log.steps()] == ["train"] * 10
        assert {one["cut"] for one in log.all("traced_step")} == {"forward"}

    def test_an_old_cuda_is_not_traced_after_a_capture(self):
        found = simulated("old_cuda", options=("--trace-every", "2"))
        assert found.printed["old_cuda"]["profiles"] == 0 and "CUDA 12.6" in notices(found)

    def test_nsight_keeps_the_profiler(self):
        assert traced().printed["under_nsight"]["profiles"] == 0 and "Nsight" in notices(traced())

    def test_a_trace_without_kernels_is_not_kept(self):
        log = traced().recording.log.part("without_kernels")
        (capture,) = log.all("capture")
        assert not (log.folder / capture["path"]).exists() and "no kernel" in notices(traced())

    def test_a_gtx_16_has_no_tensor_cores(self):
        gpus = [one["values"] for one in untraced().recording.log.all("option", name="gpu")]
        assert {(one["capability"], one["tensor_cores"]) for one in gpus} == {(8, True), (7, False)}
        assert any("GTX" in one["model"] for one in gpus)

    def test_launch_times_on_another_kind_of_device_are_not_called_measured(self):
        found = simulated("apple", options=())
        run = report(found.recording.logdir)
        assert (run["steps"]["basis"], run["steps"]["traced"]) == ("estimated", 0)

    def test_warm_steps_are_timed_before_the_first_trace_to_tell_its_lasting_cost(self):
        found = simulated("lingering", options=())
        run, steps = report(found.recording.logdir), found.steps("lingering", "train")
        assert steps.filter("traced")["number"][0] == 15 and not finding(run, "slowdown")
        assert "longer after the first trace" in run["steps"]["source"]

    def test_the_line_that_waits_for_the_device_has_that_time(self):
        line = (
            untraced()
            .run.lines.filter(activity="Training: waiting for the device")
            .row(0, named=True)
        )
        assert "time.sleep(" in line["text"] and line["seconds"] > 3

    def test_the_peak_of_its_memory_is_followed_over_time(self):
        peaks = [one.get("device_peak_bytes") for one in untraced().recording.log.all("sample")]
        peaks = list(filter(None, peaks))
        assert peaks == sorted(peaks) and 700e6 < peaks[0] < peaks[-1]
        assert report(untraced().recording.logdir)["device_peak_bytes"] == peaks[-1]

    def test_running_out_has_the_allocators_total_and_the_layer_that_failed(self):
        crash = untraced().run.findings[0]
        assert crash.id == "crash" and "OutOfMemoryError" in crash.summary
        memory = untraced().run.memory  # the simulated layers keep no real tensors
        assert memory.peak_bytes == memory.kinds["other"] > 1000e6
        assert memory.phase == "forward" and memory.layer.endswith("/1")
