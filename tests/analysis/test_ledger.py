"""Each second stands in the ledger once, and is claimed at most once."""

import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tb_steptime
from tb_steptime.analysis.selection import Stretch
from tb_steptime.ledger.budget import budget
from tb_steptime.views.code import code
from tests.builders import faults, line_samples, recorded, report, save_records, timed

SECONDS = st.integers(0, 3000).map(lambda ms: ms / 1000)
ACTIVITIES = ["python", "input", "compiling", "collecting", "copying", "summaries", "ops"]
SAMPLE = st.tuples(
    st.sampled_from(["train", "gap", "eval", "input", "save"]),
    SECONDS,
    st.sampled_from([None, "t.py:1", "t.py:2"]),
    st.sampled_from(ACTIVITIES),
)
RANK = st.fixed_dictionaries(
    {
        "steps": st.lists(
            st.tuples(st.sampled_from(["train", "train", "eval", "input"]), SECONDS, SECONDS),
            max_size=25,
        ),
        "events": st.lists(
            st.tuples(st.sampled_from(["save", "compile", "overhead"]), st.floats(0, 1), SECONDS),
            max_size=8,
        ),
        "periods": st.lists(st.lists(SAMPLE, max_size=4), max_size=5),
    }
)


def write(directory, index, steps, events, periods):
    """Saves, compiles and the recorder's work overlap the steps and each other."""
    life = 1 + sum(step + gap for _, step, gap in steps)
    more = [line_samples(n * life / 5, life / 5.001, *rows) for n, rows in enumerate(periods)]
    for n, (kind, share, seconds) in enumerate(events):
        start, seconds = share * life, min(seconds, (1 - share) * life)
        facts = {"function": "f", "count": n + 1} if kind == "compile" else {"what": "trace"}
        more += (
            save_records(n, start, seconds)
            if kind == "save"
            else [timed(kind, start, seconds, **facts)]
        )
    kinds, durations, gaps = ([row[at] for row in steps] for at in range(3))
    recorded(directory, durations, gaps, more, f"worker:{index}", pid=index + 1, kind=kinds)
    return life


@settings(max_examples=60, deadline=None, derandomize=True, phases=[Phase.generate])
@given(st.lists(RANK, min_size=1, max_size=3), st.floats(0, 1), st.floats(0, 1))
def test_it_adds_up_to_each_ranks_wall_clock(tmp_path_factory, ranks, one, other):
    directory = tmp_path_factory.mktemp("ranks")
    lives = [write(directory, index, **rank) for index, rank in enumerate(ranks)]
    (run,) = tb_steptime.load(directory)
    tables = run._tables
    others = [lives[p.born.pid - 1] for p in tables.processes if not p.main]
    totals = (
        run.ledger.group_by("rank", maintain_order=True).agg(pl.sum("seconds"))["seconds"].to_list()
    )
    assert totals == pytest.approx([max(lives), *others], abs=1e-5)
    assert run.ledger["seconds"].min() >= 0

    start, end = sorted(share * max(lives) for share in (one, other))
    parts, lines = (
        budget(tables, Stretch(start, end)).parts,
        code(tables, Stretch(start, end)).lines,
    )
    for rows in (parts, lines):
        assert sum(row.seconds for row in rows) == pytest.approx(end - start, abs=1e-5)

    assert sum(finding.cost_s for finding in run.findings) <= max(lives)
    assert [each for each in run.verdict.unchecked if "failed" in each.reason] == []


def test_a_second_that_two_causes_fit_is_claimed_once(tmp_path):
    """A copy in each gap, which grows: it is also Python between steps, and a slowdown."""
    gaps = [n / 500 for n in range(100)]
    thirds = [(1, 0, 33), (1 + 3.3 + sum(gaps[:33]), 33, 100)]
    more = [
        line_samples(
            at, (b - a) / 10 + sum(gaps[a:b]), ("gap", sum(gaps[a:b]), "t.py:8", "copying")
        )
        for at, a, b in thirds
    ]
    recorded(tmp_path, [0.1] * 100, gaps, more)
    run = report(tmp_path)
    assert faults(run) == ["copies"] and len(run["findings"]) == 1
    assert run["findings"][0]["cost_s"] == pytest.approx(sum(gaps[:-1]))
    assert "It grows" in run["findings"][0]["evidence"]


def test_a_minor_cause_does_not_hide_a_fault(tmp_path):
    """Evaluation takes 44% in all, and a line of it 30%."""
    steps = {"kind": ["train", "eval", "eval"] * 40, "name": ["step", "validate", "validate"] * 40}
    samples = line_samples(1, 40, ("gap", 12, "t.py:8", "python"))
    recorded(tmp_path, [0.56, 0.07, 0.07] * 40, [0, 0.3, 0] * 40, [samples], **steps)
    assert [(one["id"], one["where"]) for one in report(tmp_path)["findings"]] == [
        ("python-gap", "t.py:8")
    ]


def test_a_jump_names_the_line_that_jumped(tmp_path):
    def half(start, backward):
        rows = ("train", 5, "t.py:3", "forward"), ("train", backward, "t.py:4", "backward")
        return line_samples(start, 5 + backward, *rows)

    recorded(tmp_path, [0.1] * 100 + [0.25] * 100, [0] * 200, [half(1, 5), half(11, 20)])
    (found,) = report(tmp_path)["findings"]
    assert (found["id"], found["severity"], found["where"]) == ("slowdown", "fault", "t.py:4")
    assert "t.py:4 from 50.0 ms to 200 ms" in found["evidence"]
