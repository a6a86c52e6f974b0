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
SEARCHES = [
    ("frameworks/torch_faults-slow_examples", "workers", "same"),
    ("frameworks/torch_faults-saves", "background-saves", "same"),
    ("cured/tune_collect", "gc-freeze", "same"),
    ("cured/too_many_threads", "threads", "close"),
    ("cured/too_many_threads", "fused-optimizer", "close"),
    ("cured/too_many_threads", "precision", "other"),
    ("cured/unlisted-numpy", "compile", "close"),
    ("planted/kept_arrays", "threads", "close"),
    ("planted/kept_arrays", "precision", "other"),
    ("planted/kept_arrays", "compile", "close"),
]


def first_edit(run, search=None):
    for edit in next(one for one in candidates(run) if search in (None, one.id)).edits:
        with suppress(Refusal):
            return edit, make(run, Version(), edit)
    raise AssertionError("no edit can be made")


def tried(stored, home, name, is_short, search=None):
    project = Project(home, name).uncure()
    run = project.run_of(stored(name).folder / "plain/logs")
    edit, made = first_edit(run, search)
    assert not made.overrides
    updates = max(2 * edit.results.period, 32) if is_short else known_steps(run)
    with closing(Runner(project.command, 900, [], has_network=False)) as runner:
        before, after = (runner.trial(one, updates) for one in (Version(), made.version))
    changes = [*edit.results.changes, *["draws"] * races(name)]
    return compare(before, before, after, changes, bool(made.doubts))


def races(name):
    """The updates of Keras 2.2 race with each other, so only its batches and its loss can agree."""
    return FAULTY[name].stack == "tf1" and "keras" in FAULTY[name].script.read_text()


@pytest.mark.long
@pytest.mark.parametrize("name", WEIGHTS)
def test_the_edited_script_trains_the_same(stored, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    _, (updates, rows, weights, *_) = tried(stored, tmp_path, name, WEIGHTS[name] != "other")
    assert re.fullmatch(r"[\d,]+ updates", updates) and "no weights" not in weights
    if WEIGHTS[name] != "other":
        assert rows.startswith("the same") or name == "field/summary_loop"  # it has no batches
    if WEIGHTS[name] == "same" and not races(name):
        assert weights in ("the same weights", "weights <0.1% apart")


@pytest.mark.long
@pytest.mark.parametrize(("name", "search", "weights"), SEARCHES)
def test_a_value_that_is_searched_for_can_be_set(
    stored, tmp_path, monkeypatch, name, search, weights
):
    monkeypatch.chdir(tmp_path)
    result, compared = tried(stored, tmp_path, name, search != "background-saves", search)
    assert compared[1].startswith("the same") and (result == "same" or weights != "same")


@pytest.mark.long
def test_an_optimizer_that_learns_more_slowly_is_rejected(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Rejected, match="it ends with a loss of 2"):
        tried(stored, tmp_path, "frameworks/field/skipgram", is_short=False)


@pytest.mark.parametrize("name", SAME_EDIT)
def test_an_edit_that_is_not_run_is_of_a_kind_that_is(stored, tmp_path, name):
    def kind(name):
        diff, _ = Project(tmp_path / name, name).patch(stored(name).folder / "plain/logs")
        does = re.search(r"# [\w-]+ at \S+: (.*?)\.\n", diff, re.DOTALL)[1]
        return re.sub(r"`.*?`|\d+", "", does.replace("\n#", ""))

    assert kind(name) == kind(SAME_EDIT[name]) and SAME_EDIT[name] not in SAME_EDIT
