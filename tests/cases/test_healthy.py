"""Stored logs of healthy scripts of many shapes, on a quiet machine and on a busy one."""

import pytest

from tests.builders import command, report
from tests.cases.outcomes import check_speaks_only_of_its_framework
from tests.cases.table import HEALTHY


def check_lines(run):
    lines = run["code"]["lines"]
    assert sum(line["seconds"] for line in lines) == pytest.approx(run["duration_s"])
    assert sum(line["seconds"] for line in lines if line["text"]) > 0.75 * run["duration_s"]
    labels = [one["label"] for line in lines for one in line["activities"]]
    assert labels and not any(label.endswith(("fit", "fit_generator")) for label in labels)


def check_layers(layers):
    compute = layers.filter(layers["kind"].is_in(["layer", "compute"]))
    assert compute.filter(kind="layer")["op_us"].sum() >= 0.9 * compute["op_us"].sum()
    assert compute.filter(kind="layer")["optimizer_us"].sum() > 0.5 * compute["optimizer_us"].sum()


@pytest.mark.parametrize("name", HEALTHY)
def test_no_fault_is_found(stored, name):
    logs = stored(name)
    for variant in HEALTHY[name].variants:
        assert [finding.summary for finding in logs.trial(variant).faults] == []
    trial = logs.trial()
    found = report(trial.logdir)
    assert found["verdict"]["state"] == ("no-fault" if trial.trained >= 12 else "too-little")
    assert [one for one in found["verdict"]["unchecked"] if "failed" in one["reason"]] == []
    kind = name.partition("/")[0]
    if kind == "workloads":
        check_layers(trial.run.layers)
    elif kind == "frameworks":
        assert command("report", trial.logdir)[1].count("No fault found") == 1
        assert len(trial.run.steps.filter(kind="train", traced=True)) >= 3
        check_speaks_only_of_its_framework(trial)
    elif kind != "sized":
        check_lines(found)
