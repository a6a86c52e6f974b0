"""Figures whose right values are known, as the tab and the reports give them."""

import json
import re

import pytest

from tb_steptime import load
from tb_steptime.reports import as_html
from tests.builders import (
    US0,
    EventFile,
    command,
    line_samples,
    recorded,
    report,
    rows,
    span,
    timed,
    write_trace,
)
from tests.formats.test_gpu_profiles import STREAM, steps, write
from tests.plugin.serving import serve
from tests.support import CORPUS, ROOT, every

DEMO = ROOT / "demo_logs"


def parts(answer):
    return {part["id"]: part["seconds"] for part in answer["budget"]["parts"]}


def in_html(path, *arguments):
    status, page, said = command("report", path, "--format", "html", *arguments)
    assert status == 0, said
    return json.loads(re.search(r'application/json">(.*?)</script>', page)[1])["runs"][0]


def compared(base, new):
    return json.loads(command("compare", base, new, "--format", "json")[1])


@pytest.fixture
def fetching(tmp_path):
    """Each of 20 steps of 10 ms follows a fetch of 30 ms, which is all in `load`."""
    stack = [["load", "t.py", 3, True]]
    more = [
        {"type": "frameworks", "versions": {"torch": "2.9"}, "backend": "torch"},
        timed("stacks", 1, 0.8, during="input", stacks=[[stack, 600_000_000]]),
    ]
    columns = {"kind": ["input", "train"] * 20, "name": ["next", "step"] * 20}
    number = [n // 2 for n in range(40)]
    recorded(tmp_path / "run", [0.03, 0.01] * 20, [1e-9] * 40, more, number=number, **columns)
    return tmp_path


def test_the_median_step_is_also_given_with_its_wait_for_input(fetching):
    found = report(fetching)["steps"]
    assert (found["median_s"], found["with_input_s"]) == pytest.approx((0.01, 0.04))
    assert "With its wait for input, the median is 40.0 ms" in " ".join(
        command("report", fetching)[1].split()
    )


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_few_steps_have_their_wait_for_input(fetching, count):
    get = serve(fetching)
    chart = get("steps", run="run")
    chosen = {"run": "run", "from": chart["start"][7], "to": chart["end"][6 + count]}
    summary, cut = get("summary", **chosen), report(fetching, "--steps", f"7:{6 + count}")
    for one, pipeline in ((summary, get("pipeline", **chosen)), (cut, cut["pipeline"])):
        assert one["steps"]["count"] == count
        assert parts(one)["input"] == pytest.approx(0.03 * count)
        assert (pipeline["wait_us"], pipeline["step_us"]) == pytest.approx((30_000, 40_000))
        assert pipeline["stages"][1]["own_us"] == pytest.approx(30_000, rel=1e-3)


def test_a_traced_step_has_its_wait_for_input():
    get = serve(DEMO / "pytorch_loop")
    fetches = load(DEMO / "pytorch_loop")[0].steps
    for step in get("steps", run="pytorch_loop")["traced"]:
        at = fetches.with_row_index().filter(kind="train", number=step["number"])["index"][0]
        chosen = {"run": "pytorch_loop", "from": step["start"], "to": step["end"]}
        waited = fetches["duration_ns"][at - 1]
        assert get("pipeline", **chosen)["wait_us"] >= waited / 1000 > 1000
        assert parts(get("summary", **chosen))["input"] == pytest.approx(waited / 1e9, rel=0.05)


def test_a_comparison_does_not_call_unexplained_time_compute():
    found = compared(CORPUS / "tf1/graph_growth", CORPUS / "tf1/graph_growth_fixed")
    assert "No layer explains the difference" in found["summary"]
    assert "Compute" not in json.dumps(found)
    assert [one["name"] for one in found["parts"]] == ["Steps, with the Python between them"]


def test_python_between_steps_is_no_change_against_a_log_that_cannot_show_it(tmp_path):
    recorded(tmp_path / "new", [0.1] * 60, [0.1] * 60)
    log = EventFile(tmp_path / "base")
    for step in range(60):
        log.scalar(0.2 * step, step)
    (part,) = compared(tmp_path / "base", tmp_path / "new")["parts"]
    assert (part["base"], part["new"]) == pytest.approx((0.2, 0.2), rel=0.01)


def test_no_layer_is_said_to_have_changed_if_one_run_has_no_traces(tmp_path):
    for name, seconds in (("base", 0.0001), ("new", 0.0005)):
        log = recorded(tmp_path / name, [seconds] * 60, [0] * 60)
    log.trace(1.01, 20)
    found = compared(tmp_path / "base", tmp_path / "new")
    assert report(tmp_path / "new")["layers"] and found["work"]["verdict"] == "slower"
    assert found["layer_totals"] == [] and "layer" not in found["summary"]


def test_logs_with_only_epochs_are_compared_by_them(tmp_path):
    for name, seconds in (("base", 10), ("new", 30)):
        log = EventFile(tmp_path / name / "train")
        for epoch in range(6):
            log.scalar(50 + seconds * epoch, epoch, "epoch_loss")
        assert report(tmp_path / name)["steps"]["epoch_s"] == pytest.approx(seconds)
    found = compared(tmp_path / "base", tmp_path / "new")
    assert (found["unit"], found["work"]["verdict"]) == ("epoch", "slower")
    assert (found["work"]["base"], found["work"]["new"]) == pytest.approx((10, 30))
    assert "`new` takes 3.0 times as long as `base`" in found["summary"]


def test_the_hot_layer_of_one_fit_says_which():
    get = serve(DEMO)
    for run, scope in (("fine_tuning", "fit 2"), ("pytorch_loop", None)):
        (hot,) = (one for one in get("overview", run=run)["findings"] if one["id"] == "hot-layer")
        assert hot["focus"]["scope"] == scope
        assert hot["summary"].endswith("This is in fit 2.") == bool(scope)


@pytest.mark.parametrize("kind", ["train", "eval"])
def test_compiling_is_not_spread_over_later_steps(tmp_path, kind):
    """The first call compiles for 1 s, and the samples overstate that."""
    samples = [(kind, 1.3, "t.py:5", "compiling"), (kind, 1.7, "t.py:5", "ops")]
    kinds = ["train"] * 30 + [kind] * 20 if kind == "eval" else ["train"] * 20
    first = len(kinds) - 20
    start = 1 + 0.1 * first
    durations = [0.1] * first + [1.1] + [0.1] * 19
    number = [*range(first), *range(20)]
    more = [line_samples(start, 3, *samples)]
    recorded(tmp_path / "run", durations, [0] * len(kinds), more, kind=kinds, number=number)
    get = serve(tmp_path)

    def compiling(since, until):
        lines = get("code", run="run", **{"from": since, "to": until})["lines"]
        spent = (one for line in lines for one in line["activities"])
        return sum(one["seconds"] for one in spent if "compiling" in one["label"])

    assert compiling(start + 1.5, start + 3) == pytest.approx(0, abs=1e-6)
    assert compiling(start, start + 1.1) == pytest.approx(1.05, abs=0.06)


def devices(timeline):
    return {lane["group"] for lane in timeline["lanes"] if lane["kind"] == "ops"}


def test_a_small_timeline_in_a_report_has_every_rank_of_its_steps(monkeypatch):
    monkeypatch.setattr(as_html, "_SPANS", 1500)
    held, run = in_html(DEMO / "late_rank"), report(DEMO / "late_rank")
    numbers = [step["number"] for step in held["timeline_steps"]]
    assert len(devices(held["timeline"])) == len(run["ranks"]) > 1
    assert len(numbers) < len(run["traces"])
    traced = [one["step"] for one in run["traces"]]
    assert every(numbers.count(number) == traced.count(number) for number in numbers)


def test_a_report_on_some_steps_has_all_their_traces(monkeypatch):
    monkeypatch.setattr(as_html, "_SPANS", 5000)
    held = in_html(DEMO / "gpflow_timelines", "--steps", "0:5")
    assert [step["number"] for step in held["timeline_steps"]] == [0, 1, 2, 3, 4, 5]


def test_ranks_on_one_machine_have_lanes_of_their_own(tmp_path):
    for rank in range(2):
        log = recorded(tmp_path / "run", [0.1] * 20, task=f"worker:{rank}", pid=rank + 1)
        log.trace(1.51 + rank / 1000, 5)
    groups = devices(serve(tmp_path)("timeline", run="run"))
    assert sorted(group.rpartition(" [")[2] for group in groups) == ["rank 0]", "rank 1]"]
    assert every(group.startswith("/job:localhost") for group in groups)


def test_a_layer_that_ends_in_a_branch_has_the_type_of_its_result():
    found = rows(report(CORPUS / "tf1/keras_healthy"))
    assert {found[name]["dtype"] for name in ("batch_normalization_1", "dropout_1")} == {"float32"}


@pytest.mark.parametrize("name", ["estimator", "monitored", "gpflow"])
def test_an_optimizers_counters_are_no_layers(name):
    (run,) = load(CORPUS / "tf1" / name)
    assert run.layers.filter(run.layers["name"].str.contains("global_step|_power")).is_empty()
    counters = run.spans.filter(run.spans["name"].is_in(["global_step", "beta1_power"]))
    assert set(counters["layer", "phase"].rows()) == {("(optimizer)", "optimizer")}


def test_a_kernel_that_no_op_launched_has_no_phase(tmp_path):
    events = [
        span("aten::mm", US0, 10, cat="cpu_op"),
        span("cudaLaunchKernel", US0 + 2, 3, cat="cuda_runtime", args={"correlation": 5}),
        span("ampere_sgemm_nn", US0 + 40, 30, 0, 7, cat="kernel", args={"correlation": 5}),
        span("elementwise_kernel", US0 + 80, 7, 0, 7, cat="kernel", args={"correlation": 6}),
    ]
    path = write_trace(tmp_path / "t.json", events, schemaVersion=1)
    row = rows(report(path))["(no layer)"]
    assert (row["op_us"], row["forward_us"]) == (37, 30)


def test_a_kernel_that_only_xla_has_named_has_no_phase(tmp_path):
    kernels = [
        ("fusion_1", 110, 20, {"hlo_op": "fusion.1", "name": "net/dense/MatMul"}),
        ("fusion_2", 130, 5, {"hlo_op": "fusion.2"}),
        ("mystery", 140, 3, {}),
    ]
    path = write(tmp_path, {"python": steps(1)}, {STREAM: kernels})
    assert command("merge", path, "-o", tmp_path / "merged.json")[0] == 0
    for one in (path, tmp_path / "merged.json"):
        found = report(one)["layers"]
        assert [sum(row[key] for row in found) for key in ("op_us", "forward_us")] == [28, 20]


def test_the_copies_with_which_ddp_ends_the_backward_pass_are_part_of_it():
    spans = load(DEMO / "late_rank")[0].spans.filter(role="op")
    copies = spans.filter(spans["name"].str.ends_with("copy_bucket_to_grad"))
    views = spans.filter(name="aten::as_strided", layer="(no layer)")
    assert set(copies["phase"]) == set(views["phase"]) == {"backward"}
