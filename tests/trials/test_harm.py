"""Harmful edits, forced through real trials, are rejected."""

import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tb_steptime.edits.script import Edit, differ
from tb_steptime.formats.io.reading import Limits
from tb_steptime.runs import read_runs
from tb_steptime.trials.candidates import Candidate, Version, make
from tb_steptime.trials.running import Runner
from tb_steptime.trials.sameness import compare
from tb_steptime.trials.search import Search
from tests.recorder.harness import recorded
from tests.support import ROOT, interpreter

pytestmark = pytest.mark.long

SCRIPTS = Path(__file__).parent / "scripts"
LOADER = "num_workers=args.workers"
WORKERS = {LOADER: f"{LOADER} + 2"}
SPAWNED = {LOADER: f'{LOADER} + 1, multiprocessing_context="spawn"'}
PERSISTENT = {LOADER: f"{LOADER} + 2, persistent_workers=True"}

# The command; then for each edit: its replacements, what it admits to changing, and the reason.
HARMS = {
    "torch harmed.py Plain": [
        ({"% 20 ==": "% 300 ==", "torch.save(optimizer": "print(optimizer"}, ["saves"], "no save"),
        ({"% 20 ==": "% 300 =="}, ["saves"], "never saves net.pt"),
        ({"% 20 ==": "% 70 =="}, ["saves"], "last saves net.pt at step 139"),
        ({"% 25 ==": "% 100 =="}, ["saves"], "its weights are"),
        ({"args.workers": "2"}, [], "the flag `--workers` would no longer work"),
        ({**SPAWNED, "transform = None": "transform = lambda x: x"}, [], "[pP]ickl"),
        ({**SPAWNED, 'if __name__ == "__main__":': "if True:"}, [], "ended with status 1"),
    ],
    "torch harmed.py Seeks": [(WORKERS, [], "rows")],
    "torch harmed.py Draws": [(WORKERS, [], "of its rows are distinct")],
    "torch harmed.py Scheduled": [(PERSISTENT, ["order"], "rows")],
    "torch harmed_jax.py": [
        ({'static_argnames="keep"': "static_argnames=()"}, ["rounding"], "Concretiz")
    ],
    "torch plateau.py": [
        ({"Trainer(": "Trainer(check_val_every_n_epoch=2, "}, ["evaluations"], "ReduceLROnPlateau")
    ],
    "tf2 harmed_keras.py": [
        ({'"mse"': '"mse", steps_per_execution=32'}, ["rounding"], "8,192 rows")
    ],
    "tf2.4 harmed_keras.py": [
        (
            {"evaluate(": "test_on_batch(", "+ 5, verbose=0": "+ 5"},
            ["rounding"],
            "an evaluation gives",
        )
    ],
}


def replacing(name, texts, changes):
    def edit(open_):
        script, _ = open_(f"{name}:1")
        for old, new in texts.items():
            start = script.text.rindex(old)
            yield script.change(start, start + len(old), new)

    return Edit(f"Use {list(texts.values())}.", edit, differ("as it says", *changes))


@pytest.fixture
def started(tmp_path, monkeypatch):
    def start(command):
        stack, name, *arguments = command.split()
        source = ROOT / "tests/edits/scripts" if name == "plateau.py" else SCRIPTS
        script = Path(shutil.copy(source / name, tmp_path))
        recorded(tmp_path / "logs", stack, script, *arguments, options=["--budget", "0"])
        (run,), _ = read_runs([str(tmp_path / "logs")], None, Limits())
        runner = Runner([str(interpreter(stack)), name, *arguments], 3600, [], has_network=False)
        return name, run, runner

    monkeypatch.chdir(tmp_path)
    return start


@pytest.mark.parametrize("command", HARMS)
def test_a_harmful_edit_is_rejected(started, command):
    name, run, runner = started(command)
    with closing(runner):
        search = Search(run, runner)
        for texts, changes, reason in HARMS[command]:
            assert not search.attempt(Candidate("forced", None, [replacing(name, texts, changes)]))
            outcome = search.outcomes.pop()
            assert outcome.status == "rejected" and re.search(reason, outcome.reason), outcome
        assert search.result(None)[1] == b""


def test_workers_give_a_dataset_that_draws_the_same_rows_and_weights(started):
    name, run, runner = started("torch harmed.py Plain")
    edited = make(run, Version(), replacing(name, PERSISTENT, [])).version
    with closing(runner):
        before, after = (runner.trial(version, 120) for version in (Version(), edited))
    assert compare(before, before, after, [], is_unproven=True) == (
        "same",
        [
            "120 updates",
            "the same 480 rows, in order",
            "the same weights",
            "no evaluations",
            "10 saves",
        ],
    )
