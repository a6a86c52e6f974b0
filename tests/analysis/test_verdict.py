"""What is said when no fault shows, and what a failing rule costs."""

import re

import pytest

from tb_steptime.diagnosis import REMEDIES
from tests.builders import (
    US0,
    EventFile,
    command,
    faults,
    line_samples,
    ns,
    recorded,
    report,
    run_metadata,
    save_records,
    timed,
)


def scalars(directory, pauses):
    log, time = EventFile(directory), 0
    for step in range(200):
        log.scalar(time := time + 1 + pauses.get(step, 0), step)
    return report(directory)


def test_a_stall_shows_in_plain_scalars(tmp_path):
    (found,) = scalars(tmp_path, {120: 300})["findings"]
    assert (found["id"], found["severity"], found["cost_s"]) == (
        "stalls",
        "fault",
        pytest.approx(300),
    )
    assert "at step 120" in found["evidence"]


def test_regular_pauses_in_plain_scalars_may_be_evaluations(tmp_path):
    (found,) = scalars(tmp_path, dict.fromkeys(range(40, 200, 40), 20))["findings"]
    assert (found["severity"], "every 40 steps" in found["evidence"]) == ("info", True)


def test_scalars_alone_are_too_little(tmp_path):
    verdict = scalars(tmp_path, {})["verdict"]
    assert (verdict["state"], verdict["code"].split()[:2]) == (
        "too-little",
        ["tb-steptime", "record"],
    )


def test_a_run_that_is_mostly_unlogged_is_too_little(tmp_path):
    log = EventFile(tmp_path)
    for step in range(20):
        log.trace(step * 0.02, step)
    assert "of the time is not in the logs" in report(tmp_path)["verdict"]["text"]


def test_a_file_with_a_bracket_is_too_little(tmp_path):
    (tmp_path / "trace.json").write_text("[")
    _, out, err = command("report", tmp_path)
    assert "No fault" not in out and ("Too little is logged to judge" in out or "trace.json" in err)


@pytest.mark.parametrize(("steps", "state"), [(5, "too-little"), (50, "no-fault")])
def test_no_fault_needs_enough_steps_and_lists_what_was_not_checked(tmp_path, steps, state):
    recorded(tmp_path, [0.1] * steps)
    verdict = report(tmp_path)["verdict"]
    assert verdict["state"] == state
    assert (
        "input-bound"
        in {one["reason"]: one["ids"] for one in verdict["unchecked"]}["no traced step"]
    )
    text = " ".join(command("report", tmp_path)[1].split())
    count = sum(len(one["ids"]) for one in verdict["unchecked"])
    (sentence,) = re.findall(rf"{count} of the \d+ checks could not run without [^.]*\.", text)
    assert "a traced step" in sentence and "input-bound" not in text


def test_no_fault_does_not_stand_bare_above_a_large_cost(tmp_path):
    saves = [record for n in range(3) for record in save_records(n, 1.1 + 9 * n, 0.01 if n else 8)]
    recorded(tmp_path, [0.1] * 200, [8] + [0] * 199, saves)
    run = report(tmp_path)
    assert faults(run) == [] and "The largest cost, 8.0 s," in run["verdict"]["text"]


def test_a_crash_ranks_above_a_costlier_fault(tmp_path):
    crash = {
        "type": "crash",
        "time": ns(40),
        "error": "KeyError: 'x'",
        "where": "t.py:3",
        "step": 39,
    }
    samples = line_samples(1, 40, ("gap", 36, "t.py:2", "python"))
    recorded(tmp_path, [0.1] * 40, [0.9] * 40, [crash, samples])
    run = report(tmp_path)
    assert (faults(run), run["verdict"]["state"]) == (["crash", "python-gap"], "crashed")


