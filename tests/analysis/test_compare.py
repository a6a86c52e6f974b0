import json
import random

import pytest

from tests.builders import (
    US0,
    command,
    line_samples,
    ns,
    recorded,
    report,
    save_records,
    timeline,
    write_trace,
)


def noisy(directory, level, seed, gap=0.0001):
    noise = random.Random(seed)
    durations = [
        level * noise.lognormvariate(0, 0.1) * (2 if 40 < n < 55 else 1) for n in range(160)
    ]
    recorded(directory, durations, [gap] * 160)
    return directory


def compare(base, new, *arguments):
    status, out, _ = command("compare", base, new, "--format", "json", *arguments)
    return status, json.loads(out)


def test_two_runs_of_the_same_script_pass(tmp_path):
    base = noisy(tmp_path / "base", 0.1, 0)
    for seed in range(1, 15):
        status, found = compare(
            base, noisy(tmp_path / str(seed), 0.1, seed), "--max-slowdown", "5%"
        )
        assert (status, found["step"]["verdict"]) == (0, "same")


@pytest.mark.parametrize(
    ("level", "gap"), [(0.14, 0.0001), (0.1, 0.04)], ids=["in steps", "between steps"]
)
def test_a_real_slowdown_fails_the_gate(tmp_path, level, gap):
    base, new = noisy(tmp_path / "a", 0.1, 0), noisy(tmp_path / "b", level, 1, gap)
    status, found = compare(base, new, "--max-slowdown", "5%")
    assert (status, found["step"]["verdict"]) == (1, "slower")
    assert found["step"]["low"] < 0.4 < found["step"]["high"]
    assert compare(base, new, "--max-slowdown", "60%")[0] == 0
    assert compare(new, base, "--max-slowdown", "0%")[0] == 0


def test_layers_that_change_come_and_go(tmp_path):
    for run, (extra, us) in {"a": ("old", 100), "b": ("new", 300)}.items():
        ops = [
            ("gradients/fc/x_grad/Mul", "Mul", 0, us),
            (f"{extra}/Mul", "Mul", 400, 10),
            ("same/Mul", "Mul", 500, 10),
        ]
        for step in range(4):
            write_trace(tmp_path / run / f"t{step}.json", timeline(US0 + step * 1000, ops))
    _, found = compare(tmp_path / "a", tmp_path / "b")
    assert {row["name"]: row["verdict"] for row in found["layer_totals"]} == {
        "fc": "slower",
        "new": "added",
        "old": "removed",
        "same": "same",
    }
    for form in ("text", "markdown", "csv", "html"):
        assert "added" in command("compare", tmp_path / "a", tmp_path / "b", "--format", form)[1]


def test_a_gate_that_cannot_be_judged_does_not_pass(tmp_path):
    for run in "ab":
        write_trace(tmp_path / run / "t.json", timeline())
    status, _, err = command("compare", tmp_path / "a", tmp_path / "b", "--max-slowdown", "5%")
    assert (status, "too few steps" in err) == (2, True)
    assert "holds 2 runs" in command("compare", tmp_path, tmp_path / "a")[2]


STEADY = [0.1] * 400


@pytest.mark.parametrize(
    ("base", "new", "change"),
    [
        (STEADY, [1 if n % 3 == 0 else 0.1 for n in range(400)], 3),
        (STEADY, [20.1 if n % 40 == 20 else 0.1 for n in range(400)], 5),
        (STEADY, [300.1 if n == 200 else 0.1 for n in range(400)], 7.5),
        (STEADY, [0.1] * 50 + [0.3] * 350, 1.75),
        ([1.5] * 100 + [0.1] * 300, [1.5] * 400, 2.35),
        (STEADY, [0.11] * 100, 0.1),
    ],
    ids=[
        "every third step",
        "ten stalls",
        "one stall",
        "triples",
        "slow first epoch",
        "10%, shorter",
    ],
)
def test_the_gate_judges_the_time_for_the_same_work(tmp_path, base, new, change):
    recorded(tmp_path / "a", base)
    recorded(tmp_path / "b", new)
    status, found = compare(tmp_path / "a", tmp_path / "b", "--max-slowdown", "5%")
    assert (status, found["work"]["change"]) == (1, pytest.approx(change, rel=0.02))
    assert sum(part["new"] for part in found["parts"]) == pytest.approx(found["work"]["new"])
    assert compare(tmp_path / "b", tmp_path / "a")[1]["work"]["verdict"] == "faster"


def test_steady_steps_catch_a_tenth_and_pass_a_repeat(tmp_path):
    def run(name, level, seed):
        noise = random.Random(seed)
        level *= noise.lognormvariate(0, 0.01)
        recorded(tmp_path / name, [level * noise.lognormvariate(0, 0.03) for _ in range(300)])
        return tmp_path / name

    passed = caught = 0
    for seed in range(20):
        base = run(f"a{seed}", 0.1, seed)
        passed += compare(base, run(f"b{seed}", 0.1, 100 + seed), "--max-slowdown", "5%")[0] == 0
        caught += compare(base, run(f"c{seed}", 0.11, 200 + seed), "--max-slowdown", "5%")[0]
    assert (passed, caught >= 17) == (20, True)


def test_one_busy_stretch_is_noise(tmp_path):
    recorded(tmp_path / "a", STEADY)
    recorded(tmp_path / "b", [0.2 if 100 <= n < 150 else 0.1 for n in range(400)])
    assert compare(tmp_path / "a", tmp_path / "b", "--max-slowdown", "5%")[0] == 0


