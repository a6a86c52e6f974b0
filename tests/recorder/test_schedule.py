"""Which steps are traced, on a simulated clock."""

from itertools import accumulate, pairwise

import pytest

from tb_steptime.recorder.timing.allowance import Allowance
from tb_steptime.recorder.timing.schedule import Schedule
from tests.support import every

MS = 1_000_000


def traced_steps(
    durations_ms, cost_ms=20, budget=None, each=None, kinds=("train",), count=1, **events
):
    """`saves`, `passes`, `fits` and `models` list the steps before which one happens or begins."""
    allowance = Allowance(0.01 if budget is None else budget, budget is not None, 0)
    schedule = Schedule(allowance, each, lambda: "rank" in events, lambda: "gpu" in events)
    now, traced, program = 0, [], 1
    for number, duration in enumerate(durations_ms):
        kind = kinds[number % len(kinds)]
        if number in events.get("saves", ()):
            schedule.saved(now)
        if number in events.get("passes", ()):
            schedule.skip_next()
        if number in events.get("models", ()):
            program += 1
        if number in (*events.get("models", ()), *events.get("fits", ())):
            schedule.begin_fit(program)
        due = schedule.due(kind)
        now += duration * MS + due * cost_ms * MS
        if due:
            traced.append(number)
            schedule.traced(now, cost_ms * MS)
        schedule.stepped(kind, now, duration * MS, due, count)
        if kind == "train":
            schedule.trained(program)
    return traced


def test_the_first_trace_follows_the_warm_up():
    assert traced_steps([500] + [10] * 20) == [5]


def test_a_gpus_pace_is_known_before_its_first_trace():
    assert traced_steps([500] + [10] * 20, gpu=True, saves=[2]) == [15]
    assert traced_steps([5000] * 6, gpu=True) == [5]


def test_ranks_trace_the_same_steps_whatever_their_clocks_say():
    first, *others = (
        traced_steps([ms] * 300 + [later] * 700, cost, rank=True, saves=saves, models=[600])
        for ms, later, cost, saves in [(30, 30, 5, [40]), (31, 90, 900, []), (2000, 20, 50, [])]
    )
    assert others == [first, first] and first[:4] == [5, 27, 49, 73] and 605 in first


def test_a_rank_keeps_to_an_explicit_budget():
    assert traced_steps([10] * 500, rank=True, budget=0) == []
    cheap, costly = (traced_steps([10] * 5000, ms, 0.01, rank=True) for ms in (1, 100))
    assert set(costly) < set(cheap) and 0 < len(costly) * 100 <= 500


def test_slow_steps_are_traced_sooner():
    assert traced_steps([5000] * 3) == [2]


@pytest.mark.parametrize("steps", [200, 333, 1000, 20_000])
@pytest.mark.parametrize("step_ms", [1, 30, 1000])
def test_a_run_of_200_steps_has_8_traces_and_one_in_each_quarter(steps, step_ms):
    traced = traced_steps([step_ms] * steps, passes=range(0, steps, 50))
    assert len(traced) >= 8 and every(b - a > 1 for a, b in pairwise(traced))
    assert {4 * number // steps for number in traced} == {0, 1, 2, 3}
    assert len(traced) < 150


def test_calls_that_make_several_steps_count_for_all_of_them():
    assert len(traced_steps([40] * 25, count=8)) >= 8


@pytest.mark.parametrize("cost_ms", [10, 100, 300, 1500])
@pytest.mark.parametrize("step_ms", [8, 100])
def test_tracing_takes_3_percent_of_the_first_minute_and_then_all_recording_1(cost_ms, step_ms):
    steps = 600_000 // step_ms
    traced = traced_steps([step_ms] * steps, cost_ms)
    late = [at for i, at in enumerate(traced, 1) if at * step_ms + i * cost_ms > 60_000]
    assert 0 < (len(traced) - len(late)) * cost_ms <= 0.03 * 60_000
    share = max(0.01 - 0.18 / step_ms, 0.001)  # what the hooks leave, or the floor
    allowed_ms = share * (540_000 + len(traced) * cost_ms)
    assert len(late) * cost_ms <= allowed_ms and bool(late) == (cost_ms < allowed_ms)


@pytest.mark.parametrize("budget", [0.001, 0.01, 0.1])
def test_an_explicit_budget_holds_whenever_the_run_ends(budget):
    durations = ([10] * 50 + [100] * 50) * 100
    ends = list(accumulate(durations))
    traced = traced_steps(durations, 10, budget, saves=[7], models=[20, 40])
    assert every(
        10 * count <= budget * (ends[at] + 10 * count) for count, at in enumerate(traced, 1)
    )


def test_a_budget_that_pays_for_no_trace_gets_none():
    assert traced_steps([10] * 300, budget=0.001) == traced_steps([100] * 1000, budget=0) == []


def test_the_step_after_the_first_save_is_traced_though_it_begins_a_pass():
    traced = traced_steps([10] * 200, saves=[40, 80], passes=[40, 80])
    assert 40 in traced and 80 not in traced


def test_each_model_is_traced_once_it_has_warmed_up():
    traced = traced_steps([10] * 3060, models=[3000, 3020, 3040])
    assert {3005, 3025, 3045} <= set(traced) and not {3000, 3020, 3040} & set(traced)


@pytest.mark.parametrize("later_ms", [40, 250])
def test_a_change_of_pace_is_traced(later_ms):
    soon = range(30_000, 30_020)
    assert not set(soon) & set(traced_steps([100] * 31_000))
    assert len(set(soon) & set(traced_steps([100] * 30_000 + [later_ms] * 1000))) == 1


def test_a_loop_that_calls_fit_for_every_step_is_traced_as_any_other():
    assert 8 <= len(traced_steps([50] * 600, fits=range(600))) < 60


def test_every_nth_step_overrides_the_budget():
    assert traced_steps([1] * 35, budget=0, each=10, saves=[3]) == [10, 20, 30]


def test_training_is_traced_rather_than_its_input():
    assert every(number % 2 for number in traced_steps([100] * 1000, kinds=("input", "train")))


def test_a_run_that_only_predicts_is_traced():
    assert traced_steps([100] * 12, kinds=("predict",)) == [5]


def test_a_loop_that_begins_a_pass_in_every_step_is_still_traced():
    assert traced_steps([1] * 10, passes=range(10))
