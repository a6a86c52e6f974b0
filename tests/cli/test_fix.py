"""`tb-steptime fix`: the diff, and which files it will read."""

import hashlib
import subprocess

import pytest

from tb_steptime.formats.io.reading import Limits
from tb_steptime.reports.patch import patch
from tb_steptime.runs import read_runs
from tests.builders import EventFile, command, line_samples, ns, report, timed
from tests.support import ROOT

SOURCE = "key = 'hunter2'\nfor row in rows:\n    q = net.predict(row, verbose=0)  # café\n"
PATCHED = SOURCE.replace("predict(row, verbose=0)", "predict_on_batch(row)")


def log_of(logs, directory, file, data, started_in=None, more=()):
    """A run that has called `predict` in a loop, on the third line of a file."""
    born = {"type": "process", "start": ns(0), "directory": str(directory)}
    born["started_in"] = str(started_in or directory)
    calls = [
        timed("loop", 1 + n, 0.99, method="predict", where=f"{file}:3", data={"kind": "arrays"})
        for n in range(20)
    ]
    steps = {"type": "steps", "kind": ["predict"] * 20, "name": ["f"] * 20, "count": [1] * 20}
    steps |= {"number": list(range(20)), "traced": [0] * 20, "duration_ns": [10**6] * 20}
    steps["start"] = [ns(1.9 + n) for n in range(20)]
    source = {"type": "source", "hashes": {file: hashlib.sha256(data).hexdigest()}}
    log = EventFile(logs / "steptime", "events.out.tfevents.1.host.1.steptime")
    log.records(
        22, born, steps, source, *calls, *more, line_samples(0, 22), {"type": "end", "time": ns(22)}
    )
    return logs


def project(home, name="train.py", data=None, **where):
    script = home / name
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_bytes(data or SOURCE.encode())
    return script, log_of(home / "logs", home, name, script.read_bytes(), **where)


def apply(logs, directory):
    assert command("fix", logs, "-o", logs / "fix.diff")[0] == 0
    subprocess.run(["git", "apply", logs / "fix.diff"], cwd=directory, check=True)


@pytest.mark.parametrize("name", ["train.py", "src/my train.py", 'a"b.py', "träin.py"])
@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.rstrip().encode("utf-8-sig"),
        lambda text: text.replace("key = 'hunter2'", "# coding: latin-1").encode("latin-1"),
    ],
    ids=["plain", "CRLF", "a BOM and no last newline", "Latin-1"],
)
def test_git_applies_it_and_nothing_else_changes(tmp_path, name, encode):
    script, logs = project(tmp_path, name, encode(SOURCE))
    apply(logs, tmp_path)
    assert script.read_bytes() == encode(PATCHED)


def test_it_edits_nothing_and_says_what_the_edit_assumes(tmp_path, monkeypatch):
    script, logs = project(tmp_path)
    monkeypatch.chdir(tmp_path)
    status, diff, err = command("fix", logs)
    assert (status, script.read_text()) == (0, SOURCE)
    assert err.startswith("tb-steptime: this patch has not been run.") and err.count("\n") == 1
    assert "# Can change results: sums may be rounded differently. Assumes that" in diff


