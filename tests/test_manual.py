"""The manual's examples work as they are written, and all that it names or links to exists."""

import contextlib
import inspect
import io
import json
import os
import re
import runpy
import shlex
import shutil
import sys
from argparse import ArgumentParser
from pathlib import Path

import jsonschema
import pytest
import yaml

import tb_steptime
from tb_steptime.__main__ import main
from tb_steptime.diagnosis.remedies import REMEDIES
from tb_steptime.ledger.budget import LABELS
from tb_steptime.plugin.loader import StepTimeLoader
from tb_steptime.recorder import launch
from tests import promised
from tests.analysis.test_code import nested_calls
from tests.builders import command, recorded
from tests.support import ROOT, every, interpreter, run

PAGES = [ROOT / "README.md", ROOT / "SKILL.md", *sorted(ROOT.glob("docs/*.md"))]
CHANGELOG = ROOT / "CHANGELOG.md"
SCHEMA = ROOT / "docs/report.schema.json"
SCRIPT = ROOT / "examples/tutorial/train.py"
DEMO = ROOT / "demo_logs"
RANKS = ROOT / "tests/recorder/frozen/v1-ranks/ddp"
RESUMED = ROOT / "tests/recorder/frozen/v1-fits/resumed"
RAN_OUT = ROOT / "tests/recorder/frozen/v1-memory/ran_out"
MANUAL = "\n".join(page.read_text() for page in PAGES)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_tables_that_are_made_from_the_code_are_current():
    """Run `.venv/bin/python scripts/doc_tables.py`."""
    pages = runpy.run_path(str(ROOT / "scripts/doc_tables.py"))["pages"]()
    assert pages and {path: path.read_text() for path in pages} == pages


def test_the_schema_is_current():
    """Run `.venv/bin/python scripts/report_schema.py`."""
    script = runpy.run_path(str(ROOT / "scripts/report_schema.py"))
    assert SCHEMA.read_text() == script["text"]()


@pytest.mark.parametrize(
    "logs", [*sorted(DEMO.glob("*/")), RANKS, RESUMED, RAN_OUT], ids=lambda path: path.name
)
def test_a_report_has_the_schemas_keys_and_no_others(logs):
    schema = json.loads(SCHEMA.read_text())
    for definition in schema["$defs"].values():
        definition["additionalProperties"] = False
    report = json.loads(command("report", logs, "--format", "json")[1])
    assert report["runs"]
    jsonschema.validate(report, schema)


@pytest.mark.parametrize(
    ("page", "demo"),
    [
        ("hangs", "stuck_loader"),
        ("layers", "healthy"),
        ("memory", "out_of_memory"),
        ("ranks", "late_rank"),
    ],
)
def test_a_quoted_report_is_the_demos_but_for_its_figures(page, demo):
    def words(text):
        return " ".join(re.sub(r"\d[\d.,]*( [µm]?s| [kMG]?B)?", "0", text).split())

    (quotation,) = blocks(f"docs/{page}.md", "text")
    report = words(command("report", DEMO / demo, "--full")[1])
    assert [part for part in map(words, quotation.split("…")) if part not in report] == []


def test_the_source_names_only_pages_that_exist():
    folders = ("tb_steptime", "benchmarks", "examples", "scripts", "tests")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    named = {
        page for file in files for page in re.findall(rb"\bdocs/[\w.-]+\.md", file.read_bytes())
    }
    assert named and [page for page in named if not (ROOT / page.decode()).exists()] == []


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
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def table(page, heading):
    """The rows of the table whose first column has this heading, as lists of cells."""
    text = re.search(rf"^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", prose(ROOT / page), re.M)[1]
    return [line.strip("| ").split(" | ") for line in text.splitlines()]


def first_column(page, heading):
    return {name for row in table(page, heading) for name in quoted(row[0])}


def commands():
    """Each `tb-steptime` command that has arguments, without its pipe or its comment."""
    lines = re.findall(r"(?:^|\$ |`|  |run: |\()tb-steptime (\w+ [^`|>#)\n]+)", MANUAL, re.M)
    return sorted({line.strip() for line in lines})


