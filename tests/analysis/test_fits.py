"""Fits, and the figures that must never mix two models."""

import pytest

import tb_steptime
from tb_steptime.analysis.layers import table
from tests.builders import T0, command, ns, op_us, recorded, report, rows, timeline, write_trace


def fit(number, start, end, **facts):
    begin = {"type": "fit_begin", "start": ns(start), "program": number, "where": f"a.py:{number}"}
    return [{**begin, **facts}, {"type": "fit_end", "time": ns(end)}]


def traced(log, time, model, us, parameters):
    """Both models call their layer `dense`, and their update `adam/mul`."""
    other = f"head_{model}"
    ops = [("dense/MatMul", "MatMul", 0, us), ("adam/mul", "Mul", us, 10)]
    log.trace(
        time, int(time), [*ops, (f"gradients/{other}/MatMul_grad/MatMul", "MatMul", us + 10, 5)]
    )
    notes = {
        "layers": [{"path": "dense", "parameters": parameters}],
        "ops": [[other, "optimizer", ["adam/mul"]]],
    }
    step = {
        "start": ns(time - 0.001),
        "duration_ns": 10**7,
        "models": [model],
        "flops": {"dense": us * 1000},
    }
    log.records(
        time + 0.01, {"type": "model", "id": model, **notes}, {"type": "traced_step", **step}
    )


@pytest.fixture
def sweep(tmp_path):
    """20 steps of 0.5 s, then 20 of 2 s. The first of each takes 3 s more."""
    durations = [3.5] + [0.5] * 19 + [5.0] + [2.0] * 19
    epochs = [
        {"type": "epoch", "number": n, "start": ns(14.5 + 22 * n), "duration_ns": 10**9}
        for n in (0, 1)
    ]
    more = [*fit(1, 0.5, 14.1, batch_size=8), *fit(2, 14.2, 58, batch_size=8, model="big"), *epochs]
    log = recorded(tmp_path, durations, [0] * 19 + [1] + [0] * 20, more)
    traced(log, 8.1, 1, 100, 7)
    traced(log, 30.1, 2, 400, 9)
    return tmp_path


def test_each_fit_has_a_row(sweep):
    found = report(sweep)
    keys = (
        "number",
        "where",
        "model",
        "epochs",
        "steps",
        "median_s",
        "compile_s",
        "examples_per_s",
    )
    assert [[one[key] for key in keys] for one in found["fits"]] == [
        [1, "a.py:1", None, None, 20, 0.5, 3, 16],
        [2, "a.py:2", "big", 2, 20, 2, 3, 4],
    ]
    assert found["fits"][0]["start"] == T0 + 0.5
    assert "counted together" in found["steps"]["source"]
    assert "slowdown" not in [finding["id"] for finding in found["findings"]]
    assert tb_steptime.load(sweep)[0].fits["steps"].to_list() == [20, 20]
    assert len(command("report", sweep, "--format", "csv", "--table", "fits")[1].splitlines()) == 3


def test_two_models_are_never_averaged(sweep):
    whole = report(sweep)
    assert whole["layer_steps"]["note"].startswith("Only fit 2, the longest of 2 models")
    for found, us, parameters, head in ((whole, 400, 9, 2), (report(sweep, "--fit", 1), 100, 7, 1)):
        dense = rows(found)["dense"]
        assert (op_us(dense), dense["parameters"], dense["flops"]) == (us, parameters, us * 1000)
        assert dense["flops_per_s"] == pytest.approx(1e9)
        assert rows(found)[f"head_{head}"]["optimizer_us"] == 10
        assert f"head_{3 - head}" not in rows(found)


def test_one_fit_is_a_run_of_its_own(sweep):
    found = report(sweep, "--fit", 1)
    assert (found["steps"]["count"], found["steps"]["median_s"]) == (20, 0.5)
    assert (found["steps"]["batch_size"], found["steps"]["examples_per_s"]) == (8, 16)
    assert len(tb_steptime.load(sweep, fit=2)[0].steps) == 20


@pytest.mark.parametrize("number", [0, 3])
def test_a_fit_that_is_not_there_is_an_error(sweep, number):
    status, _, err = command("report", sweep, "--fit", number)
    assert status == 2 and "has 2 fits, counted from 1" in err


