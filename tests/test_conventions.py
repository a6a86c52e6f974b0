"""Rules for the source that no linter here can check."""

import ast
import re

from tests.support import ROOT


def test_no_test_can_pass_on_an_empty_list():
    """Use `tests.support.every`."""
    files = sorted(ROOT.glob("tests/**/test_*.py"))
    uses = [
        f"{file.name}:{node.lineno}"
        for file in files
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Name) and node.id == "all"
    ]
    assert files and uses == []


def test_the_recorders_core_names_no_framework():
    files = sorted(ROOT.glob("tb_steptime/recorder/core/*.py"))
    framework = re.compile(r"tensorflow|keras|torch|jax|\btf[._]", re.IGNORECASE)
    assert files and [file.name for file in files if framework.search(file.read_text())] == []
