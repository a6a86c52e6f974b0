"""Other people's slow scripts: the cause comes first, and the patch does what it says."""

import math

import pytest

from tests.analysis.fast_machines import first_finding
from tests.analysis.faults import OWN, faults
from tests.analysis.field import CASES, Project
from tests.builders import command
from tests.recorder.harness import line_of, recorded
from tests.support import cases, every

pytestmark = pytest.mark.long
# For the others, the patch is the cure.
CURED = [*list(CASES)[:9], "field/short_epochs"]
# Other scripts have the same findings as these.
EXTRA = [
    "field/functions_eagerly",
    "field/run_eagerly",
    "field/hdf5_batches",
    "field/sequence_waits",
    "field/summary_loop",
    "field/summaries_each_step",
    "field/scalars_each_batch",
    "field/validation_steps",
    "field/leaf_generator",
    "field/click_stream",
    "field/iterator_each_step",
    "field/take_each_epoch",
    "field/dense_embedding_tf1",
    "field/map_then_shuffle",
    "field/shuffle_then_map",
    "field/random_map",
    "field/sensor_records",
    "field/cosine_schedule",
    "field/ragged_tagger",
    "field/safe_saver",
    "field/saves_each_batch",
    "everyday/pydataset_fix",
    "everyday/predict_in_loop",
    "everyday/eager_loop",
    "everyday/checkpoint_fix",
    "threads/click_records",
    "threads/gan_logging",
    "threads/multitask_assays",
]


def trained(trial):
    return trial.run.steps.filter(kind="train")["count"].sum()


def check_image_folder(before, after):
    assert after.printed[0]["reshuffles"]


def check_dense_embedding(before, after):
    losses = after.printed[-1]["losses"]
    assert losses[-1] < losses[0] / 2


def check_validation_setup(before, after):
    kinds = after.run.steps["kind"]
    assert kinds[-1] == "eval" and 2 <= (kinds == "eval").sum() < 30


def check_no_clear_session(before, after):
    """A graph for each model is no growth, however the models' times drift."""
    assert "graph-growth" not in [finding.id for finding in after.run.findings]


def check_accuracy_in_loop(before, after):
    assert after.printed[-1]["losses"] == before.printed[-1]["losses"]


def check_fit_in_loop(before, after):
    assert after.printed[-1]["losses"] == pytest.approx(before.printed[-1]["losses"], rel=1e-3)


def check_saves_each_step(before, after):
    """What is saved in the end is what was trained."""
    assert set(after.printed[-1]["losses"]) == {0}


def check_saves_each_batch(before, after):
    assert 1 <= len(after.run.saves) < len(before.run.saves) / 10
    assert after.run.saves["step"][-1] == before.run.saves["step"][-1]


def check_shuffle_then_map(before, after):
    was, now = (trial.printed[-1]["losses"] for trial in (before, after))
    assert now[::2] == pytest.approx(was[::2], rel=1e-4) and len(set(now[1::2])) == 8


check_first_save = check_saves_each_step
check_random_map = check_accuracy_in_loop  # the examples come in the same order
check_dense_embedding_tf1 = check_dense_embedding


@pytest.mark.parametrize("name", cases(CASES, EXTRA))
def test_the_cause_is_first_and_its_patch_works(tmp_path, monkeypatch, name):
    case, project = CASES[name], Project(tmp_path, name, has_cure=False)
    before = project.record("before")
    first = first_finding(tmp_path / "before", monkeypatch)
    assert (first.id, first.severity) == (case.finding, "fault"), first.summary
    assert case.line in project.line(first.where)
    assert first.fix and "..." not in first.fix + (first.fix_code or "")

    diff = project.patch("before")
    assert bool(diff) == bool(case.patch), command("fix", tmp_path / "before")[2]
    if not diff:
        return
    after = project.record("after")
    assert case.remains or case.finding not in [finding.id for finding in faults(after.run)]
    assert trained(after) == trained(before)
    was, now = (trial.printed[-1]["weights"] for trial in (before, after))
    assert len(now) == len(was) and not any(map(math.isnan, now))
    if case.patch == "same":
        assert now == pytest.approx(was, rel=1e-6)
    else:
        assert "Can change results" in diff
        assert case.patch == "other" or now == pytest.approx(was, rel=1e-2, abs=1e-2)
    if check := globals().get(f"check_{project.script.stem}"):
        check(before, after)


@pytest.mark.extra
@pytest.mark.parametrize("name", CURED)
def test_the_threads_own_cure_leaves_no_fault(tmp_path, name):
    assert faults(Project(tmp_path, name).record("logs", *CASES[name].cure).run) == []


def test_a_crash_comes_first_with_its_step_and_line(tmp_path):
    script = OWN / "everyday/crashed_run.py"
    recorded(tmp_path, "tf2", script, status=1)
    first = command("report", tmp_path)[1].split("Findings\n--------\n")[1].splitlines()[:2]
    raised = line_of(script, "raise RuntimeError")
    assert first[0] == f"Fault: crash at {raised}"
    assert every(text in first[1] for text in ("after step 20", "RuntimeError"))
    slowest = command("report", tmp_path, "--format", "csv", "--table", "code")[1].splitlines()
    (row,) = (row for row in slowest if "time.sleep(3)" in row)
    assert float(row.rpartition(",")[2]) == pytest.approx(3, rel=0.1)
