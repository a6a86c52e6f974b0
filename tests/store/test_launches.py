"""Asynchronous steps, from the logs of a simulated device whose every step is known."""

import pytest

import tb_steptime
from tests.builders import EventFile, faults, ns, report

CALL_S = 0.001


class Device:
    """Runs what is launched in order. The host's clock moves only as it is told."""

    def __init__(self):
        self.now, self.busy_until, self.rows = 1.0, 0, []

    def launch(self, seconds, kind="train", call=CALL_S):
        self.rows.append({"kind": kind, "start": self.now, "call": call, "wait": 0, "end": None})
        self.now += call
        self.busy_until = max(self.busy_until, self.now) + seconds

    def wait(self):
        waited = max(self.busy_until - self.now, 0.0002)
        self.now += waited
        [row for row in self.rows if row["wait"] is not None][-1].update(wait=waited, end=self.now)

    def fetch(self, seconds):
        row = {"kind": "input", "start": self.now, "call": seconds, "wait": None, "end": None}
        self.rows.append(row)
        self.now += seconds

    def write(self, directory):
        rows = self.rows
        steps = {
            "type": "steps",
            "kind": [row["kind"] for row in rows],
            "name": [row["kind"] for row in rows],
            "number": list(range(len(rows))),
            "start": [ns(row["start"]) for row in rows],
            "duration_ns": [round(row["call"] * 1e9) for row in rows],
            "count": [1] * len(rows),
            "traced": [0] * len(rows),
            "wait_ns": [row["wait"] and round(row["wait"] * 1e9) for row in rows],
            "wait_end": [row["end"] and ns(row["end"]) for row in rows],
        }
        born, end = {"type": "process", "start": ns(0)}, {"type": "end", "time": ns(self.now)}
        EventFile(directory / "steptime").records(self.now, born, steps, end)
        return report(directory)


def budget(run):
    return {part["id"]: part["seconds"] for part in run["budget"]["parts"]}


@pytest.mark.parametrize("every", [1, 7, 100])
@pytest.mark.parametrize("python_s", [0, 0.02])
def test_python_that_the_device_hides_costs_nothing(tmp_path, every, python_s):
    device = Device()
    for number in range(1, 701):
        device.launch(0.035, call=2 if number == 1 else CALL_S)
        device.now += python_s
        if number % every == 0:
            device.wait()
    run = device.write(tmp_path)
    assert run["steps"]["median_s"] == pytest.approx(0.035, rel=0.03)
    assert run["steps"]["basis"] == ("measured" if every == 1 else "estimated")
    assert (budget(run).get("python", 0) < 0.1, faults(run)) == (True, [])


def test_a_read_after_slow_python_is_no_wait(tmp_path):
    device = Device()
    for number in range(100):
        device.launch(0.035)
        if number == 5:  # as after a traced step
            device.wait()
        device.now += 0.1
        if number != 5:
            device.wait()
    run = device.write(tmp_path)
    assert run["steps"]["median_s"] == pytest.approx(0.036, rel=0.01)
    assert (run["steps"]["basis"], faults(run)) == ("estimated", ["python-gap"])


def test_a_stall_between_two_waits_is_not_shared_out(tmp_path):
    device = Device()
    for number in range(1, 101):
        device.launch(0.035)
        device.now += 3 if number % 20 == 5 else 0
        if number % 20 == 0:
            device.wait()
    assert device.write(tmp_path)["steps"]["median_s"] == pytest.approx(0.035, rel=0.03)


def test_a_wait_after_a_small_call_belongs_to_the_training_step(tmp_path):
    device = Device()
    for _ in range(50):
        device.launch(0.035)
        device.launch(0.0001, "other")
        device.wait()
    assert device.write(tmp_path)["steps"]["median_s"] == pytest.approx(0.036, rel=0.03)


@pytest.mark.parametrize("eval_s", [0.004, 0.035, 0.1])
def test_steps_of_two_kinds_share_a_wait_as_they_were_measured(tmp_path, eval_s):
    device = Device()
    for number in range(60):
        for _ in range(10):
            device.launch(0.035)
        for _ in range(5 * (number % 3 == 2)):
            device.launch(eval_s, "eval")
        device.wait()
    device.write(tmp_path)
    steps = tb_steptime.load(tmp_path)[0].steps
    for kind, seconds in (("train", 0.035), ("eval", eval_s)):
        assert steps.filter(kind=kind)["duration_ns"].median() == pytest.approx(
            seconds * 1e9, rel=0.03
        )


@pytest.mark.parametrize(("fetch_s", "left_s"), [(0.02, 0), (0.06, 0.025)])
def test_fetching_counts_only_while_the_device_is_idle(tmp_path, fetch_s, left_s):
    device = Device()
    for number in range(1, 201):
        device.fetch(fetch_s)
        device.launch(0.035)
        if number % 100 == 0:
            device.wait()
    assert budget(device.write(tmp_path))["input"] / 200 == pytest.approx(left_s, abs=0.001)
    steps = tb_steptime.load(tmp_path)[0].steps.filter(kind="train")
    assert (steps["start_ns"].diff() >= steps["duration_ns"].shift()).all()


def test_steps_after_the_last_wait_take_as_long_as_those_before(tmp_path):
    device = Device()
    for number in range(100):
        device.launch(0.035)
        if number < 5:
            device.wait()
    assert device.write(tmp_path)["steps"]["median_s"] == pytest.approx(0.036, rel=0.01)


def test_without_any_wait_the_report_says_so_and_blames_nothing(tmp_path):
    device = Device()
    for _ in range(100):
        device.launch(0.035)
        device.now += 0.035
    run = device.write(tmp_path)
    assert run["steps"]["median_s"] == pytest.approx(CALL_S)
    assert ("calls alone" in run["steps"]["source"], faults(run)) == (True, [])
