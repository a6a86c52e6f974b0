"""Step times from plain logs, using the best evidence available."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from statistics import median
from typing import Literal

from msgspec import Struct

from .clocks import SECOND
from .log import Log, Series
from .records import Epoch

_RATE = re.compile(r"(?i)(^|/)(global_step/sec|(batch_)?steps?[_/](per_)?(s|sec|second))$")
_TIME = re.compile(
    r"(?i)(^|[/_])((step|batch|iter|iteration)_?(time|duration|seconds|secs?|ms)"
    r"|(time|sec|seconds|ms)(_per_|/)(step|batch|iter|iteration))(_?\(?(s|sec|seconds|ms|us)\)?)?$"
)
_NOT_PER_STEP = re.compile(r"epoch_|keras$")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_OTHER_LOOP = re.compile(
    r"eval(uat(e|ion|or))?|val(id(at(e|ion|or))?)?|dev|test(ing)?|pred(ict(ion)?)?|infer(ence)?"
    r"|sanity|generat(e|ion)"
)
_PART_OF_A_STEP = re.compile(
    r"data(load(er|ing)?|set)?|load(er|ing)?|fetch|get|input|wait|forward|fwd|backward|bwd"
    r"|opt(im(izer)?)?|scheduler|env|save|checkpoint"
)


def _names(tag: str, words: re.Pattern[str]) -> bool:
    return any(words.fullmatch(word.lower()) for word in _WORD.findall(tag))


@lru_cache(maxsize=4096)
def _follows_training(tag: str) -> bool:
    """Whether a summary's steps are training steps. Evaluation loops often count their own."""
    return not _NOT_PER_STEP.match(tag) and not _names(tag, _OTHER_LOOP)


@lru_cache(maxsize=4096)
def is_pace_tag(tag: str) -> bool:
    """Whether a scalar holds the rate or the duration of whole training steps."""
    is_pace = bool(_RATE.search(tag) or _TIME.search(tag))
    return is_pace and _follows_training(tag) and not _names(tag, _PART_OF_A_STEP)


class Pace(Struct):
    """Step times as columns. Each row is `count` steps, ending with step `last` at time `end`."""

    basis: Literal["measured", "estimated"]
    tag: str
    whole: bool
    """The durations include what happens between steps."""
    last: list[int]
    count: list[int]
    end: list[int]
    duration: list[int]
    """The duration of one step."""


def find_pace(all_series: Mapping[str, Series]) -> Pace | None:
    """Finds step times.

    The sources, best first, are a rate such as `global_step/sec`, a step-time scalar, and the
    intervals between the points of a summary.
    """
    usable = {tag: s for tag, s in all_series.items() if _follows_training(tag)}
    longest = sorted(usable, key=lambda tag: (-len(usable[tag].step), tag))
    for pattern in (_RATE, _TIME):
        for tag in filter(pattern.search, filter(is_pace_tag, longest)):
            if pace := _from_values(tag, usable[tag], pattern is _RATE):
                return pace
    return _from_spacing(longest[0], usable[longest[0]]) if longest else None


def _from_spacing(tag: str, series: Series) -> Pace | None:
    pace = Pace("estimated", tag, True, [], [], [], [])
    for at in range(1, len(series.step)):
        count = series.step[at] - series.step[at - 1]
        elapsed = series.time[at] - series.time[at - 1]
        if 0 < count < 1 << 32 and elapsed >= 0:  # a step that goes back is a restart
            pace.last.append(series.step[at])
            pace.count.append(count)
            pace.end.append(series.time[at])
            pace.duration.append(elapsed // count)
    return pace if pace.last else None


def _from_values(tag: str, series: Series, is_rate: bool) -> Pace | None:
    points = [
        (step, time, 1 / value if is_rate else value)
        for step, time, value in zip(series.step, series.time, series.value, strict=False)
        if 1e-9 < value < 1e9
    ]
    if not points:
        return None
    spacing = _from_spacing(tag, series)
    scale = SECOND if is_rate else _unit(tag, median(point[2] for point in points), spacing)
    usual = spacing.count[0] if spacing else 1
    pace = Pace("measured", tag, is_rate, [], [], [], [])
    for step, time, value in points:
        count = step - pace.last[-1] if pace.last and 0 < step - pace.last[-1] < 1 << 32 else 0
        pace.last.append(step)
        pace.count.append(count or max(1, min(usual, step if is_rate else step + 1)))
        pace.end.append(time)
        pace.duration.append(round(value * scale))
    return pace


def _unit(tag: str, typical: float, spacing: Pace | None) -> int:
    """Returns the unit of a step-time scalar, in nanoseconds.

    That is the unit in the tag's name, or else the largest one with which the steps fit between
    their summaries.
    """
    if found := re.search(r"(?i)(^|[_/( ])(ms|us)($|[_/)])", tag):
        return 1_000_000 if found[2].lower() == "ms" else 1000
    if spacing is None or re.search(r"(?i)sec|[_(]s\)?$", tag):
        return SECOND
    room = 2 * median(spacing.duration)
    return next((unit for unit in (SECOND, 1_000_000) if typical * unit <= room), SECOND)


def step_numbers(log: Log, pace: Pace) -> range:
    """The steps that a process is known to have run."""
    series = [s for tag, s in log.series.items() if s.step and _follows_training(tag)]
    starts = [milestone.step for milestone in log.milestones if milestone.what == "start"]
    first = min(starts or [pace.last[0] - pace.count[0] + 1, *(s.step[0] for s in series)])
    last = max([*pace.last, *(s.step[-1] for s in series), *(m.step for m in log.milestones)])
    return range(first, last + 1)


def find_epochs(all_series: Mapping[str, Series], opened: int) -> list[Epoch]:
    """Epoch times from Keras' `epoch_*` summaries, which are written as each epoch ends.

    `opened` is the time of the file's first event. Some versions of Keras open the file only
    when the first epoch ends, so the first epoch is left out if it seems much too short.
    """
    tags = sorted(tag for tag in all_series if tag.startswith("epoch_"))
    if not tags:
        return []
    series = max((all_series[tag] for tag in tags), key=lambda one: len(one.step))
    ends = list(zip(series.step, series.time, strict=True))
    epochs = [
        Epoch(number=number, start=start, duration_ns=end - start)
        for (before, start), (number, end) in pairwise(ends)
        if number == before + 1 and end > start
    ]
    if epochs and (first := ends[0][1] - opened) > min(one.duration_ns for one in epochs) / 2:
        epochs.insert(0, Epoch(number=ends[0][0], start=opened, duration_ns=first))
    return epochs
