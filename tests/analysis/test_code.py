"""The wall clock by the user's lines."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tb_steptime
from tb_steptime.model.intervals import intersection, without
from tests.builders import command, line_samples, recorded, report, timed
from tests.support import ROOT

TEXT = "rows = read(a<b>c)"


@pytest.fixture
def logs(tmp_path):
    """1 s of start-up, then 20 steps of 0.1 s. After each of the last ten, 0.3 s of Python."""
    more = [
        line_samples(0, 1, ("gap", 1, "t.py:1", "importing")),
        # The samples overstate the steps, as those of a real run do.
        line_samples(1, 1, ("train", 1.2, "t.py:5", "ops", "fit")),
        line_samples(
            2, 4, ("train", 1.5, "t.py:5", "ops", "fit"), ("gap", 2.5, "t.py:8", "python")
        ),
        {"type": "source", "lines": {"t.py:8": TEXT}},
    ]
    recorded(tmp_path, [0.1] * 20, [0] * 10 + [0.3] * 10, more)
    return tmp_path


def seconds(run):
    return {line["where"]: line["seconds"] for line in run["code"]["lines"]}


def test_samples_only_share_out_what_was_timed(logs):
    assert seconds(report(logs)) == pytest.approx({"t.py:8": 3, "t.py:5": 2, "t.py:1": 1})


def test_it_follows_the_selection(logs):
    assert seconds(report(logs, "--steps", "0:9")) == pytest.approx({"t.py:5": 1})
    assert seconds(report(logs, "--steps", "15:19")) == pytest.approx(
        {"t.py:5": 0.5, "t.py:8": 1.2}
    )


def test_a_rare_stall_does_not_get_the_time_of_gaps_too_brief_to_sample(tmp_path):
    gaps = [1 if n == 500 else 0.002 for n in range(1000)]
    recorded(tmp_path, [0.01] * 1000, gaps, [line_samples(1, 13, ("gap", 1, "t.py:8", "python"))])
    assert seconds(report(tmp_path, "--steps", "0:999"))["t.py:8"] == pytest.approx(1)


def nested_calls(directory):
    """Ten steps that run a model, the last five each followed by an evaluation that runs it too."""
    frames = {
        "step": [None, ["<module>", "t.py", 20, True]],
        "eval": [None, ["<module>", "t.py", 22, True]],
        "loop": ["eval", ["estimate_loss", "t.py", 11, True]],
        "call": ["loop", ["Module._call_impl", "torch/module.py", 7, False]],
        "a": ["step", ["Net.forward", "t.py", 5, True]],
        "b": ["call", ["Net.forward", "t.py", 5, True]],
        "read": ["eval", ["estimate_loss", "t.py", 10, True]],
        "load": ["read", ["load", "kit/io.py", 1, False]],
        "pass": ["load", ["_load", "kit/io.py", 2, False]],
        "open": ["pass", ["decode", "kit/io.py", 3, False]],
        "size": ["load", ["resize", "kit/io.py", 4, False]],
    }

    def row(during, seconds, line, stack):
        return during, seconds, f"t.py:{line}", "library", None, None, None, None, stack

    evaluation = row("gap", 2, 5, "b"), row("gap", 2, 10, "open"), row("gap", 1, 10, "size")
    more = [
        {"type": "frames", "frames": frames},
        line_samples(0, 1, row("gap", 1, 1, None)),
        line_samples(1, 2, row("train", 2, 5, "a")),
        line_samples(3, 7, row("train", 2, 5, "a"), *evaluation),
        {"type": "source", "lines": {"t.py:22": "estimate_loss()"}},
    ]
    recorded(directory, [0.4] * 10, [0] * 5 + [1] * 5, more)
    return directory


@pytest.fixture
def nested(tmp_path):
    return nested_calls(tmp_path)


def tree(run):
    return [
        (one["depth"], one["where"] if one["is_yours"] else one["function"], round(one["seconds"]))
        for one in run["code"]["calls"]
    ]


def test_a_call_has_the_time_of_all_that_it_calls(nested):
    run = report(nested)
    assert tree(run) == [
        (0, "t.py:22", 5),
        (1, "t.py:10", 3),
        (2, "load", 3),
        (3, "_load", 2),
        (4, "decode", 2),
        (3, "resize", 1),
        (1, "t.py:11", 2),
        (2, "t.py:5", 2),
        (0, "t.py:20", 4),
        (1, "t.py:5", 4),
        (0, "t.py:1", 1),
    ]
    assert seconds(run) == pytest.approx({"t.py:5": 6, "t.py:10": 3, "t.py:1": 1}, rel=1e-3)


def test_the_tree_follows_the_selection(nested):
    assert tree(report(nested, "--steps", "0:4")) == [(0, "t.py:20", 2), (1, "t.py:5", 2)]


def test_the_text_has_a_tree_unless_it_would_repeat_the_lines(nested, tmp_path_factory):
    text = command("report", nested, "--full")[1].partition("Call tree")[2]
    assert "estimate_loss()" in text and "\n      resize" in text
    bare = tmp_path_factory.mktemp("bare")
    recorded(bare, [0.1] * 20, more=[line_samples(1, 2, ("train", 2, "t.py:5", "ops"))])
    assert (
        "Call tree" not in command("report", bare, "--full")[1]
        and report(bare)["code"]["calls"] == []
    )


FETCH = ["_MapDatasetFetcher.fetch", "torch/fetch.py", 1, False]


@pytest.mark.parametrize(
    ("names", "function", "call"),
    [
        (["*Rows.__getitem__", "np.load"], "Rows.__getitem__", "np.load"),
        (["Items.__getitem__", "Stage.__call__", "Stage._run", "decode", "open"], "decode", "open"),
        (["Compose.__call__", "Resize.forward", "resize"], "Resize.forward", "resize"),
        (["Collator.__call__", "pad"], "Collator.__call__", "pad"),
    ],
)
def test_a_slow_loader_has_its_function_and_call(tmp_path, names, function, call):
    frames = [[name.lstrip("*"), "data.py", 3, name.startswith("*")] for name in names]
    stacks = timed("stacks", 1, 2, during="input", stacks=[[[FETCH, *frames], 10**9]])
    versions = {"type": "frameworks", "versions": {"torch": "2.13.0"}, "backend": "torch"}
    recorded(tmp_path, [0.1] * 20, more=[stacks, versions], input_ns=[5 * 10**7] * 20)
    stage = report(tmp_path)["pipeline"]["stages"][1]
    assert (stage["function"], stage["ops"][0]["type"]) == (function, call)
    assert f"{function} data.py:3, in {call}" in command("report", tmp_path, "--full")[1]


def test_a_launchers_time_is_start_up_as_in_the_budget(tmp_path):
    recorded(tmp_path, [], idle=12)
    recorded(tmp_path, [0.1] * 20, task="worker:0", pid=2, start=10, born={"parent": 1})
    rest = report(tmp_path)["code"]["lines"][-1]["activities"][0]
    assert rest == {"label": "Start-up and compile", "seconds": pytest.approx(10)}


def test_a_notebook_shows_the_run_with_source_as_text(logs):
    (run,) = tb_steptime.load(logs)
    page = run._repr_html_()
    assert "Your code" in page and "a&lt;b&gt;c" in page and "<b>" not in page
    assert page.startswith('<div class="tex2jax_ignore mathjax_ignore">')  # "$x$" is no formula
    assert run.lines.row(0)[:3] == ("t.py:8", TEXT, "Your own Python")
    assert tb_steptime.StepTimeCallback(logs)._repr_html_() == page
    assert tb_steptime.StepTimeCallback(logs / "nothing")._repr_html_() is None


def test_an_html_report_says_that_it_holds_source(logs, tmp_path_factory):
    bare = tmp_path_factory.mktemp("bare")
    recorded(bare, [0.1] * 20)
    said = [
        "holds lines of the training script" in command("report", d, "--format", "html")[1]
        for d in (logs, bare)
    ]
    assert said == [True, False]


@pytest.mark.parametrize(
    "log", sorted(ROOT.glob("tests/recorder/frozen/*/*")), ids=lambda log: log.name
)
def test_it_adds_up_in_logs_of_every_release(log):
    run = report(log)
    assert sum(seconds(run).values()) == pytest.approx(run["duration_s"])
    assert [one for one in run["verdict"]["unchecked"] if "failed" in one["reason"]] == []


SPANS = st.lists(st.tuples(st.integers(0, 50), st.integers(1, 9)), max_size=6)


@given(SPANS, SPANS)
def test_intersection_and_difference(one, other):
    def arrays(spans):
        start, length = np.array(spans, dtype=np.int64).reshape(-1, 2).T
        return start, start + length

    def points(spans):
        return sorted(
            point for start, end in zip(*spans, strict=True) for point in range(start, end)
        )

    a, b = set(points(arrays(one))), set(points(arrays(other)))
    assert points(intersection(arrays(one), arrays(other))) == sorted(a & b)
    assert points(without(arrays(one), arrays(other))) == sorted(a - b)