@pytest.mark.parametrize("line", [one for one in commands() if "train.py" not in one])
def test_each_command_runs_on_the_demo_logs(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.make_archive("logs", "zip", DEMO / "pytorch_loop")
    # A patch needs the recorded script where it ran, which `test_the_tutorial` has.
    logs = "fine_tuning" if line.startswith("fix") else "pytorch_loop"
    line = line.replace("logs --rank", f"{RANKS} --rank")
    line = re.sub(r" (logs(/\w*)?|LOGDIR)(?= |$)", f" demo/{logs}", line)
    line = line.replace("timelines/", "demo/gpflow_timelines")
    words = [re.sub("^demo", str(DEMO), word) for word in shlex.split(line)]
    status, out, err = command(*words)
    assert status == ("input-bound" in words or "any" in words), err  # that run has this fault
    assert Path(words[words.index("-o") + 1]).stat().st_size if "-o" in words else out + err


@pytest.mark.parametrize("line", [one for one in commands() if one.startswith("record")])
def test_record_takes_each_command(line):
    assert "train.py" in launch._parser().parse_args(shlex.split(line)[1:]).command


@pytest.mark.parametrize("line", [one for one in commands() if "--verify -" in one])
def test_fix_takes_each_command_to_verify(line, tmp_path, monkeypatch):
    """`test_the_tutorial` runs one."""
    monkeypatch.chdir(tmp_path)
    status, _, err = command(*shlex.split(line.replace(" python ", f" {sys.executable} ")))
    assert status == 2 and "no such file or directory" in err


def test_every_flag_and_choice_exists():
    with contextlib.redirect_stdout(io.StringIO()) as out:
        for name in ("", "record", "fix", "report", "compare", "merge", "index"):
            with pytest.raises(SystemExit):
                main([*name.split(), "--help"])
        StepTimeLoader().define_flags(parser := ArgumentParser())
        parser.print_help()
    usage, flag = out.getvalue(), r"(?<![\w-])--[a-z][\w-]*"
    ours = r"-|tb-steptime|tensorboard|record|report|compare|merge|index|fix"
    spans = [one for page in PAGES for one in quoted(prose(page)) if re.match(ours, one)]
    named = set(re.findall(flag, " ".join(spans)))
    assert set(promised.FLAGS.split()) - named == set()
    assert named - set(re.findall(flag, usage)) == set()
    choices = dict(re.findall(r"(--[\w-]+) \{(.*?)\}", usage))
    for name, values in promised.CHOICES.items():
        assert set(values.split()) == set(choices[name].split(","))
    aligns = {value for one in spans if one.startswith("--align ") for value in one[8:].split(",")}
    assert aligns == set(choices["--align"].split(","))


def test_every_finding_and_verdict_exists():
    assert set(promised.FINDINGS.split()) <= REMEDIES.keys()
    states = json.loads(SCHEMA.read_text())["$defs"]["Verdict"]["properties"]["state"]["enum"]
    assert first_column("docs/slow.md", "verdict") == set(states)


def keys(value, path=""):
    if isinstance(value, list):
        return {path}.union(*(keys(item, path) for item in value))
    if isinstance(value, dict) and not path.endswith(".kinds"):
        return {path}.union(*(keys(item, f"{path}.{name}") for name, item in value.items()))
    return {path}


def test_every_key_of_the_json_exists(tmp_path):
    named = {f"{path}.{key}" for path, names in promised.REPORT.items() for key in names.split()}
    logs = DEMO / "starved_input", DEMO / "pytorch_loop", RESUMED, RANKS, nested_calls(tmp_path)
    broken = {"type": "graph_break", "where": "model.py:3", "reason": "print"}
    recorded(tmp_path / "compiled", [0.1], more=[broken])
    logs += RAN_OUT, tmp_path / "compiled"
    assert named - keys(json.loads(command("report", *logs, "--format", "json")[1])) == set()

    compared = json.loads(command("compare", *logs[:2], "--format", "json")[1])
    named = first_column("docs/python.md", "JSON key")
    assert named and named - compared.keys() == set()
    assert first_column("docs/slow.md", "part") == LABELS.keys()


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DEMO / "starved_input", "logs/run1")
    (example,) = blocks("docs/python.md", "python")
    exec(example, names := {})
    assert "Training waits for input" in capsys.readouterr().out
    page = (ROOT / "docs/python.md").read_text()
    keywords, fields = page.partition("## `merge(")[2].partition("\n## ")[0].split("`MergeResult`")
    assert set(quoted(fields)) <= set(dir(names["result"]))
    keywords = set(filter(str.isidentifier, quoted(keywords.partition("\n")[2])))
    assert keywords and keywords <= inspect.signature(tb_steptime.merge).parameters.keys()


