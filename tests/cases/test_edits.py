"""Each kind of edit for real: the patch from a stored log is applied, and both scripts are run."""

import re

import pytest

from tests.cases.outcomes import check_trains_the_same
from tests.cases.project import Project, Trial
from tests.cases.table import FAULTY, SAME_EDIT
from tests.recorder import warm


@pytest.mark.long
@pytest.mark.parametrize("name", [n for n in FAULTY if FAULTY[n].patch and n not in SAME_EDIT])
def test_the_patched_script_trains_the_same(stored, tmp_path, name):
    before, after = (Project(tmp_path / folder, name) for folder in ("before", "after"))
    diff, _ = after.patch(stored(name).folder / "plain/logs")
    for project in (before, after):
        project.record(warm.recorded, options=["--budget", "0"])
    check_trains_the_same(name, diff, Trial.at(before.home), Trial.at(after.home))


@pytest.mark.parametrize("name", SAME_EDIT)
def test_an_edit_that_is_not_run_is_of_a_kind_that_is(stored, tmp_path, name):
    def kind(name):
        diff, _ = Project(tmp_path / name, name).patch(stored(name).folder / "plain/logs")
        does = re.search(r"# [\w-]+ at \S+: (.*?)\.\n", diff, re.DOTALL)[1]
        return re.sub(r"`.*?`|\d+", "", does.replace("\n#", ""))

    assert kind(name) == kind(SAME_EDIT[name]) and SAME_EDIT[name] not in SAME_EDIT
