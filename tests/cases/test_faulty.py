"""From each stored log: the cause comes first, and its patch or its author's cure removes it."""

import ast

import pytest

from tests.cases.outcomes import check_does_the_same_work, check_speaks_only_of_its_framework
from tests.cases.packing import PATCHED
from tests.cases.project import Project
from tests.cases.table import FAULTY


def check_is_better(case, before, after):
    first = before.faults[0]
    left = [one.cost_s for one in after.faults if one.id == first.id]
    if not case.remains:
        assert left == []
    elif case.stack == "torch":
        assert sum(left) < first.cost_s / 2
    if first.cost_s:  # a fault of memory claims no time
        assert before.seconds - after.seconds > first.cost_s / 4


@pytest.mark.parametrize("name", FAULTY)
def test_the_cause_is_first_and_its_fix_works(stored, tmp_path, monkeypatch, name):
    case, logs, project = FAULTY[name], stored(name), Project(tmp_path, name)
    monkeypatch.chdir(project.home)
    before = logs.trial()
    first = before.run.findings[0]
    assert (first.id, first.severity) == (case.finding, "fault"), first.summary
    assert case.subject in first.subject
    line = case.line and project.line(first.where)
    if case.stack == "torch":
        check_speaks_only_of_its_framework(before)

    diff, said = project.patch(before.logdir)
    if case.line:
        assert case.line in line and first.fix
        assert case.stack == "torch" or "..." not in first.fix + (first.fix_code or "")
        assert bool(diff) == bool(case.patch), diff or said
    if case.patch:
        ran, patched = (file.read_text() for file in (logs.folder / PATCHED, project.script))
        assert ast.unparse(ast.parse(patched)) == ast.unparse(ast.parse(ran)), (
            f"this patch has never run: make logs ONLY='{name}'"
        )
        after = logs.trial("patched")
        check_is_better(case, before, after)
        check_does_the_same_work(name, diff, before, after)
    if case.cure:
        check_is_better(case, before, logs.trial("cured"))
        assert logs.trial("cured").faults == [] or case.remains


@pytest.mark.parametrize("name", [name for name in FAULTY if name.startswith("cured/")])
def test_the_line_is_the_marked_one_and_the_cost_is_what_the_cure_saves(stored, tmp_path, name):
    before, after = (stored(name).trial(variant) for variant in ("plain", "cured"))
    (fault,) = before.faults
    mark = [*FAULTY[name].arguments, "cause"][0]
    assert f"# {mark}" in _statement(Project(tmp_path, name).script, fault.where)
    assert fault.cost_s == pytest.approx(before.seconds - after.seconds, rel=0.3)


def _statement(script, where):
    """The innermost statement at a line, since a comment follows the last line of a long call."""
    text, line = script.read_text(), int(where.rpartition(":")[2])
    around = [n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.stmt) and n.lineno <= line]
    node = max((n for n in around if line <= n.end_lineno), key=lambda n: n.lineno)
    return "\n".join(text.splitlines()[node.lineno - 1 : node.end_lineno])
