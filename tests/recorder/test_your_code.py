"""The lines that the recorder stores, and what `record` says on a terminal."""

import os
import pty
import shutil
import subprocess
import sys

import pytest

import tb_steptime
from tests.builders import report
from tests.recorder.harness import RECORD, SCRIPTS, line_of, logs_in, recorded, unwrapped
from tests.support import ROOT, interpreter

SCRIPT = "your_code.py"


def test_lines_before_between_and_in_steps(tmp_path):
    log = recorded(tmp_path, None, SCRIPT).log
    lines = {line["where"]: line for line in report(tmp_path)["code"]["lines"]}
    for text, seconds in (("password", 0.4), ("0.02", 0.4), ("logging", 0.6)):
        assert lines[line_of(SCRIPT, text)]["seconds"] == pytest.approx(seconds, rel=0.35)
    assert lines[line_of(SCRIPT, "password")]["text"] == 'time.sleep(0.4) or {"": ""}'
    assert b"hunter2" not in log.path.read_bytes() and b"never stored" not in log.path.read_bytes()


@pytest.mark.parametrize("stack", [None, "tf1", "tf2.4", "tf2.10"])
def test_a_native_call_is_named_from_the_bytecode(tmp_path, stack):
    assert unwrapped(tmp_path, stack, "native_calls.py").printed == [
        ["time.sleep", "python", None],
        ["time.sleep", "python", None],
        ["gc.collect", "collecting", None],
        ["copy", "copying", None],
        ["held.states.tolist", "converting", "tolist"],
        ["np.array", "converting", "values"],
        ["np.array", "converting", "values"],
        ["np.array", "converting", "list"],
        ["np.array", "python", None],
        ["rows.append", "python", None],
        [None, "python", None],
        ["time.sleep", "python", None],
        ["deepcopy", "copying", None],
    ]


PROGRAM = """\
import runpy, sys, time, helper, tb_steptime
def train():
    with tb_steptime.record("logs"):
        for _ in range(3):
            with tb_steptime.step():
                helper.work()
def main():
    runpy.run_path(sys.argv[1]) if sys.argv[1:] else train()
if __name__ == "__main__":
    main()
"""


@pytest.mark.parametrize(
    ("arguments", "where", "text"),
    [
        (["bin/program"], "program.py:6", "helper.work()"),
        (["site-packages/bin/program"], "program.py:6", "helper.work()"),
        (["-m", "program"], "program.py:6", "helper.work()"),
        (["mine.py"], "mine.py:2", "program.train()"),
        (["-m", "program", "mine.py"], "mine.py:2", "program.train()"),
    ],
)
def test_an_installed_package_has_lines_if_it_is_the_program(tmp_path, arguments, where, text):
    files = {
        "site-packages/program.py": PROGRAM,
        "site-packages/helper.py": "import time\ndef work():\n    time.sleep(0.15)\n",
        "bin/program": "from program import main\nmain()\n",
        "site-packages/bin/program": "from program import main\nmain()\n",
        "mine.py": "import program\nprogram.train()\n",
    }
    for name, source in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    path = os.pathsep.join(map(str, (ROOT, tmp_path / "site-packages")))
    environment = os.environ | {"PYTHONPATH": path}
    subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, check=True)
    calls = report(tmp_path / "logs")["code"]["calls"]
    at = next(at for at, one in enumerate(calls) if one["function"] == "work")
    *_, caller = (one for one in calls[:at] if one["is_yours"])
    assert (caller["where"], caller["text"], calls[at]["is_yours"]) == (where, text, False)
    (log,) = logs_in(tmp_path / "logs")
    installed = [one["values"] for one in log.all("option", name="installed") if one["where"]]
    assert installed == [{"package": "program"}] * where.startswith("program")


