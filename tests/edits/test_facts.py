"""A patch is made only if the facts allow it. These ask for one directly, whatever the timings."""

from pathlib import Path

import pytest

from tb_steptime.edits.script import Refusal, Script
from tb_steptime.formats.io.reading import Limits
from tb_steptime.frameworks import remedies as fixes
from tb_steptime.model import records
from tb_steptime.remedies import sharing
from tb_steptime.remedies.facts import facts
from tb_steptime.remedies.fix import CallSite
from tb_steptime.runs import read_runs
from tests.edits.test_edits import refusing
from tests.recorder.harness import line_of, recorded

SCRIPTS = Path(__file__).parent / "scripts"
AGAINST_WORKERS = {
    "plain": None,
    "opens": None,
    "augments": None,
    "guarded": None,
    "epoch": None,
    "weighted": None,
    "seeks": "`Seeks.stream` holds an open file",
    "queries": "`Queries.connections` holds an open file or connection",
    "own": "`OwnGenerator.generator` is a random generator",
    "global": "`shared` is a random generator",
    "transform": "`Plain.transform` is a random generator",
    "collate": "`shared` is a random generator",
    "counts": "`Counts.seen` changes while the data is read",
    "steered": "`Plain.rows` changes while the data is read",
    "device": "`OnDevice.table` uses an accelerator",
    "lambda": "`Plain.transform` can't be pickled",
}


def run_of(done):
    (run,), _ = read_runs([str(done.logdir)], None, Limits())
    return run


def opener(text):
    script = Script("t.py", text.encode())
    return lambda where: (script, int(where.rpartition(":")[2]))


@pytest.mark.long
def test_what_a_dataset_holds_decides_whether_it_gets_workers(tmp_path):
    script = SCRIPTS / "datasets.py"
    done = recorded(tmp_path, "torch", script)
    run = run_of(done)
    names = {one.where: one.name for one in run.records(records.Loader)}
    persistent = set()
    for case, expected in AGAINST_WORKERS.items():
        known = facts(run, "holdings", names[line_of(script, f'"{case}": DataLoader')])
        reason = sharing.against_workers(known, has_workers=False)
        assert reason == expected or (expected and expected in (reason or "")), (case, reason)
        persistent |= set() if reason or sharing.against_persistence(known) else {case}
    assert persistent == {"plain", "opens", "augments", "guarded"}
    assert done.printed == {"plain": True, "opens": True, "epoch": True}
    assert b"hunter2" not in done.log.path.read_bytes()


def test_a_log_without_the_facts_gets_no_workers():
    assert "record the run again" in sharing.against_workers(None, has_workers=False)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("SIZE = 4\nif __name__ == '__main__':\n  main()", None),
        ("SIZE = 4\nimport os\nmain()", "must be under"),
        ("SIZE = 4; shutil.rmtree(out)\nif __name__ == '__main__':\n  main()", "each would run"),
        ("import os\nif __name__ == '__main__':\n  SIZE = 4; main()", "the same `SIZE`"),
    ],
)
def test_workers_that_are_not_forked_need_a_script_that_can_be_imported(text, reason):
    known = {"start_method": "forkserver", "entry": "t.py:3", "globals": "SIZE"}
    with refusing(reason):
        sharing.check_importable(opener(text), known)
    sharing.check_importable(opener(text), {**known, "start_method": "fork"})


@pytest.mark.long
def test_lightning_keeps_validating_for_a_scheduler_that_watches_the_result(tmp_path):
    script = SCRIPTS / "plateau.py"
    run = run_of(recorded(tmp_path, "torch", script))
    fix = fixes.of(run).for_evaluation(run, None, None, 3)
    assert "check_val_every_n_epoch" not in fix.advice + (fix.code or "")
    with pytest.raises(Refusal, match="ReduceLROnPlateau"):
        list(fix.edit.make(opener(script.read_text())))


class Recorded:
    """Stands in for a run with these records."""

    framework = "tensorflow"

    def __init__(self, *found):
        self.found = found

    def records(self, kind):
        return records.select(self.found, kind)


@pytest.mark.parametrize(("keras", "reason"), [("3.14.1", "reset the metrics"), ("3.15.0", None)])
def test_evaluate_stays_where_test_on_batch_gives_a_running_mean(keras, reason):
    run = Recorded(records.Frameworks({"tensorflow": "2.20.0", "keras": keras}))
    fix = fixes.of(run).for_calls_in_loop(run, [CallSite("evaluate", "t.py:1", 9, 1, 0, 1, True)])
    assert ("test_on_batch" in fix.advice) == (reason is None)
    with refusing(reason):
        assert list(fix.edit.make(opener("net.evaluate(x, y)")))


@pytest.mark.parametrize(
    ("steps", "needs", "count"),
    [(1000, {}, 25), (1024, {}, 32), (1009, {}, None), (1024, {"per_batch": "Schedule"}, None)],
)
def test_steps_per_execution_divides_the_epoch(monkeypatch, steps, needs, count):
    run = Recorded(
        records.Frameworks({"tensorflow": "2.20.0"}),
        records.Option("compile", "t.py:1"),
        records.Option("callbacks", "t.py:2", needs),
        records.FitBegin(0, options={"steps_per_epoch": steps}),
        records.Epoch(0, 0, 1),
    )
    monkeypatch.setattr(
        "tb_steptime.frameworks.tensorflow.remedies.loops.known_steps", lambda _: steps
    )
    fix = fixes.of(run).for_small_steps(run)
    with refusing(None if count else "add steps|after each batch"):
        (made,) = fix.edit.make(opener("net.compile()"))
        assert made.text == f"steps_per_execution={count}"