def test_every_column_of_a_run_exists():
    (run,) = tb_steptime.load(DEMO / "starved_input")
    for attributes, holds in table("docs/python.md", "attribute"):
        for name in quoted(attributes):
            value = run.findings[0] if name == "findings" else getattr(run, name)
            named = set(filter(str.isidentifier, quoted(holds))) - {"Finding"}
            assert named <= set(getattr(value, "columns", dir(value))), name


def test_every_call_in_the_manual_fits_its_function():
    """`StepTimeHook` needs TensorFlow, so the recorder's tests call that."""
    names = "|".join(set(tb_steptime.__all__) - {"StepTimeHook"})
    calls = re.findall(
        rf"(?:[`\[]|with |tb_steptime\.)({names})\((.*?)\)(?=[`:\]]|$)", MANUAL, re.M
    )
    assert {"load", "merge", "record", "step", "span", "StepTimeCallback"} <= dict(calls).keys()
    for name, arguments in calls:
        parameters = inspect.signature(getattr(tb_steptime, name)).parameters
        assert set(re.findall(r"(\w+)=", arguments)) <= parameters.keys(), name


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
@pytest.mark.timed
def test_the_tutorial(shell, tmp_path):
    shutil.copy(SCRIPT, tmp_path)
    results = [shell(commands) for commands in blocks("docs/tutorial.md", "sh")]
    assert every(status == 0 for _, status in results), results
    _, report, _, verified, _, comparison = (text for text, _ in results)

    assert "Fault: input-bound at train.py:15" in report
    for text in (report, shell("tb-steptime report logs/after")[0]):  # one figure for one thing
        if total := re.search(r"waits for input for (\S+ m?s),", text):
            assert f"Input wait {total[1]} " in text
    verdict = " ".join(blocks("docs/tutorial.md", "text")[0].split())
    assert re.search("the bottleneck is .*?[`][.]", verdict)[0] in report
    assert re.search("Fix: .* Next:", verdict)[0].removesuffix(" Next:") in report

    assert re.search(r"Verified: it saves .*? trains the same: .*? the same weights", verified)
    removed, added = (line[1:] for line in blocks("docs/tutorial.md", "diff")[0].splitlines())
    assert (tmp_path / "train.py").read_text() == SCRIPT.read_text().replace(removed, added)
    assert re.search(r"`before` (takes \S+ times as long as|is \S+ slower than)", comparison)
    assert "The largest part of the difference is “Input wait”" in comparison


@pytest.mark.long
@pytest.mark.timed
def test_the_skill(shell, tmp_path):
    shutil.copy(SCRIPT, tmp_path)
    results = [shell(commands) for commands in blocks("SKILL.md", "sh")]
    assert every(status == 0 for _, status in results), results
    report, verified, comparison = (text for text, _ in results)

    assert '"faults" { "id": "input-bound",' in report and '"where": "train.py:15"' in report
    assert '"status": "verified"' in verified
    assert (tmp_path / "train.py").read_text() != SCRIPT.read_text()
    assert '[] { "verdict": "faster", "change": -' in comparison


@pytest.mark.long
@pytest.mark.timed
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
