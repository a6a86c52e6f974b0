import json
import random

import pytest

from tests.builders import US0, command, recorded, timeline, write_trace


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
    assert {row["name"]: row["verdict"] for row in found["layers"]} == {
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
