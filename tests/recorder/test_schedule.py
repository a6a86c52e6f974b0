"""Which steps are traced, on a simulated clock."""

import pytest

from tb_steptime.recorder.core.schedule import Schedule
from tests.support import every

MS = 1_000_000


def traced_steps(durations_ms, cost_ms=100, budget=0.01, every=None, kinds=("train",)):
    schedule, now, traced = Schedule(budget, every, 0), 0, []
    for number, duration in enumerate(durations_ms):
        kind = kinds[number % len(kinds)]
        due = schedule.due(kind)
        now += duration * MS + due * cost_ms * MS
        if due:
            traced.append(number)
            schedule.traced(now, cost_ms * MS)
        schedule.stepped(kind, now, duration * MS, due)
    return traced


def test_a_short_run_gets_one_trace_after_its_warm_up():
    assert traced_steps([500] + [10] * 50) == [5]


def test_slow_steps_are_traced_sooner():
    assert traced_steps([5000] * 3) == [2]


@pytest.mark.parametrize("cost_ms", [10, 300, 5000])
def test_traces_span_the_run_within_the_budget(cost_ms):
    traced = traced_steps([100] * 36_000, cost_ms)
    assert (len(traced) - 1) * cost_ms <= 0.01 * (3_600_000 + len(traced) * cost_ms)
    assert {number // 9000 for number in traced} == {0, 1, 2, 3}
    assert len(traced) < 100


@pytest.mark.parametrize("later_ms", [40, 250])
def test_a_change_of_pace_is_traced(later_ms):
    soon = range(30_000, 30_020)
    assert not set(soon) & set(traced_steps([100] * 31_000))
    assert len(set(soon) & set(traced_steps([100] * 30_000 + [later_ms] * 1000))) == 1


def test_an_erratic_pace_costs_at_most_twice_the_budget():
    durations = ([10] * 50 + [100] * 50) * 200
    traces = len(traced_steps(durations))
    assert (traces - 1) * 100 <= 0.02 * (sum(durations) + traces * 100)


def test_every_nth_step_overrides_the_budget():
    assert traced_steps([1] * 35, budget=0, every=10) == [10, 20, 30]


def test_no_budget_no_traces():
    assert traced_steps([100] * 1000, budget=0) == []


def test_training_is_traced_rather_than_its_input():
    assert every(number % 2 for number in traced_steps([100] * 1000, kinds=("input", "train")))


def test_a_run_that_only_predicts_is_traced():
    assert traced_steps([100] * 20, kinds=("predict",)) == [5]


def test_a_loop_that_begins_a_pass_in_every_step_is_still_traced():
    schedule, due = Schedule(0.01, None, 0), []
    for number in range(1, 10):
        schedule.skip_next()
        due.append(schedule.due("train"))
        schedule.stepped("train", number * MS, MS, False)
    assert any(due)
