"""From each op of the layer table to its spans, in every trace of the corpus."""

import random
from typing import get_args

import polars as pl
import pytest

from tb_steptime import load
from tb_steptime.analysis import layers
from tb_steptime.analysis.selection import sample
from tb_steptime.analysis.timeline import Sought
from tb_steptime.model.roles import Role
from tests.builders import US0, timeline, write_trace
from tests.plugin.serving import serve
from tests.support import CORPUS, ROOT, shared

TRACED = [*CORPUS.glob("tf?/*"), CORPUS / "onnx", *(ROOT / "demo_logs").glob("*loop")]


def ops_of(run, group):
    for row in layers.table(run, grouping=group).rows:
        for op in layers.table(run, grouping=group, inside=row.name).rows:
            if not op.name.startswith("(") and (op.executions or op.kernels):
                yield row.name, op


def check_every_op(run):
    chosen = sample(run)
    spans = pl.concat(run.spans.of_windows(chosen.windows["window"]))
    ops = list(ops_of(run, "layer"))
    for row, op in ops:
        mine = spans.filter(Sought(op=op.name, row=row).among(run)[1])
        assert len(mine) == round((op.executions + op.kernels) * chosen.steps), (row, op.name)
        if chosen.pauses is None:
            time = mine.filter(pl.col("role") != Role.LAUNCH)["duration"].sum()
            assert time / 1000 / chosen.steps == pytest.approx(op.op_us), (row, op.name)
    return len(ops)


def check_the_routes(get, run):
    counted = set(sample(run).windows["number"])
    for group in get_args(layers.Grouping):
        ops = list(ops_of(run, group))
        for row, op in random.Random(group).sample(ops, min(len(ops), 3)):
            asked = {"run": run.name, "op": op.name, "row": row, "by": group}
            span = get("find", **asked)
            assert span["name"] == op.name and span["step"] in counted
            assert group == "class" or span[group] == row
            shown = {"from": span["start"], "to": span["start"] + span["duration"], "resolution": 0}
            drawn = get("timeline", **asked, **shown)
            lit = {
                (id, drawn["strings"][name])
                for lane in drawn["lanes"]
                for id, name, match in zip(lane["span"], lane["name"], lane["match"], strict=True)
                if match
            }
            assert (span["id"], op.name) in lit and {name for _, name in lit} == {op.name}


def traced_runs(path):
    return [one._tables for one in load(path) if len(one._tables.windows)]


@pytest.mark.parametrize("path", sorted(TRACED), ids=lambda path: path.name)
def test_each_op_leads_to_the_spans_that_it_counts(path):
    get = serve(path)
    runs = traced_runs(path)
    assert sum(map(check_every_op, runs))
    for run in runs:
        check_the_routes(get, run)


def test_each_op_of_other_peoples_traces_leads_to_the_spans_that_it_counts():
    files = [*shared("corpus/public").glob("*/*.*"), *shared("corpus/gpu-jobs").glob("*")]
    checked = 0
    for path in files:
        if path.suffix != ".md":
            for run in traced_runs(path):
                checked += check_every_op(run)
                check_the_routes(serve(path), run)
    assert checked > 1000


def test_an_op_is_not_taken_for_one_whose_name_contains_its_own(tmp_path):
    ops = [("a/Add_1", "Add", 0, 5), ("b/a/Add", "Add", 10, 5), ("a/Add", "Add", 20, 5)]
    write_trace(tmp_path / "run/timeline_1.json", timeline(US0, ops))
    found = serve(tmp_path)("find", run="run", op="a/Add", row="a")
    assert (found["name"], found["matches"]) == ("a/Add", 1)