@pytest.mark.parametrize("variable", ["RANK", "NO_RANK"])
def test_a_launched_script_has_the_lines_of_its_start(tmp_path, variable):
    launch = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    child = ["env", f"{variable}=0", sys.executable, SCRIPT]
    command = [*RECORD, "--logdir", tmp_path, "--", sys.executable, "-c", launch, *child]
    subprocess.run(command, cwd=SCRIPTS, check=True)
    lines = [line["where"] for line in report(tmp_path)["code"]["lines"]]
    assert line_of(SCRIPT, "password") in lines


def test_no_source_stores_none(tmp_path):
    log = recorded(tmp_path, None, SCRIPT, "fail", options=["--no-source"], status=1).log
    assert b"sleep(" not in log.path.read_bytes() and b"raise " not in log.path.read_bytes()
    assert line_of(SCRIPT, "logging") in [
        line["where"] for line in report(tmp_path)["code"]["lines"]
    ]


def test_a_crash_is_recorded_without_its_message(tmp_path):
    log = recorded(tmp_path, None, SCRIPT, "fail", status=1).log
    (crash,) = log.all("crash")
    assert (crash["where"], crash["step"]) == (line_of(SCRIPT, "raise"), 19)
    assert crash["error"] == "ValueError"


def test_an_exception_that_leaves_a_record_block_is_a_crash(tmp_path):
    with pytest.raises(KeyError), tb_steptime.record(tmp_path, source=False):
        with tb_steptime.step():
            pass
        raise KeyError("x")
    assert report(tmp_path)["verdict"]["state"] == "crashed"


def on_a_terminal(home, *arguments, record=RECORD):
    """The status, standard output, and the lines of standard error."""
    shutil.copy(SCRIPTS / SCRIPT, home)
    ours, theirs = pty.openpty()
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [*record, *arguments], cwd=home, env=environment, stdout=subprocess.PIPE, stderr=theirs
    )
    os.write(theirs, b"\n")
    said = os.read(ours, 1 << 16).decode().strip().splitlines()
    os.close(ours), os.close(theirs)
    return done.returncode, done.stdout, said


def test_one_command_gives_the_answer_in_a_new_directory(tmp_path):
    for _ in range(2):
        status, out, said = on_a_terminal(tmp_path, sys.executable, SCRIPT)
    assert (status, out, len(said) <= 10) == (0, b"done\n", True)
    assert "compute" in said[0] and f"{SCRIPT}:" in " ".join(said)
    logs = sorted(tmp_path.glob("steptime_logs/your_code-*"), key=os.path.getmtime)
    assert len(logs) == 2 and said[-1] == f"Next: tb-steptime report steptime_logs/{logs[1].name}"


def test_a_crash_is_said_first_and_keeps_its_status(tmp_path):
    status, _, said = on_a_terminal(tmp_path, sys.executable, SCRIPT, "fail")
    ours = said[next(at for at, line in enumerate(said) if line.startswith("ValueError")) + 1 :]
    assert status == 1 and ours[0].startswith("The run crashed after step 19")


def test_it_is_said_once_when_a_shell_starts_several_pythons(tmp_path):
    shell = f"{sys.executable} -c pass; {sys.executable} {SCRIPT}; {sys.executable} -c pass; true"
    said = on_a_terminal(tmp_path, "sh", "-c", shell)[2]
    assert sum(line.startswith("Next: ") for line in said) == 1


def test_quiet(tmp_path):
    assert on_a_terminal(tmp_path, "--quiet", sys.executable, SCRIPT) == (0, b"done\n", [])


def test_an_old_python_gives_only_the_next_command(tmp_path):
    python = interpreter("tf1")
    (said,) = on_a_terminal(
        tmp_path, "--logdir", "my logs", python, SCRIPT, record=[python, *RECORD[1:]]
    )[2]
    assert said.endswith("Next: tb-steptime report 'my logs'")


@pytest.mark.parametrize(
    ("flags", "why"), [([], "imported none of the frameworks"), (["-I"], "`python -I` ignores")]
)
def test_it_says_why_nothing_was_recorded(tmp_path, flags, why):
    (said,) = on_a_terminal(tmp_path, sys.executable, *flags, "-c", "pass")[2]
    assert why in said and not (tmp_path / "steptime_logs").exists()
