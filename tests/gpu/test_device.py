"""Checks what `record.py` recorded on a GPU, in the folder that `STEPTIME_GPU_LOGS` names.

Without one, it records the same scripts on the CPU, so that they and these checks keep working.
"""

import json
import os
from pathlib import Path
from statistics import quantiles
from typing import NamedTuple

import polars as pl
import pytest

import tb_steptime
from tests.builders import faults, report
from tests.frameworks.trials import attributed, by_name
from tests.gpu.record import CASES
from tests.recorder.harness import logs_in
from tests.stopwatch import median_ratio
from tests.support import every, interpreter, run

pytestmark = [pytest.mark.long, pytest.mark.timed]
RECORD = Path(__file__).with_name("record.py")
GPU_LOGS = os.environ.get("STEPTIME_GPU_LOGS")


class Case(NamedTuple):
    logs: Path
    run: object
    plain: dict
    recorded: dict

    def steps(self, part):
        (log,) = logs_in(self.logs)
        window = log.part(part).window
        inside = pl.col("start_ns").is_between(window.start, window.stop)
        return self.run.steps.filter(inside, kind="train")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = Path(GPU_LOGS or tmp_path_factory.mktemp("cpu"))
    if not GPU_LOGS:
        run(interpreter("torch"), RECORD, folder, "cpu", cwd=folder)
    found = {}
    for name in CASES:
        printed = json.loads((folder / name / "printed.json").read_text())
        assert bool(printed["recorded"]["device"]) == bool(GPU_LOGS)
        found[name] = Case(folder / name, tb_steptime.load(folder / name)[0], **printed)
    return found


@pytest.mark.parametrize("name", CASES)
def test_the_weights_and_the_devices_in_use_are_the_same(cases, name):
    case = cases[name]
    for key in ("weights", "contexts"):
        assert case.recorded[key] == case.plain[key]
    assert report(case.logs)["notices"] == []


@pytest.mark.parametrize(("name", "part"), [("loop", "synchronised"), ("graph", "replayed")])
def test_each_step_agrees_with_a_synchronised_stopwatch(cases, name, part):
    case = cases[name]
    assert median_ratio(case.steps(part), case.recorded["laps"]) == pytest.approx(1, abs=0.1)


def test_steps_that_run_ahead_of_the_device_add_up_to_the_stopwatch(cases):
    case = cases["loop"]
    steps, (log,) = case.steps("ahead"), logs_in(case.logs)
    tracing = sum(one["duration_ns"] for one in log.part("ahead").all("overhead"))
    total_s = (steps["duration_ns"].sum() + tracing) / 1e9
    assert (len(steps), total_s) == (60, pytest.approx(case.recorded["ahead_s"], rel=0.1))


def test_ops_belong_to_their_layers_and_take_what_the_stopwatch_says(cases):
    case = cases["loop"]
    rows = by_name(case.run)
    wide, narrow = rows["model/wide"], rows["model/narrow"]
    assert attributed(case.run) >= 0.9
    assert every(
        wide[f"{phase}_us"] > narrow[f"{phase}_us"] > 0 for phase in ("forward", "backward")
    )
    # A kernel's launch, mistaken for the kernel, would be a hundred times too short.
    assert 0.5 < wide["forward_us"] / 1e6 / case.recorded["wide_forward_s"] < 2


def test_memory_is_what_pytorch_counts(cases):
    case = cases["loop"]
    assert report(case.logs)["device_peak_bytes"] == case.recorded["peak_bytes"]
    assert (case.recorded["peak_bytes"] or 0) <= 1.01 * (case.plain["peak_bytes"] or 0)
    assert by_name(case.run)["model/wide"]["bytes"] >= case.recorded["wide_bytes"]
    memory = case.run.memory
    assert memory.kinds["parameters"] == case.recorded["parameter_bytes"]
    assert memory.kinds["activations"] + memory.kinds["temporary"] >= case.recorded["wide_bytes"]
    if GPU_LOGS:
        assert memory.peak_bytes == pytest.approx(case.recorded["peak_bytes"], rel=0.02)


def test_the_overhead_before_and_after_the_first_trace_is_small_and_not_the_scripts(cases):
    case = cases["overhead"]
    (first,) = case.run.steps.filter(kind="train", traced=True)["number"]

    def added_s(laps):
        """Compares the quickest tenth, which other work on the machine affects least."""
        return (
            quantiles(case.recorded["laps"][laps], n=10)[0]
            - quantiles(case.plain["laps"][laps], n=10)[0]
        )

    before, after = added_s(slice(100, first)), added_s(slice(first + 1, None))
    print(
        f"A step takes {before * 1e6:.0f} µs more before the first trace, {after * 1e6:.0f} after"
    )
    assert before < 0.5e-3 and after < 1e-3
    assert "slowdown" not in faults(report(case.logs))
