"""What only a fresh run can show, and the demo's findings."""

import subprocess
from pathlib import Path

import pytest

import tb_steptime
from tests.builders import command
from tests.recorder.harness import load
from tests.recorder.warm import recorded
from tests.support import ROOT, WORKLOADS, interpreter

OWN = Path(__file__).parent / "scripts"


@pytest.mark.long
@pytest.mark.parametrize("mode", ["graph", "eager"])
def test_shared_nested_and_recurrent_layers_get_their_real_names(tmp_path, mode):
    layers = load(recorded(tmp_path, "tf2", OWN / "named_layers.py", mode)).layers
    timed = set(layers.filter(layers["forward_us"] > 0, kind="layer")["name"])
    assert timed >= {"net/shared", "net/shared_1", "net/inner/fc", "net/rnn/lstm_cell"}
    assert {name for name in timed if ".py:" not in name} <= {
        "net",
        "net/shared",
        "net/shared_1",
        "net/inner",
        "net/inner/fc",
        "net/rnn",
        "net/rnn/lstm_cell",
    }


@pytest.mark.long
def test_checkpoints_of_a_fresh_plain_run_are_bounded_by_their_files(tmp_path):
    train = [
        interpreter("tf1"),
        WORKLOADS / "tf1/healthy.py",
        "--logdir",
        tmp_path,
        "--epochs",
        "2",
    ]
    subprocess.run(train, check=True, capture_output=True)
    saves = tb_steptime.load(tmp_path)[0].saves
    assert saves.select("step", "basis").rows() == [(19, "bounded"), (39, "bounded")]


def test_the_slow_save_fix_as_printed_writes_the_same_weights(tmp_path):
    printed = command("report", ROOT / "demo_logs/slow_first_save", "--format", "markdown")[1]
    (tmp_path / "fix.py").write_text(printed.split("```python\n")[1].split("```")[0])
    check = [interpreter("tf1"), OWN / "printed_fix.py", "fix.py"]
    done = subprocess.run(check, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    usual_calls, fixed_calls = map(int, done.stdout.split())
    assert (usual_calls > 12, fixed_calls < 6) == (True, True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("fine_tuning", []),
        ("healthy", []),
        ("gpflow_timelines", []),
        ("slow_first_save", ["slow-first-save"]),
        ("growing_graph", ["graph-growth"]),
        ("starved_input", ["input-bound"]),
        ("pytorch_loop", ["input-bound"]),
        ("late_rank", ["straggler"]),
        ("stuck_loader", ["stuck"]),
        ("out_of_memory", ["crash"]),
    ],
)
def test_the_demo_logs(name, expected):
    (run,) = tb_steptime.load(ROOT / "demo_logs" / name)
    found = [finding for finding in run.findings if finding.severity == "fault"]
    assert [finding.id for finding in found] == expected
    assert [finding.id for finding in found if finding.where] == expected
