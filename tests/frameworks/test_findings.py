"""The cause comes first, in the user's own framework, and its patch or its advice cures it."""

import re
import shutil
import subprocess
from typing import NamedTuple

import pytest

from tests.analysis.fast_machines import first_finding
from tests.analysis.faults import faults
from tests.builders import command
from tests.frameworks.trials import SCRIPTS, trial
from tests.recorder.harness import recorded
from tests.support import cases
from tests.workloads.recordings import load

pytestmark = pytest.mark.long
CODE = {
    "tensorflow": r"\btf\.|TensorFlow|session\.run|\bTF_",
    "torch": r"\btorch\.|PyTorch|DataLoader|Lightning",
    "jax": r"\bjax\.|\bJAX\b|\bnnx\.|[oO]ptax",
}


class Case(NamedTuple):
    finding: str
    patch: str | None = "same"
    """What it does to the weights: leaves them the "same", or gives "other" ones."""
    line: str | None = None
    """Text on the line that the finding names, unless a comment there marks it."""
    remains: bool = False
    """The patch makes the fault smaller, but a model this small still waits."""


CASES = {
    "torch_faults.py slow_examples": Case("input-bound", remains=True),
    "torch_faults.py short_epochs": Case("worker-restarts"),
    "torch_faults.py rows_of_a_tensor": Case("input-bound", None),
    "torch_faults.py anomalies": Case("anomaly-detection"),
    "torch_faults.py history": Case("kept-graphs"),
    "torch_faults.py carried_state": Case("kept-graphs", None),
    "torch_faults.py new_sizes": Case("retracing", "other"),
    "torch_faults.py lists_of_arrays": Case("list-conversion"),
    "torch_faults.py saves": Case("save-overhead"),
    "lightning_faults.py saves_by_step": Case("save-overhead"),
    "lightning_faults.py saves_by_default": Case("save-overhead"),
    "lightning_faults.py validates": Case("evaluation-overhead"),
    "lightning_faults.py validates_each_epoch": Case("evaluation-overhead"),
    "lightning_faults.py anomalies": Case("anomaly-detection"),
    "transformers_faults.py saves": Case("save-overhead"),
    "transformers_faults.py evaluates": Case("evaluation-overhead"),
    "transformers_faults.py slow_examples": Case("input-bound", "other", remains=True),
    "jax_faults.py static_rate": Case("retracing", "other"),
    "jax_faults.py new_shapes": Case("retracing", None),
    "jax_faults.py new_functions": Case("retracing", None),
    "jax_faults.py saves": Case("save-overhead"),
    "keras_faults.py slow_batches torch": Case("input-bound", remains=True),
    "keras_faults.py saves jax": Case("save-overhead"),
    "field/digits_convnet.py": Case("worker-restarts", None),
    "field/flax_house_prices.py": Case("eager-execution", None),
    "field/keras_churn.py": Case("eager-execution", "other", "model.compile("),
    "field/nnx_growth_model.py": Case("model-splitting", None),
    "field/skipgram.py": Case("dense-update", None, ".step()"),
    "field/ticket_classifier.py": Case("padding", None, ".train()"),
}
# Other scripts have the same findings as these.
EXTRA = [
    "lightning_faults.py saves_by_default",
    "lightning_faults.py validates_each_epoch",
    "lightning_faults.py anomalies",
    "transformers_faults.py saves",
    "transformers_faults.py slow_examples",
    "keras_faults.py saves jax",
    "field/digits_convnet.py",
    "torch_faults.py rows_of_a_tensor",
    "torch_faults.py carried_state",
    "jax_faults.py new_functions",
]


def check_speaks_only_of(framework, logdir):
    for arguments in (("report",), ("report", "--format", "json"), ("fix",)):
        status, *printed = command(arguments[0], logdir, *arguments[1:])
        foreign = "|".join(code for name, code in CODE.items() if name != framework)
        assert status == 0 and re.findall(f".{{0,60}}(?:{foreign})", "".join(printed)) == []


@pytest.mark.parametrize("name", cases(CASES, EXTRA))
def test_the_cause_is_first_and_its_fix_works(tmp_path, monkeypatch, name):
    case, (source, *arguments) = CASES[name], name.split()
    script = tmp_path / source.rpartition("/")[2]
    text = (SCRIPTS / source).read_text()  # a patch leaves alone what `--fixed` decides
    script.write_text(text.replace('="--fixed" in sys.argv', "=False") if case.patch else text)
    shutil.copy(SCRIPTS / "common.py", tmp_path)

    def record(logs, *more):
        env = {"KERAS_BACKEND": arguments[-1]} if len(arguments) > 1 else {}
        return recorded(tmp_path / logs, "torch", script, *arguments, *more, env=env)

    before = record("before")
    first = first_finding(before.logdir, monkeypatch)
    assert (first.id, first.severity) == (case.finding, "fault"), first.summary
    line = script.read_text().splitlines()[int(first.where.rpartition(":")[2]) - 1]
    assert (case.line or f"# {(arguments or ['cause'])[0]}") in line
    check_speaks_only_of(before.log.all("frameworks")[-1]["backend"], before.logdir)

    diff = command("fix", before.logdir)[1]
    assert first.fix and bool(diff) == bool(case.patch), command("fix", before.logdir)[2]
    if diff:
        subprocess.run(["git", "apply"], input=diff, text=True, cwd=tmp_path, check=True)
    after = record("after", *([] if diff else ["--fixed"]))
    left = [finding.cost_s for finding in faults(load(after)) if finding.id == case.finding]
    assert left == [] or (case.remains and left[0] < first.cost_s / 2)
    was, now = (load(one).steps.filter(kind="train")["count"].sum() for one in (before, after))
    assert now == was
    if case.finding == "save-overhead":
        was, now = (load(one).saves.filter(kind="save")["step"][-1] for one in (before, after))
        assert now == was and "a crash would now lose" in diff.replace("\n#", "")
    if case.patch == "same":
        assert after.printed["weights"] == before.printed["weights"]
    elif diff:
        assert "Can change results" in diff


def test_a_step_that_is_already_bound_is_not_told_to_bind(tmp_path):
    done = recorded(tmp_path, "torch", SCRIPTS / "field/nnx_growth_model.py", "--fixed")
    rows = [row for record in done.log.all("lines") for row in record["rows"]]
    assert ("splitting", "cached") in {(row[4], row[-1]) for row in rows}
    assert [one.id for one in load(done).findings if "cached_partial" in (one.fix_code or "")] == []


@pytest.mark.parametrize("script", sorted(SCRIPTS.glob("healthy/*.py")), ids=lambda path: path.stem)
def test_a_tutorial_raises_no_fault(script):
    found = trial(script)
    assert faults(found.run) == []
    assert command("report", found.recording.logdir)[1].count("No fault found") == 1
    assert len(found.run.steps.filter(kind="train", traced=True)) >= 3
    check_speaks_only_of(
        found.recording.log.all("frameworks")[-1]["backend"], found.recording.logdir
    )
