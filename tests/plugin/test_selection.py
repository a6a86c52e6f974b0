"""Every route means the same steps by a selection."""

import json
from itertools import pairwise

import numpy as np
import pytest

from tests.builders import EventFile, recorded, report, save_records
from tests.perfetto_engine import summary
from tests.plugin.serving import serve
from tests.support import ROOT

DEMO = ROOT / "demo_logs"


@pytest.fixture(scope="module")
def demo():
    return serve(DEMO)


def between(start, end):
    return {"from": start, "to": end}


def downloaded_steps(get, run, **arguments):
    events = json.loads(get("trace", run=run, **arguments))["traceEvents"]
    return sum(event.get("cat") == "Step" for event in events)


@pytest.mark.parametrize("run", ["healthy", "pytorch_loop", "starved_input", "gpflow_timelines"])
def test_one_step_is_one_step_everywhere(demo, run):
    step = demo("steps", run=run)["traced"][-2]
    margin = (step["end"] - step["start"]) / 5
    for more in (0, margin, -2 * margin):
        chosen = between(step["start"] - more, step["end"] + more)
        found = demo("summary", run=run, **chosen)
        assert (found["first"], found["last"], found["traces"]) == (step["number"],) * 2 + (1,)
        assert f"step {step['number']}." in demo("layers", run=run, **chosen)["note"]
        assert downloaded_steps(demo, run, **chosen) == 1


@pytest.mark.parametrize("run", ["fine_tuning", "slow_first_save", "pytorch_loop", "starved_input"])
def test_the_budgets_of_pieces_add_up_to_the_whole(demo, run):
    whole = demo("overview", run=run)["budget"]
    edges = np.linspace(0, whole["total_s"], 8)
    sums = dict.fromkeys((part["id"] for part in whole["parts"]), 0)
    for start, end in pairwise(edges):
        piece = demo("summary", run=run, **between(start, end))["budget"]
        assert sum(part["seconds"] for part in piece["parts"]) == pytest.approx(end - start)
        for part in piece["parts"]:
            sums[part["id"]] += part["seconds"]
    expected = {part["id"]: part["seconds"] for part in whole["parts"]}
    assert sums == pytest.approx(expected, abs=0.01 * whole["total_s"])


def test_the_statistics_are_those_of_the_selected_steps(tmp_path):
    recorded(tmp_path / "run", [0.01] * 100 + [0.03] * 20, gaps=[0] * 120)
    found = serve(tmp_path)("summary", run="run", **between(2.004, 2.31))
    assert (found["first"], found["last"], found["steps"]["count"]) == (100, 109, 10)
    assert found["steps"]["median_s"] == pytest.approx(0.03)


def test_the_pipeline_says_when_its_step_is_outside_the_selection(demo):
    assert "nearest" in demo("pipeline", run="starved_input", **between(0, 0.01))["note"]


@pytest.mark.parametrize("align", ["keep", "pack", "overlay"])
@pytest.mark.parametrize("run", ["pytorch_loop", "gpflow_timelines"])
def test_perfetto_opens_each_download(demo, tmp_path, run, align):
    *_, first, last = demo("steps", run=run)["traced"]
    found = []
    for form in ("json", "json.gz", "pftrace"):
        chosen = between(first["start"], last["end"])
        (tmp_path / form).write_bytes(demo("trace", run=run, format=form, align=align, **chosen))
        found.append(summary(tmp_path / form))
    assert [one["errors"] for one in found] == [{}] * 3
    assert found[0]["slices"] == found[1]["slices"] == found[2]["slices"] > 100


def test_the_table_of_runs_has_each_runs_own_figures(demo):
    while "pending" in [row["state"] for row in demo("run_table")["rows"]]:
        pass
    for row in demo("run_table")["rows"]:
        whole = demo("overview", run=row["name"])
        while whole["progress"]:
            whole = demo("overview", run=row["name"])
        assert (row["steps"], row["budget"]) == (whole["steps"], whole["budget"])
        faults = [one["summary"] for one in whole["findings"] if one["severity"] == "fault"]
        assert row["finding"] == [*faults, whole["verdict"]["text"]][0]


@pytest.mark.parametrize(("opened", "numbers"), [(0, [1, 2, 3, 4]), (11.99, [2, 3, 4])])
def test_keras_summaries_give_epoch_times(tmp_path, opened, numbers):
    log = EventFile(tmp_path / "run/train", start=opened)
    for epoch, time in enumerate([12, 20, 28, 38]):
        log.scalar(time, epoch, "epoch_loss")
    epochs = serve(tmp_path)("overview", run="run")["logged_epochs"]
    assert [one["number"] for one in epochs] == numbers
    assert [one["end"] - one["start"] for one in epochs][-3:] == pytest.approx([8, 8, 10])


def test_a_hint_names_the_directory_that_is_open(tmp_path):
    EventFile(tmp_path / "my run")
    codes = {hint["code"] for hint in report(tmp_path)["hints"]} - {None}
    assert codes == {f"tb-steptime record --logdir '{tmp_path}/my run' -- python train.py"}


def test_a_failed_save_has_its_reason(tmp_path):
    recorded(
        tmp_path, [0.01] * 30, more=save_records(1, 1.1, 0.005, error="OSError: [Errno 28] full")
    )
    assert report(tmp_path)["saves"][0]["error"] == "OSError: [Errno 28] No space left on device"
