"""The manual's commands work as they are written, and its links lead somewhere."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT, every, interpreter, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CHANGELOG = ROOT / "CHANGELOG.md"
SCRIPT = ROOT / "examples/tutorial/train.py"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_has_its_target():
    links = [
        (page, path, anchor)
        for page in [*PAGES, CHANGELOG]
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    ]
    broken = [
        f"{page.name}: {path}#{anchor}"
        for page, path, anchor in links
        if not (target := page.parent / (path or page.name)).exists()
        or (anchor and anchor not in anchors(target))
    ]
    assert links and broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.fixture
def shell(tmp_path):
    """Runs commands where `python` has PyTorch. Returns the output and the exit status."""
    path = [Path(interpreter("torch")).parent, Path(sys.executable).parent, os.environ["PATH"]]
    env = os.environ | {
        "PATH": os.pathsep.join(map(str, path)),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
    }

    def shell(commands):
        wrapper = 'bash -eo pipefail -c "$0" 2>&1; printf "\\n%s" $?'
        output = run("bash", "-c", wrapper, commands, cwd=tmp_path, env=env)
        text, _, status = output.rpartition("\n")
        return " ".join(text.split()), int(status)

    return shell


@pytest.mark.long
def test_the_tutorial(shell, tmp_path):
    shutil.copy(SCRIPT, tmp_path)
    results = [shell(commands) for commands in blocks("docs/tutorial.md", "sh")]
    assert every(status == 0 for _, status in results), results
    _, report, _, _, comparison = (text for text, _ in results)

    assert "Fault: input-bound at train.py:15" in report
    for text in (report, shell("tb-steptime report logs/after")[0]):  # one figure for one thing
        if total := re.search(r"after start-up, (\S+ m?s) in all", text):
            assert f"Input wait {total[1]} " in text
    verdict = " ".join(blocks("docs/tutorial.md", "text")[0].split())
    assert re.search("the bottleneck is .*?[`][.]", verdict)[0] in report
    assert re.search("Fix: .* Next:", verdict)[0].removesuffix(" Next:") in report

    removed, added = (line[1:] for line in blocks("docs/tutorial.md", "diff")[0].splitlines())
    assert (tmp_path / "train.py").read_text() == SCRIPT.read_text().replace(removed, added)
    assert re.search(r"`before` (takes \S+ times as long as|is \S+ slower than)", comparison)
    assert "The largest part of the difference is “Input wait”" in comparison


@pytest.mark.long
def test_the_workflow_fails_a_slower_change_and_passes_a_faster_one(shell, tmp_path):
    (workflow,) = blocks("docs/ci.md", "yaml")
    steps = yaml.safe_load(workflow)["jobs"]["step-time"]["steps"]
    _install, record, *gates = (step["run"] for step in steps if "run" in step)
    slow = SCRIPT.read_text()
    for name, source in (("base", slow.replace("time.sleep(0.003)", "pass")), ("new", slow)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "train.py").write_text(source)
    assert shell(record)[1] == 0

    assert [shell(gate)[1] for gate in gates] == [1, 1]
    assert "Input wait" in (tmp_path / "summary.md").read_text()
    assert (tmp_path / steps[-1]["with"]["path"]).stat().st_size

    shell("cd logs; mv base old; mv new base; mv old new")
    assert [shell(gate)[1] for gate in gates] == [0, 0]