@pytest.mark.parametrize(
    ("programs", "steps"),
    [
        ([1] * 10 + [2] * 14, [10, 14]),
        ([1, 2] * 12, [24]),  # as a GAN's two functions take turns
        (list(range(1, 25)), [24]),  # a new function for every step
    ],
)
def test_a_custom_loop_has_a_fit_for_each_model(tmp_path, programs, steps):
    recorded(tmp_path, [0.1] * 24, program=programs)
    assert [one["steps"] for one in report(tmp_path)["fits"]] == steps


def test_a_model_that_is_fitted_again_and_again_is_one_model(tmp_path):
    again = [{"type": "fit_begin", "start": ns(0.995 + n / 50), "program": 1} for n in range(3000)]
    log = recorded(tmp_path, [0.01] * 3000, [0.01] * 3000, again)
    for step in (10, 2000):
        log.trace(1.001 + step / 50, step)
    found = report(tmp_path)
    assert [one["steps"] for one in found["fits"]] == [1] * 3000
    assert found["layer_steps"]["note"].startswith("Mean of 2 traced train steps")


def test_in_plain_logs_only_a_default_name_tells_a_class(tmp_path):
    ops = [("dense_3/MatMul", "MatMul", 0, 5), ("head/MatMul", "MatMul", 6, 7)]
    (run,) = tb_steptime.load(write_trace(tmp_path / "timeline.json", timeline(ops=ops)))
    classes = [row.name for row in table(run._tables, grouping="class").rows]
    assert classes == ["(class not known)", "dense", "(idle)"]


def test_calls_that_make_several_steps_give_figures_for_one(tmp_path):
    log = recorded(tmp_path, [0.008] * 20, [0] * 20, count=[8] * 20, number=list(range(0, 160, 8)))
    ops = [
        op
        for at in range(0, 8000, 1000)
        for op in (("next", "IteratorGetNext", at, 600), ("dense/MatMul", "MatMul", at + 600, 400))
    ]
    log.trace(1.04, 40, ops)
    found = report(tmp_path)
    assert (op_us(rows(found)["dense"]), found["layer_steps"]["step_us"]) == (400, 1000)
    assert (found["pipeline"]["wait_us"], found["steps"]["traced"]) == (600, 8)
    parts = {part["id"]: part["seconds"] for part in found["budget"]["parts"]}
    assert parts["input"] == pytest.approx(0.6 * 0.16)


def test_an_initializer_in_mid_run_is_no_start_up(tmp_path):
    recorded(
        tmp_path, [1.0] * 6, [0] * 6, kind=["init", "train", "train", "init", "train", "train"]
    )
    parts = {part["id"]: part["seconds"] for part in report(tmp_path)["budget"]["parts"]}
    assert parts == {"startup": 2, "compute": 4, "evaluation": 1}


@pytest.mark.parametrize(
    ("flops", "verdict"),
    [(9e7, "slow because it is large"), (1e6, "slow for its size"), (0, "slow for its size")],
)
def test_a_hot_layer_is_large_or_slow_for_its_size(tmp_path, flops, verdict):
    log = recorded(tmp_path, [0.01] * 20, [0] * 20)
    log.trace(1.051, 5, [("hot/MatMul", "MatMul", 0, 900), ("other/MatMul", "MatMul", 900, 100)])
    counts = {"hot": int(flops), "other": 10**7}
    log.records(
        2, {"type": "traced_step", "start": ns(1.05), "duration_ns": 10**7, "flops": counts}
    )
    (hot,) = [finding for finding in report(tmp_path)["findings"] if finding["id"] == "hot-layer"]
    assert hot["subject"] == "hot" and verdict in hot["summary"]


def test_the_report_says_when_the_budget_allowed_few_traces(tmp_path):
    shortfall = {"type": "shortfall", "time": ns(2), "budget": 0.001}
    recorded(tmp_path, [0.01] * 300, more=[shortfall]).trace(1.052, 5)
    (hint,) = [hint for hint in report(tmp_path)["hints"] if hint["topic"] == "traces"]
    assert hint["text"].startswith("Only 1 trace could be taken within a budget of 0.1%")
