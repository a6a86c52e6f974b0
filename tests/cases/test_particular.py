"""What single stored logs must show beyond their first finding."""

import pytest

from tb_steptime.analysis import pipeline
from tb_steptime.analysis.layers import ROLE, with_ops
from tb_steptime.formats.io.reading import Limits
from tb_steptime.model.roles import Role
from tb_steptime.runs import read_runs
from tests.builders import command, report
from tests.cases.packing import LOGS, archive
from tests.cases.table import CASES, TESTS
from tests.recorder.harness import line_of, logs_in
from tests.support import every


@pytest.mark.parametrize(
    ("pipeline", "function", "ms"),
    [
        ("edge", "slow", 30),
        ("wide", "serial", 10),
        ("interleave", "slow", 30),
        ("generator", "generate", 30),
    ],
)
def test_a_pipelines_bottleneck(stored, pipeline, function, ms):
    name = f"pipelines/{pipeline}"
    logdir, line = stored(name).trial().logdir, line_of(CASES[name].script, f"def {function}(")
    whole = report(logdir, "--steps", "20:")  # after Python has collected the garbage of start-up
    (stage,) = [stage for stage in whole["pipeline"]["stages"] if stage["bottleneck"]]
    assert (stage["function"], stage["where"]) == (function, line)
    assert ms * 900 < stage["own_us"] < ms * 1000 + 4500  # a sleep overruns on a busy machine

    names = {stage["id"]: stage["function"] for stage in whole["pipeline"]["stages"]}
    for trace in whole["traces"][:6]:
        single = report(logdir, "--steps", f"{trace['step']}:{trace['step']}")["pipeline"]
        assert {
            stage["id"]: stage["function"] for stage in single["stages"]
        }.items() <= names.items()


def test_a_crash_comes_first_with_its_step_and_line(stored):
    name = "everyday/crashed_run"
    logdir = stored(name).trial().logdir
    first = command("report", logdir)[1].splitlines()[2:4]
    assert first[0] == f"Fault: crash at {line_of(CASES[name].script, 'raise RuntimeError')}"
    assert every(text in first[1] for text in ("after step 20", "RuntimeError"))
    slowest = command("report", logdir, "--format", "csv", "--table", "code")[1].splitlines()
    (row,) = (row for row in slowest if "time.sleep(3)" in row)
    assert float(row.rpartition(",")[2]) == pytest.approx(3, rel=0.1)


def test_a_step_that_is_already_bound_is_not_told_to_bind(stored):
    cured = stored("frameworks/field/nnx_growth_model").trial("cured")
    (log,) = logs_in(cured.logdir)
    rows = [row for record in log.all("lines") for row in record["rows"]]
    assert ("splitting", "cached") in {(row[4], row[8]) for row in rows}
    assert [one.id for one in cured.run.findings if "cached_partial" in (one.fix_code or "")] == []


@pytest.mark.xfail(strict=True, reason="padding is counted only in PyTorch")
def test_padding_in_tensorflow(stored):
    assert [one.id for one in stored("threads/short_texts").trial().faults] == ["padding"]


def test_each_script_is_a_case_and_the_logs_are_small():
    folders = ("field", "healthy", "everyday", "threads")
    scripts = {path for folder in folders for path in TESTS.glob(f"*/scripts/{folder}/*.py")}
    assert scripts - {case.script for case in CASES.values()} == set()
    archives = set(LOGS.rglob("*.xz"))
    assert archives == set(map(archive, CASES))
    assert sum(path.stat().st_size for path in archives) < 8e6


def test_a_map_is_the_bottleneck_also_if_the_trace_lacks_its_ops(stored, monkeypatch):
    def without_functions(*arguments):
        return with_ops(*arguments).filter(ROLE != Role.FUNCTION)

    monkeypatch.setattr(pipeline, "with_ops", without_functions)
    logs = stored("field/map_before_batch").folder / "plain/logs"
    (run,), _ = read_runs([str(logs)], None, Limits())
    assert pipeline.pipeline(run).slowest.function == "parse"