def test_a_rule_that_fails_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setitem(REMEDIES, "slowdown", REMEDIES["slowdown"]._replace(find=lambda *_: 1 / 0))
    recorded(
        tmp_path, [0.1] * 40, [0.9] * 40, [line_samples(1, 40, ("gap", 36, "t.py:2", "python"))]
    )
    run = report(tmp_path)
    assert faults(run) == ["python-gap"]
    (failed,) = (one for one in run["verdict"]["unchecked"] if "ZeroDivisionError" in one["reason"])
    assert failed["ids"] == ["slowdown"]


def test_a_hot_layer_has_no_heavier_sibling(tmp_path):
    times = {"net/block/a": 12, "net/block/b": 12, "net/block/c": 12, "net/head": 22}
    times |= {f"net/small_{n}": 7 for n in range(6)}
    ops = [(f"{name}/x", "Mul", 100 * n, us) for n, (name, us) in enumerate(times.items())]
    (tmp_path / "t.pb").write_bytes(run_metadata(US0, ops).SerializeToString())
    assert report(tmp_path)["findings"][0]["subject"] == "net/block"


def test_growth_on_a_line_with_several_calls_blames_the_line(tmp_path):
    growth = {"type": "growth", "time": ns(2), "what": "ops", "added": 900, "steps": 9}
    growth |= {"where": "t.py:9", "function": "argmax", "functions": ["argmax", "cast"]}
    recorded(tmp_path, [0.1] * 40, more=[growth])
    found = report(tmp_path)["findings"][0]
    assert found["summary"].startswith("t.py:9 adds") and found["fix_code"] is None


def search(directory, graphs, passes):
    """Eight ever slower fits, during each of which one line adds ops to the given graph."""
    more, start = [], 1
    for n, graph in enumerate(graphs):
        fit = {"type": "fit_begin", "start": ns(start), "program": n, "model": f"net{n}"}
        start += n + 1
        growth = {"type": "growth", "time": ns(start), "what": "ops", "where": "t.py:9"}
        growth |= {"added": passes, "steps": passes, "graph": graph}
        more += [fit, growth, {"type": "fit_end", "time": ns(start - 0.01)}]
    recorded(directory, [0.099] * 360, [0.001] * 360, more=more)
    return [one["subject"] for one in report(directory)["findings"] if one["id"] == "graph-growth"]


@pytest.mark.parametrize(
    ("graphs", "passes", "subjects"),
    [
        ([0] * 8, 1, ["models in one graph"]),
        ([None] * 8, 1, ["models in one graph"]),  # a log that does not number its graphs
        (range(8), 1, []),
        (range(8), 20, ["t.py:9"]),
    ],
)
def test_models_pile_up_only_in_a_graph_that_they_share(tmp_path, graphs, passes, subjects):
    assert search(tmp_path, graphs, passes) == subjects


def test_short_passes_and_gaps_that_no_sample_caught_are_not_passed_over(tmp_path):
    made = [timed("iterator", 1.1 + n, 0.01, where="t.py:2", called="__iter__") for n in range(60)]
    samples = line_samples(1, 60, ("gap", 54, "t.py:2", "iterator"))
    recorded(tmp_path / "passes", [0.1] * 60, [0.9] * 60, [samples, *made])
    recorded(tmp_path / "brief", [0.001] * 2000, [0.004] * 2000, [line_samples(1, 10)])
    for run, word in (("passes", "repeat"), ("brief", "span")):
        found = report(tmp_path / run)["findings"][0]
        assert (found["id"], found["severity"], word in found["fix"]) == (
            "python-gap",
            "fault",
            True,
        )


@pytest.mark.parametrize(("own", "found"), [(0, ["memory-growth"]), (10**8, [])])
def test_the_recorders_memory_is_not_the_scripts(tmp_path, own, found):
    samples = [
        {"type": "sample", "time": ns(3 + n), "rss_bytes": (3 + n) * 10**8, "own_bytes": n * own}
        for n in range(16)
    ]
    recorded(tmp_path, [1] * 20, more=samples)
    assert [finding["id"] for finding in report(tmp_path)["findings"]] == found