def test_it_applies_where_the_run_was_started_even_inside_a_repository(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    script, logs = project(tmp_path / "jobs/one", started_in=tmp_path / "jobs")
    apply(logs, tmp_path / "jobs")
    assert script.read_text() == PATCHED


def test_for_a_script_elsewhere_it_says_where_to_apply(tmp_path):
    script, logs = project(tmp_path / "code", started_in=tmp_path / "scratch")
    assert str(tmp_path / "code") in command("fix", logs)[1]
    apply(logs, tmp_path / "code")
    assert script.read_text() == PATCHED


@pytest.mark.parametrize("here", [".", "src", "runs"])
@pytest.mark.parametrize("is_repository", [False, True])
def test_the_pipe_works_from_any_directory_or_says_how(tmp_path, monkeypatch, here, is_repository):
    script, logs = project(tmp_path / "src", started_in=tmp_path / "runs")
    (tmp_path / "runs").mkdir()
    monkeypatch.chdir(tmp_path / here)
    if is_repository:
        subprocess.run(["git", "init", "-q", tmp_path], check=True)
    _, diff, err = command("fix", logs)
    err = err.partition("tb-steptime: this patch has not been run")[0]
    assert bool(err) == (here == "runs")
    piped_to = err.split("`")[1] if err else "git apply"
    subprocess.run(piped_to, shell=True, input=diff.encode(), check=True)
    assert script.read_text() == PATCHED


def test_the_lines_for_the_tab_hold_no_string_and_no_comment(tmp_path):
    source = SOURCE.replace("row, verbose", "rows['swordfish'], verbose")
    _, logs = project(tmp_path, data=source.encode())
    (run,), _ = read_runs([str(logs)], None, Limits())
    assert patch(run).lines == (
        "@@ train.py:3 @@\n"
        "-    q = net.predict(rows[''], verbose=0)\n"
        "+    q = net.predict_on_batch(rows[''])\n"
    )


def test_a_flag_is_named_and_left_alone(tmp_path):
    source = SOURCE.replace("verbose=0", "batch_size=args.batch")
    source += "parser.add_argument('--batch', default='hunter2')\n"
    _, diff, err = command("fix", project(tmp_path, data=source.encode())[1])
    assert diff == "" and "the flag `--batch`" in err and "hunter2" not in err


def test_a_project_that_has_moved_is_found_from_its_new_place(tmp_path, monkeypatch):
    project(tmp_path / "old")
    monkeypatch.chdir((tmp_path / "old").rename(tmp_path / "new"))
    assert "+    q = net.predict_on_batch(row)" in command("fix", "logs")[1]


def test_a_changed_file_gets_no_diff(tmp_path):
    script, logs = project(tmp_path)
    script.write_text(SOURCE + "# more\n")
    status, diff, err = command("fix", logs)
    assert (status, diff) == (2, "") and "train.py has changed since the run" in err
    assert "predict_on_batch" in err


@pytest.mark.parametrize("name", ["notes.txt", "link.py"])
def test_only_python_files_are_read_even_with_the_right_hash(tmp_path, name):
    (tmp_path / "notes.txt").write_text(SOURCE)
    (tmp_path / "link.py").symlink_to("notes.txt")
    _, diff, err = command("fix", log_of(tmp_path / "logs", tmp_path, name, SOURCE.encode()))
    assert diff == "" and "hunter2" not in err


@pytest.mark.parametrize("form", ["text", "json", "html", "markdown"])
def test_no_report_holds_the_unmasked_lines_of_a_diff(tmp_path, form):
    _, logs = project(tmp_path)
    assert "hunter2" in command("fix", logs)[1]
    assert "hunter2" not in command("report", logs, "--full", "--format", form)[1]


def test_a_file_that_does_not_parse_gets_advice(tmp_path):
    _, logs = project(tmp_path, data=b"print 'old'\n")
    assert "cannot parse train.py" in report(logs)["patches"][0]["refused"]


def test_it_will_not_write_over_the_script(tmp_path):
    script, logs = project(tmp_path)
    assert (command("fix", logs, "-o", script)[0], script.read_text()) == (2, SOURCE)


def test_the_demo_has_a_patch_and_a_healthy_run_none(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert "+++ b/examples/growing_graph.py" in command("fix", "demo_logs/growing_graph")[1]
    status, diff, err = command("fix", "demo_logs/healthy")
    assert (status, diff, "nothing to fix" in err) == (0, "", True)


def test_the_demo_has_its_patch_from_any_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert "+++ b/growing_graph.py" in command("fix", ROOT / "demo_logs/growing_graph")[1]


def test_an_installed_program_is_not_patched(tmp_path):
    option = {"type": "option", "name": "installed", "where": "kit/__init__.py:1"}
    more = [option | {"values": {"package": "kit"}}]
    logs = log_of(tmp_path / "logs", tmp_path, "kit/train.py", SOURCE.encode(), more=more)
    _, out, err = command("fix", logs)
    assert not out and "kit/train.py is in an installed package" in err
