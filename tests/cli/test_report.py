import csv
import io
import json
import os
import pty
import re
import subprocess
import sys

import pytest

import tb_steptime
from tb_steptime.analysis.selection import sample
from tests.builders import US0, command, recorded, report, timeline, write_series, write_trace
from tests.support import ROOT, every

DEMO = ROOT / "demo_logs"
HOSTILE = "=cmd|<img src=x>\x1b[2J[a](b)@me<|script>"


def test_json_holds_what_scripts_rely_on():
    document = json.loads(command("report", DEMO / "slow_first_save", "--format", "json")[1])
    (run,) = document["runs"]
    assert (document["schema"], run["name"]) == (1, "slow_first_save")
    assert run["steps"].keys() >= {"count", "traced", "median_s"}
    assert 0 < run["attributed"] <= 1
    assert run["layers"][0].keys() >= {
        "name",
        "forward_us",
        "backward_us",
        "optimizer_us",
        "wall_us",
        "bytes",
    }
    assert run["saves"][0].keys() >= {"kind", "step", "start", "duration_s", "basis"}
    assert run["start"] < run["saves"][0]["start"] < run["start"] + run["duration_s"]
    assert run["findings"][0].keys() >= {
        "id",
        "subject",
        "cost_s",
        "severity",
        "where",
        "evidence",
        "fix",
    }


def test_text_has_every_section():
    text = command("report", DEMO / "starved_input", DEMO / "healthy", "--full")[1]
    for section in (
        "Fault: input-bound",
        "Time budget",
        "Steps",
        "Layers",
        "Input pipeline",
        "Saves",
    ):
        assert f"\n{section}" in text


@pytest.mark.parametrize("name", ["healthy", "fine_tuning"])
def test_a_healthy_run_fits_a_screen(name):
    lines = command("report", DEMO / name)[1].splitlines()
    assert lines[2].startswith("No fault found.")
    assert len(lines) <= 25 and max(map(len, lines)) <= 100
    whole = report(DEMO / name)
    heaviest = max(whole["layers"], key=lambda row: row["op_us"])["name"]
    assert any(line.startswith(f"{heaviest} ") for line in lines)
    assert f"{len(whole['saves'])} saves; the longest took" in "\n".join(lines)


@pytest.mark.parametrize(
    ("name", "section"),
    [
        ("starved_input", "Input pipeline"),
        ("slow_first_save", "Saves"),
        ("late_rank", "Ranks"),
        ("out_of_memory", "Memory"),
        ("stuck_loader", None),
    ],
)
def test_a_fault_comes_first_and_brings_only_its_own_evidence(name, section):
    text = command("report", DEMO / name)[1]
    assert text.index("\nFault: ") < text.index("\nWhere the time went")
    assert re.findall(r"(?m)^(.+)\n-{3,}$", text)[1:] == [section] * bool(section)


@pytest.mark.parametrize("table", ["layers", "steps", "saves", "findings", "budget"])
def test_csv_tables(table):
    found = list(
        csv.DictReader(io.StringIO(command("report", DEMO, "--format", "csv", "--table", table)[1]))
    )
    assert "slow_first_save" in {row["run"] for row in found}
    assert every(None not in row for row in found)


def test_steps_narrow_the_report():
    run = report(DEMO / "growing_graph", "--steps", "10:19")
    assert run["steps"]["count"] == 10
    assert sum(part["seconds"] for part in run["budget"]["parts"]) == pytest.approx(
        run["duration_s"]
    )
    assert report(DEMO / "growing_graph", "--steps", "1000000:")["steps"]["count"] == 0


