"""The wall clock by the user's lines."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tb_steptime
from tb_steptime.model.intervals import intersection, without
from tests.builders import command, line_samples, recorded, report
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
