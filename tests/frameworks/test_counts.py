"""Steps, examples, tokens, evaluations and saves equal the scripts' own counts."""

import pytest

from tb_steptime.analysis.rounds import collections, evaluations
from tests.builders import report
from tests.frameworks.trials import SCRIPTS, trial
from tests.recorder.harness import line_of

pytestmark = pytest.mark.long


def counted(part):
    return trial("torch_counts.py", part, options=("--trace-every", "1000"))


@pytest.mark.parametrize(
    ("part", "kinds", "batch", "rounds"),
    [
        ("validation_inside_update", {"train": 9, "accumulate": 3, "eval": 24}, 32, (4, 0)),
        ("teacher_in_each_micro_batch", {"train": 5}, 24, (0, 0)),
        ("evaluates_with_gradients", {"train": 10, "eval": 10}, 50, (10, 0)),
        ("rollouts", {"train": 24, "collect": 80}, 10, (0, 4)),
        # The moves before the first update are a part of that step.
        ("moves_with_gradients", {"train": 12, "collect": 55}, 16, (0, 11)),
        ("fetches_first", {"train": 5, "input": 22}, 32, (0, 0)),
        ("two_views_of_each", {"train": 5, "input": 7}, 8, (0, 0)),
        ("two_optimizers", {"train": 6}, 8, (0, 0)),
    ],
)
def test_steps_examples_and_rounds(part, kinds, batch, rounds):
    found = counted(part)
    steps, tables = report(found.recording.logdir)["steps"], found.run._tables
    assert (steps["kinds"], steps["batch_size"], steps["tokens_per_s"]) == (kinds, batch, None)
    assert set(found.run.steps.filter(kind="train")["examples"]) == {batch}
    assert (len(evaluations(tables)[0]), len(collections(tables)[0])) == rounds


@pytest.mark.parametrize(
    ("part", "tokens"), [("ids_by_keyword", [15, 18, 21, 24]), ("time_first", [21] * 4)]
)
def test_ids_are_counted_as_tokens(part, tokens):
    steps = counted(part).run.steps.filter(kind="train")
    assert steps.select("examples", "tokens").rows() == [(3, each) for each in tokens]


def test_a_jax_step_is_counted_only_where_its_shapes_are_known():
    steps = trial("jax_counts.py", options=("--trace-every", "3")).run.steps.filter(kind="train")
    sizes = zip(steps.select("examples", "tokens").rows(), (6, 6, 6, 2) * 3, strict=True)
    known = [(found, (rows, 5 * rows)) for found, rows in sizes if found != (0, 0)]
    assert len(known) > 3 and [pair for pair in known if pair[0] != pair[1]] == []


def test_each_file_that_a_package_saves_through_a_file_object_is_one_save():
    found = counted("package_saves")
    printed, saves = found.printed["package_saves"], found.run.saves
    assert sorted(saves.select("path", "bytes").rows()) == sorted(printed["sizes"].items())
    lines = [line_of(SCRIPTS / "torch_counts.py", mark) for mark in ("# archive", "# memory")]
    assert saves["where"].to_list() == [lines[0], lines[1], lines[1]] * 2
    assert len(found.run.steps) == 7 and not printed["is_watched"]


def test_a_save_into_a_folder_has_the_size_of_its_own_files():
    found = counted("full_folder")
    assert found.run.saves["bytes"][-1] == found.printed["full_folder"]