def test_names_stay_text(tmp_path):
    write_trace(
        tmp_path / "t.json",
        timeline(US0, [(f"{HOSTILE}/Mul", "Mul", 0, 5), ("</script>/a/b", "Mul", 6, 1)]),
    )

    def rendered(form):
        return command("report", tmp_path, "--full", "--format", form)[1]

    assert "\x1b" not in rendered("text") + rendered("markdown") + command("report", tmp_path)[1]
    assert "| =cmd\\|&lt;img src=x&gt;" in rendered("markdown")
    name = next(csv.DictReader(io.StringIO(rendered("csv"))))["name"]
    assert name == f"'{HOSTILE}".replace("\x1b", "\\x1b")
    assert rendered("html").count("</script>") == 2


def test_the_output_is_named_for_its_format_and_is_never_an_input(tmp_path):
    first, *_ = write_series(tmp_path)
    for _ in range(2):
        assert command("report", tmp_path, "-o", tmp_path / "report.json")[:2] == (0, "")
    assert json.loads((tmp_path / "report.json").read_text())["schema"] == 1
    assert "would be overwritten" in command("report", tmp_path, "-o", first)[2]


def test_a_bad_file_in_a_directory_is_a_warning_and_by_name_an_error(tmp_path):
    write_series(tmp_path)
    (tmp_path / "timeline_9.json").write_text('{"traceEvents": oops oops oops oops}')
    status, out, err = command("report", tmp_path)
    assert (status, "dense" in out, "timeline_9.json: skipped: invalid JSON" in err) == (
        0,
        True,
        True,
    )
    for path in (tmp_path / "timeline_9.json", tmp_path / "absent"):
        status, out, err = command("report", path)
        assert (status, out, err.count("\n"), path.name in err) == (2, "", 1, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["nonsense"],
        ["merge", "x"],
        ["report", ".", "--steps", "b"],
        ["report", ".", "--limit", "x=1"],
    ],
)
def test_bad_usage_is_one_line(arguments):
    status, _, err = command(*arguments)
    assert (status, err.count("\n")) == (2, 1)


def test_load_gives_frames_and_typed_findings():
    (run,) = tb_steptime.load(DEMO / "starved_input")
    assert isinstance(run, tb_steptime.Run)
    assert isinstance(run.findings[0], tb_steptime.Finding)
    counted = run.spans.filter(role="op", kind="train")
    paused = -sample(run._tables).pauses["duration"].sum()  # which the layers leave out
    mean_us = (counted["duration_ns"].sum() - paused) / counted["step"].n_unique() / 1000
    assert mean_us == pytest.approx(run.layers["op_us"].sum())
    assert run.stages.filter("bottleneck")["function"].to_list() == [run.findings[0].subject]
    assert run.budget["input"] > run.budget["compute"]


def test_the_command_line_is_parsed_before_numpy_is_loaded():
    """Otherwise `tune_process` comes too late, and BLAS starts a thread for each core."""
    script = "import sys, tb_steptime.cli.app; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_merging_json_imports_nothing_heavy(tmp_path):
    write_series(tmp_path)
    script = "import sys, tb_steptime; tb_steptime.merge('.', 'out.json'); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert not {"polars", "google.protobuf", "rich", "tensorboard"} & set(done.stdout.split())


def test_a_terminal_gets_a_progress_bar(tmp_path):
    write_series(tmp_path)
    script = (
        "import tb_steptime.cli.terminal as t, tb_steptime.__main__ as m; t._QUIET_FOR = -1;"
        "m.main(['merge', '.', '-o', 'out.json'])"
    )
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, stderr=terminal, env=environment, check=True
    )
    assert b"Merging" in os.read(screen, 1 << 16)


def test_a_recording_without_steps_is_not_called_healthy(tmp_path):
    recorded(tmp_path, [])
    text = command("report", tmp_path, "--full")[1]
    assert "The recorder saw no step" in text and "Not in the logs" in text
    assert "No fault" not in text and "Start-up" not in text


def test_a_step_that_every_rank_traced_counts_once():
    whole = report(DEMO / "late_rank")
    assert len(whole["traces"]) == 18
    assert whole["steps"]["traced"] == whole["fits"][0]["traced"] == 6