def test_it_names_the_slower_run_and_the_part_and_line_that_explain_it(tmp_path):
    recorded(
        tmp_path / "a", [0.1] * 100, more=[line_samples(1, 10, ("train", 10, "t.py:5", "ops"))]
    )
    saves = [one for n in range(10) for one in save_records(n, 2 + 3 * n, 2)]
    samples = line_samples(1, 30, ("train", 10, "t.py:5", "ops"), ("save", 20, "t.py:7", "library"))
    recorded(tmp_path / "b", [0.1] * 100, ([0] * 9 + [2]) * 10, [*saves, samples])
    for base, new in ("ab", "ba"):
        found = compare(tmp_path / base, tmp_path / new)[1]
        assert found["summary"].startswith("`b` takes 3.0 times as long as `a`")
        assert "“Saves and loads”" in found["summary"] and "t.py:7" in found["summary"]
        assert found["step"]["verdict"] == "same"  # the median, less saves


def test_other_batch_sizes_are_compared_for_each_example(tmp_path):
    for run, size in (("a", 32), ("b", 128)):
        fit = {"type": "fit_begin", "start": ns(0.5), "batch_size": size}
        recorded(tmp_path / run, [size / 320] * 50, more=[fit])
    status, found = compare(tmp_path / "a", tmp_path / "b", "--max-slowdown", "5%")
    assert (status, found["unit"], found["work"]["verdict"]) == (0, "example", "same")


def test_a_layer_holds_the_layers_inside_it_as_in_the_layer_table(tmp_path):
    for run, us in (("a", 100), ("b", 400)):
        ops = [("block/Mul", "Mul", 0, 50), ("block/inner/Mul", "Mul", 60, us)]
        for step in range(4):
            write_trace(tmp_path / run / f"t{step}.json", timeline(US0 + step * 1000, ops))
    found = compare(tmp_path / "a", tmp_path / "b")[1]
    sizes = {row["name"]: row["new"] for row in found["layer_totals"]}
    assert (sizes["block"], sizes["block/inner"]) == (450, 400)
    assert "`block/inner`" in found["summary"]


def test_an_interval_too_wide_to_rule_out_four_times_the_limit_does_not_pass(tmp_path):
    for run in "ab":
        recorded(tmp_path / run, [0.1] * 14)
    status, _, err = command("compare", tmp_path / "a", tmp_path / "b", "--max-slowdown", "5%")
    assert status == 2 and "cannot judge. The change is between -20% and +25%" in err
    assert compare(tmp_path / "a", tmp_path / "b", "--max-slowdown", "7%")[0] == 0


def sized(directory, seconds, examples, length, *more):
    columns = {"examples": [examples] * 60, "tokens": [examples * length] * 60}
    recorded(directory, [seconds] * 60, [0] * 60, more, **columns)
    return directory


@pytest.mark.parametrize(
    ("examples", "length", "is_padded", "unit", "verdict"),
    [
        (64, 32, False, "example", "faster"),
        (16, 128, False, "token", "faster"),
        (16, 128, True, "step", "slower"),
    ],
)
def test_the_same_work_is_counted_in_examples_or_tokens(
    tmp_path, examples, length, is_padded, unit, verdict
):
    padding = [{"type": "padding", "time": ns(2), "length": length, "used": 30}] * is_padded
    base = sized(tmp_path / "a", 0.1, 16, 32)
    _, found = compare(base, sized(tmp_path / "b", 0.2, examples, length, *padding))
    assert (found["unit"], found["work"]["verdict"]) == (unit, verdict)
    rates = {one["name"]: one["new"] for one in found["throughput"]}
    assert rates == pytest.approx({"examples/s": examples * 5, "tokens/s": examples * length * 5})


def test_what_else_changed_is_named(tmp_path):
    def setup(version, threads):
        versions = {"type": "frameworks", "versions": {"torch": version, "jax": "0.9"}}
        return versions, {"type": "option", "name": "threads", "values": {"count": threads}}

    compiled = {"type": "option", "name": "torch.compile", "values": {"dynamic": None}}
    gpu = {"type": "option", "name": "gpu", "values": {"model": "H100"}}
    base = sized(tmp_path / "a", 0.1, 8, 0, *setup("2.3", 1))
    _, found = compare(base, sized(tmp_path / "b", 0.1, 8, 0, *setup("2.9", 4), compiled, gpu))
    assert [tuple(one.values()) for one in found["changed"]] == [
        ("version of torch", "2.3", "2.9"),
        ("threads", "1", "4"),
        ("device", "CPU", "GPU"),
        ("`torch.compile`", "not set", "on"),
    ]
    assert "threads (1 → 4)" in found["summary"]


def test_the_steady_pace_has_evaluations_and_saves_but_no_start_up(tmp_path):
    kinds = (["train"] * 10 + ["eval"]) * 4
    durations = [5.0] + [0.1 if kind == "train" else 0.5 for kind in kinds[1:]]
    gaps = [2.0 * (at == 15) for at in range(44)]
    save = save_records(0, 1 + sum(durations[:16]), 2.0)
    recorded(tmp_path, durations, gaps, save, kind=kinds, examples=[8] * 44, tokens=[80] * 44)
    steps = report(tmp_path)["steps"]
    assert (steps["examples_per_s"], steps["tokens_per_s"]) == pytest.approx((80, 800))
    assert steps["next_1000_steps_s"] == pytest.approx(100 + 1000 * (4 * 0.5 + 2) / 39)
    assert steps["steady_examples_per_s"] == pytest.approx(8000 / steps["next_1000_steps_s"])
