"""Real runs with several fits, with a restart, and with a budget."""

import pytest

from tests.builders import report, rows
from tests.recorder.harness import line_of
from tests.recorder.warm import recorded
from tests.support import every

pytestmark = [pytest.mark.long, pytest.mark.timed]

SCRIPT = "attempts.py"


def moments(run):
    steps = {trace["step"] for trace in run["traces"] if trace["kind"] == "train"}
    return sorted(step for step in steps if step - 1 not in steps)


def test_each_fit_has_its_own_traces_and_layers(tmp_path):
    recorded(tmp_path, "tf2", SCRIPT, "fit", tmp_path, 200)
    whole = report(tmp_path)
    where = line_of(SCRIPT, "model.fit(")
    assert [
        (fit["where"], fit["epochs"], fit["steps"], fit["batch_size"]) for fit in whole["fits"]
    ] == [(where, 5, 100, 64)] * 2
    assert every(
        fit[key] > 0 for fit in whole["fits"] for key in ("compile_s", "evaluation_s", "save_s")
    )
    assert len(moments(whole)) >= 8 and {step // 50 for step in moments(whole)} == {0, 1, 2, 3}
    assert whole["saves"][0]["step"] + 1 in moments(whole)
    for number, width in ((1, 64), (2, 1024)):
        dense = rows(report(tmp_path, "--fit", number))["sequential/dense"]
        assert (dense["parameters"], dense["flops"]) == (257 * width, 2 * 64 * 256 * width)
        assert dense["optimizer_us"] > 0


def test_a_loop_without_layers_resumes_and_is_then_run_afresh(tmp_path):
    logs = tmp_path / "logs"
    for last in (130, 160):
        recorded(logs, "tf2", SCRIPT, "loop", tmp_path / "checkpoints", last)
    run = report(logs)
    assert [(one["step"], one["repeated_steps"]) for one in run["restarts"]] == [(100, 30)]
    assert (run["steps"]["count"], run["notices"]) == (160, [])
    assert {"downtime", "repeated"} < {part["id"] for part in run["budget"]["parts"]}
    lines = [line_of(SCRIPT, text) for text in ("step(tf.constant", "tape.gradient(")]
    assert [fit["where"] for fit in run["fits"]] == lines
    for number in (1, 2):  # a function, and then eager code
        fit = report(logs, "--fit", number)
        found = rows(fit)
        assert fit["attributed"] > 0.9 and found["out"]["backward_us"] > 0
        wide = found["wide"]
        assert (wide["parameters"], wide["flops"]) == (256 * 1024, 2 * 64 * 256 * 1024)
        assert min(wide["forward_us"], wide["backward_us"], wide["optimizer_us"]) > 0
        assert found[line_of(SCRIPT, "tf.tanh(")]["backward_us"] > 0

    recorded(logs, "tf2", SCRIPT, "loop", tmp_path / "other", 20, options=["--budget", "0.01%"])
    afresh = report(logs)
    assert (afresh["steps"]["count"], afresh["traces"], len(afresh["notices"])) == (20, [], 1)
    assert "No trace could be taken within a budget of 0.01%" in afresh["hints"][0]["text"]
    assert report(f"{logs}@1")["steps"]["count"] == 160


def test_a_graph_without_name_scopes_has_rows_for_its_variables_and_lines(tmp_path):
    recorded(tmp_path, "tf1", "unscoped.py")
    run = report(tmp_path)
    wide = rows(run)["wide"]
    assert (wide["parameters"], wide["flops"]) == (256 * 512, 2 * 32 * 256 * 512)
    assert (wide["output_shape"], wide["dtype"]) == ([32, 512], "float32")
    assert min(wide["forward_us"], wide["backward_us"], wide["optimizer_us"]) > 0
    assert rows(run)[line_of("unscoped.py", "tf.tanh(")]["backward_us"] > 0
    assert rows(run)["momentum"]["forward_us"] > 0 and "my_opt" not in rows(run)
    assert (run["attributed"] > 0.9, run["steps"]["batch_size"]) == (True, 32)
