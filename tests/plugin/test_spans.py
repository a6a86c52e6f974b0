"""Layers, ops and kernels, as the routes give them."""

from collections import defaultdict
from itertools import pairwise

import pytest

from tests.builders import US0, op_us, process, run_metadata, span, timeline, write_trace
from tests.plugin.serving import serve
from tests.support import ROOT, every, shared

GPU = "/job:localhost/replica:0/task:0/device:GPU:0"


def serve_trace(directory, events, **header):
    write_trace(directory / "run/timeline_1.json", events, **header)
    get = serve(directory)
    return lambda route, **arguments: get(route, run="run", **arguments)


def node(name, at, duration, pid, *inputs):
    args = {"name": name, "op": "Mul"} | {f"input{n}": one for n, one in enumerate(inputs)}
    return span("Mul", US0 + at, duration, pid, cat="Op", args=args)


def test_a_class_has_the_time_of_its_layers_with_their_sublayers():
    get = serve(ROOT / "demo_logs")
    layers = get("layers", run="healthy")["rows"]
    paths = [row["name"] for row in layers if row["type"] == "MultiHeadAttention"]
    inside = [row for row in layers for path in paths if f"{row['name']}/".startswith(f"{path}/")]
    classes = get("layers", run="healthy", group="class")
    (own,) = [row for row in classes["rows"] if row["name"] == "MultiHeadAttention"]
    parts = [own, *classes["sublayers"]["MultiHeadAttention"]]
    assert len(parts) > 1 and sum(map(op_us, parts)) == pytest.approx(sum(map(op_us, inside)))
    for row in [row for row in layers if row["kind"] == "layer"][:5]:
        phases = [row[f"{phase}_wall_us"] for phase in ("forward", "backward", "optimizer")]
        assert sum(phases) == pytest.approx(row["wall_us"])


def test_ops_beyond_the_first_500_are_added_up_in_one_row(tmp_path):
    ops = [(f"dense/op{n}", "Mul", 10 * n, 5) for n in range(600)]
    (tmp_path / "t.pb").write_bytes(run_metadata(US0, ops).SerializeToString())
    get = serve(tmp_path)
    rows = get("ops", run=tmp_path.name, name="dense")["rows"]
    assert (rows[-1]["name"], sum(map(op_us, rows))) == ("(100 lighter ops)", 3000)
    found = get("op_matches", run=tmp_path.name, search="OP")
    assert (found["total"], len(found["ops"]["dense"])) == (600, 500)


@pytest.mark.parametrize("group", ["layer", "device"])
def test_no_op_is_drawn_over_another(group):
    get = serve(ROOT / "demo_logs")
    step = next(s for s in get("steps", run="gpflow_timelines")["traced"] if s["number"] == 7)
    shown = {"from": step["start"], "to": step["end"], "resolution": 0}
    rows = defaultdict(list)
    for lane in get("timeline", run="gpflow_timelines", group=group, **shown)["lanes"]:
        for start, length, depth in zip(
            lane["start"], lane["duration"], lane["depth"], strict=True
        ):
            rows[lane["id"], depth] += [(start, start + length)] if length else []
    assert every(a[1] <= b[0] + 1e-9 for row in rows.values() for a, b in pairwise(sorted(row)))


@pytest.mark.parametrize("backwards", [0, 1])
def test_search_visits_ops_that_start_together_and_counts_them(tmp_path, backwards):
    get = serve_trace(tmp_path, timeline(US0, [(f"a/op{n}", "Mul", 0, 5) for n in range(4)]))
    seen = [get("find", search="mul", backwards=backwards)]
    for _ in range(4):
        at = {"after": seen[-1]["start"], "id": seen[-1]["id"]}
        seen.append(get("find", search="mul", backwards=backwards, **at))
    assert [one["rank"] for one in seen] == ([4, 3, 2, 1, 4] if backwards else [1, 2, 3, 4, 1])
    assert len({one["name"] for one in seen}) == seen[0]["matches"] == 4


def test_every_reader_of_an_op_is_listed(tmp_path):
    readers = [node(f"b/op{n}", 10 + n, 1, 1, "a/source") for n in range(50)]
    events = [process("/job:localhost/device:CPU:0 Compute", 1), node("a/source", 0, 5, 1)]
    assert len(serve_trace(tmp_path, events + readers)("find", search="source")["consumers"]) == 50


