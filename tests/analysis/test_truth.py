"""Real logs give the values that were computed for them independently."""

import json
from collections import defaultdict
from statistics import mean

import pytest

import tb_steptime
from tests.builders import faults, op_us, report, rows
from tests.support import CORPUS, every, shared

TF1, TF2 = (sorted(CORPUS.glob(f"{stack}/*")) for stack in ("tf1", "tf2"))
PLANTED = {"graph_growth": ["slowdown"], "input_bound": ["input-bound"], "retracing": ["retracing"]}


def truth(directory):
    return json.loads((directory / "truth.json").read_text())


def each(directories):
    return pytest.mark.parametrize("directory", directories, ids=lambda path: path.name)


@each(TF1)
def test_each_traced_step_to_the_microsecond(directory):
    by_step = defaultdict(list)  # a restart repeats a step
    for index, trace in enumerate(truth(directory)["traces"]):
        by_step[index if "file" in trace else trace["step"]].append(trace)
    for step, traces in by_step.items():
        found = rows(report(directory, "--steps", f"{step}:{step}"))
        assert sum(map(op_us, found.values())) == pytest.approx(mean(t["op_us"] for t in traces))
        extent = mean(trace["end_us"] - trace["start_us"] for trace in traces)
        assert sum(row["wall_us"] for row in found.values()) == pytest.approx(extent)
        for layer in traces[0]["layers"]:
            for phase in ("forward_us", "backward_us"):
                assert found[layer][phase] == pytest.approx(
                    mean(t["layers"][layer][phase] for t in traces)
                )


@each([directory for directory in TF1 if truth(directory)["session_logs"]])
def test_bounds_hold_the_stopwatch_times(directory):
    timed = [save for process in truth(directory)["stopwatch"] for save in process["saves"]]
    for save, watch in zip(report(directory)["saves"], timed, strict=True):
        assert (save["step"], save["basis"]) == (watch["step"], "bounded")
        assert watch["seconds"] - 0.005 <= save["duration_s"] <= watch["seconds"] + 0.25


def test_gpflow_steps_have_kinds():
    directory = CORPUS / "tf1/gpflow"
    run = report(directory)
    roles = [trace["step"] for trace in run["traces"] if trace["kind"] == "train"]
    assert roles == truth(directory)["stopwatch"][0]["step_files"]
    assert run["layers"][0]["name"] == "GPR/likelihood_1"
    assert "Cholesky" in [row["name"] for row in run["op_types"]]


@each([directory for directory in TF2 if "jit" not in directory.name])
def test_profiles(directory):
    profile, found = truth(directory)["profile"], rows(report(directory))
    expected = profile["layer_us_per_step"]
    sums = defaultdict(lambda: defaultdict(float))
    for name, row in found.items():  # the truth counts attention's own sublayers into it
        owner = max(
            (one for one in expected if f"{name}/".startswith(f"{one}/")), key=len, default=""
        )
        for column in ("forward_us", "backward_us", "bytes"):
            sums[owner][column] += row[column]
    for layer, phases in expected.items():
        for phase, us in phases.items():
            assert sums[layer][f"{phase}_us"] == pytest.approx(us, abs=1)
    for layer, size in profile.get("requested_bytes_per_step", {}).items():
        assert layer == "other" or sums[layer]["bytes"] == pytest.approx(size, abs=2)
    assert op_us(found["(input)"]) == pytest.approx(profile["input_wait_us_per_step"], abs=1)
    assert op_us(found["(optimizer)"]) == pytest.approx(profile["optimizer_us_per_step"], abs=1)


@each(TF2)
def test_nine_tenths_have_an_owner_also_under_xla(directory):
    assert report(directory)["owned"] >= 0.9


def test_filter_gradients_land_on_the_layer_whose_kernel_has_their_shape():
    (run,) = tb_steptime.load(CORPUS / "tf2/healthy_cnn_jit")
    ops = run._tables.ops.filter(type="Conv2DBackpropFilter", inferred=True)
    assert dict(ops.select("shapes", "layer").rows()) == {
        "[3, 3, 3, 32]": "cnn/conv_stem",
        "[32, 5, 5, 64]": "cnn/conv_wide",
        "[64, 3, 3, 64]": "cnn/conv_top",
    }


def test_the_slow_stage_is_found_through_parallel_maps_and_prefetch():
    directory = CORPUS / "tf2/input_bound"
    expected = truth(directory)["profile"]["stage_us_per_step"]["MapDataset:2"]["function_ops_us"]
    (stage,) = [stage for stage in report(directory)["pipeline"]["stages"] if stage["bottleneck"]]
    assert (stage["name"], stage["own_us"]) == ("MapDataset:2", pytest.approx(expected, rel=0.02))


@each(TF1 + TF2)
def test_plain_logs_give_the_findings_that_they_support_and_no_other(directory):
    assert faults(report(directory)) == PLANTED.get(directory.name, [])


def test_other_peoples_logs_give_no_fault():
    directories = sorted(shared("corpus/public/tfevents").iterdir())
    assert every(faults(report(directory)) == [] for directory in directories)
