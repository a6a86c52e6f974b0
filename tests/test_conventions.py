"""Rules for the source that no linter here can check."""

import ast
import re
from graphlib import TopologicalSorter

import grimp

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


def test_no_modules_import_each_other():
    """The linter compares siblings, so it misses a circle through a package's `__init__`."""
    graph = grimp.build_graph("tb_steptime", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules


def test_the_recorder_names_no_framework_below_its_adapters():
    floors = ("base/*", "log/*", "timing/**/*", "session", "kit/*", "lifecycle/*")
    files = [file for floor in floors for file in ROOT.glob(f"tb_steptime/recorder/{floor}.py")]
    framework = re.compile(r"tensorflow|keras|torch|jax|\btf[._]", re.IGNORECASE)
    assert files and [file.name for file in files if framework.search(file.read_text())] == []
