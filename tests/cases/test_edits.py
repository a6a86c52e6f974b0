"""Each kind of edit for real: it is made from a stored log, and run as `fix --verify` runs it."""

import re
from contextlib import closing, suppress

import pytest

from tb_steptime.analysis.steps import known_steps
from tb_steptime.edits.script import Refusal
from tb_steptime.trials.candidates import Version, candidates, make
from tb_steptime.trials.running import Runner
from tb_steptime.trials.sameness import Rejected, compare
from tests.cases.project import Project
from tests.cases.table import FAULTY, SAME_EDIT, TRIED

PATCHED = {name: one.patch for name, one in FAULTY.items() if one.patch and name not in SAME_EDIT}
WEIGHTS = PATCHED | TRIED


def first_edit(run):
    for edit in next(candidates(run)).edits:
        with suppress(Refusal):
            return edit, make(run, Version(), edit)
    raise AssertionError("no edit can be made")


@pytest.mark.long
@pytest.mark.parametrize("name", WEIGHTS)
def test_the_edited_script_trains_the_same(stored, tmp_path, monkeypatch, name):
    project = Project(tmp_path, name).uncure()
    monkeypatch.chdir(project.home)
    run = project.run_of(stored(name).folder / "plain/logs")
    edit, made = first_edit(run)
    changes, period = edit.results.changes, edit.results.period
    updates = max(2 * period, 32) if WEIGHTS[name] != "other" else known_steps(run)
    with closing(Runner(project.command, 600, [], has_network=False)) as runner:
        before, after = (runner.trial(one, updates) for one in (Version(), made.version))
        try:
            result, compared = compare(before, before, after, changes, bool(made.doubts))
        except Rejected:  # the updates of Keras 2.2 race with each other
            again = runner.trial(Version(), updates)
            result, compared = compare(before, again, after, changes, bool(made.doubts))
    print("RESULT", name, result, compared, round(before.wall), round(after.wall))
    assert not made.overrides


@pytest.mark.parametrize("name", SAME_EDIT)
def test_an_edit_that_is_not_run_is_of_a_kind_that_is(stored, tmp_path, name):
    def kind(name):
        diff, _ = Project(tmp_path / name, name).patch(stored(name).folder / "plain/logs")
        does = re.search(r"# [\w-]+ at \S+: (.*?)\.\n", diff, re.DOTALL)[1]
        return re.sub(r"`.*?`|\d+", "", does.replace("\n#", ""))

    assert kind(name) == kind(SAME_EDIT[name]) and SAME_EDIT[name] not in SAME_EDIT