def test_a_kernel_is_linked_to_its_launch_and_to_the_kernels_before_and_after(tmp_path):
    events = [process(f"{GPU} Compute", 1), process("/device:GPU:0/stream:all Compute", 2)]
    events += [node("a/x", 0, 2, 1), node("b/y", 3, 2, 1, "a/x"), node("c/z", 6, 2, 1, "b/y")]
    events += [node("a/x", 10, 20, 2), node("b/y", 30, 20, 2), node("c/z", 50, 20, 2)]
    get = serve_trace(tmp_path, events)
    launch = get("find", search="b/y")
    kernel = get("span", id=launch["kernels"][0]["id"])
    assert kernel["launch"]["id"] == launch["id"]
    times = [kernel["inputs"][0]["span"]["start"], kernel["start"], kernel["consumers"][0]["start"]]
    assert times == pytest.approx([10e-6, 30e-6, 50e-6])
    lanes = {lane["id"]: lane for lane in get("timeline", group="layer", resolution=0)["lanes"]}
    drawn = [lanes[one["layer_lane"]] for one in (kernel, launch)]
    assert [(lane["group"], lane["label"], lane["span"]) for lane in drawn] == [
        ("Layers", "b", [kernel["id"]]),
        ("Layers, on the host", "b", [launch["id"]]),
    ]


def test_a_pytorch_kernel_is_found_by_its_own_name(tmp_path):
    events = [
        {"ph": "M", "name": "process_labels", "pid": 0, "args": {"labels": "GPU 0"}},
        {"ph": "M", "name": "thread_name", "pid": 0, "tid": 7, "args": {"name": "stream 7"}},
        process("python", 0),
        span("aten::mm", US0, 10, cat="cpu_op"),
        span("cudaLaunchKernel", US0 + 2, 3, cat="cuda_runtime", args={"correlation": 5}),
        span("ampere_sgemm_nn", US0 + 40, 30, 0, 7, cat="kernel", args={"correlation": 5}),
        span("Context Sync", US0 + 80, 5, 0, -1, cat="cuda_sync"),
    ]
    get = serve_trace(tmp_path, events, schemaVersion=1)
    kernel = get("find", search="sgemm")
    assert (kernel["name"], kernel["kernel"]) == ("aten::mm", "ampere_sgemm_nn")
    assert "does not record the inputs" in kernel["note"]
    for host in (get("span", id=kernel["launch"]["id"]), get("find", search="cudaLaunch")):
        assert [one["id"] for one in host["kernels"]] == [kernel["id"]]
    assert get("find", search="Context Sync")["duration"] == pytest.approx(5e-6)


def test_a_real_gpu_trace_keeps_its_kernels_names_and_its_waits():
    get = serve(shared("corpus/public/kineto/alexnet.pt.trace.json.gz"))
    (run,) = get("runs")["runs"]
    assert get("find", run=run, search="sgemm")["launch"]["name"].startswith("aten::")
    assert get("find", run=run, search="Context Sync")


def test_a_span_is_found_again_after_earlier_files_have_arrived(tmp_path):
    write_trace(tmp_path / "run/timeline_5.json", timeline(US0 + 5 * 10**6))
    before = serve(tmp_path)("find", run="run", search="ApplyAdam")
    write_trace(tmp_path / "run/timeline_1.json", timeline(US0))
    pointer = {"id": before["id"], "start": before["start"] + 5, "name": before["name"]}
    after = serve(tmp_path)("span", run="run", **pointer)
    assert (after["name"], after["step"]) == (before["name"], 5)


@pytest.mark.parametrize("run", ["growing_graph", "healthy", "late_rank", "slow_first_save"])
def test_the_peak_of_memory_lies_in_the_phase_that_is_written_below_it(run):
    memory = serve(ROOT / "demo_logs")("memory", run=run)
    curve = memory["curve"]
    begun = [name for name, at in curve["phases"].items() if at <= curve["time"][curve["peak"]]]
    assert begun == ["forward", "backward"] and memory["phase"] == "backward"
