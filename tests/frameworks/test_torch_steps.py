"""PyTorch's steps, waits and saves against the scripts' own stopwatches."""

import pytest

from tests.frameworks.trials import SCRIPTS, plain, trial
from tests.recorder.harness import line_of, recorded
from tests.stopwatch import median_ratio
from tests.support import every

pytestmark = [pytest.mark.long, pytest.mark.timed]
LOOPS = {
    "plain": (36, 36),
    "accumulation": (20, 0),
    "two_optimizers": (24, 0),
    "teacher": (24, 0),
    "without_a_loader": (24, 20),
    "forgets_no_grad": (24, 24),
    "closure": (8, 0),
    "skips_bad_batches": (20, 0),
    "without_modules": (20, 0),
}
COMPILED = [
    "with_inductor",
    "in_place",
    "whole_step",
    "optimizer_alone",
    "with_a_hook",
    "new_sizes",
]


def loops():
    return trial("torch_loops.py", options=("--trace-every", "7"))


def compiled():
    return trial("torch_compiled.py", options=("--trace-every", "5"))


@pytest.mark.parametrize("part", LOOPS)
def test_steps_are_found_without_markers(part):
    found, laps = loops(), loops().printed[part]
    train, evaluation = (found.steps(part, kind) for kind in ("train", "eval"))
    assert (train["count"].sum(), len(evaluation)) == LOOPS[part]
    assert laps["weights"] == plain("torch_loops.py")[part]["weights"]
    if len(train) == len(laps["train"]):
        assert median_ratio(train, laps["train"]) == pytest.approx(1, abs=0.1)
    else:  # until a step has passed, the optimizer of an earlier part may be waited for
        assert len(train) == len(laps["train"]) - 1


def test_evaluation_steps_leave_out_the_time_between_them():
    laps = loops().printed["plain"]["eval"]
    assert median_ratio(loops().steps("plain", "eval"), laps) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("part", ["plain", "accumulation"])
def test_every_wait_for_the_loader_is_measured(part):
    inside = loops().steps(part, "train")["input"].sum()
    between = loops().steps(part, "input")["duration_ns"].sum()
    assert bool(inside) == (part == "accumulation")
    assert (inside + between) / 1e9 == pytest.approx(sum(loops().laps("input", part)), rel=0.1)


@pytest.mark.parametrize("part", COMPILED)
def test_a_compiled_model_compiles_as_it_would_without_the_recorder(part):
    ours, theirs = compiled().printed[part], plain("torch_compiled.py")[part]
    assert (ours["graphs"], ours["weights"]) == (theirs["graphs"], theirs["weights"])
    assert compiled().steps(part, "train")["count"].sum() == len(ours["train"])


def test_a_compiled_step_is_timed_and_traced():
    steps = compiled().steps("with_inductor", "train")
    laps = compiled().printed["with_inductor"]["train"]
    assert median_ratio(steps, laps) == pytest.approx(1, abs=0.1)
    top = compiled().during("with_inductor").layers.row(0, named=True)
    assert top["name"] == "net/body/0" and top["forward_us"] > 0 and top["backward_us"] > 0


def test_a_recompile_has_its_line_and_the_size_that_changed():
    compiles = compiled().recording.log.part("new_sizes").all("compile", function="Net.forward")
    assert {one["where"] for one in compiles} == {
        line_of(SCRIPTS / "torch_compiled.py", "model(x)")
    }
    changes = [(c["argument"], c["how"], c["now"]) for one in compiles for c in one["changed"]]
    assert changes == [("x", "shape", "16"), ("x", "shape", "24")]


def test_each_way_to_save_is_one_save():
    found = trial("torch_saves.py")
    saves = found.run.saves.rows(named=True)
    assert [(save["kind"], save["api"]) for save in saves] == [
        ("save", "torch.save"),
        ("load", "torch.load"),
        ("save", "save_file"),
        ("load", "load_model"),
        ("save", "checkpoint.save"),
        ("load", "checkpoint.load"),
        ("save", "checkpoint.async_save"),
        ("save", "torch.save"),
    ]
    for save in saves[:-2]:
        assert save["duration_s"] == pytest.approx(found.laps(save["api"])[0], 0.1, abs=0.01)
    assert saves[0]["bytes"] == found.printed["bytes"]
    assert every(save["bytes"] > 60e6 for save in saves[:-1])
    whole = found.printed["checkpoint.async_save"][0] + found.printed["background"][0]
    assert saves[-2]["duration_s"] + saves[-2]["background_s"] == pytest.approx(whole, rel=0.1)


@pytest.mark.parametrize(
    ("which", "workers", "start", "function"),
    [
        ("getitem", 0, "fork", "Examples.__getitem__"),
        ("transform", 2, "fork", "Blur.forward"),
        ("collate", 1, "spawn", "stack_examples"),
    ],
)
def test_the_slow_line_of_a_loader_is_named_also_in_its_workers(which, workers, start, function):
    found = trial("torch_workers.py", which, workers, start, run=recorded)
    first, line = found.run.findings[0], line_of(SCRIPTS / "torch_workers.py", f"# slow {which}")
    assert (first.id, first.severity) == ("input-bound", "fault")
    assert (first.subject, first.where) == (function, line)
    waits = found.run.steps.filter(kind="input")["duration_ns"].sum() / 1e9
    assert waits == pytest.approx(sum(found.printed["input"]), rel=0.1)
