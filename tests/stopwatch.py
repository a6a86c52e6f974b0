"""Compares recorded steps with a script's own stopwatch, over the same steps.

The report's median leaves out warm-up and traced steps, and a lap around a traced step includes
starting or stopping the profiler. If the machine's speed changes during a run, those few laps move
the median of all laps from one speed to the other.
"""

from statistics import mean, median


def _steady(steps, laps):
    pairs = zip(steps.iter_rows(named=True), laps, strict=True)
    return [(step, lap) for step, lap in pairs if not (step["warmup"] or step["traced"])]


def median_lap(steps, laps):
    """The stopwatch's median over the steps that the report's median covers."""
    return median(lap for _, lap in _steady(steps, laps))


def median_ratio(steps, laps):
    """A step's recorded time divided by its own lap."""
    return median(step["duration_ns"] / 1e9 / lap for step, lap in _steady(steps, laps))


def net_laps(log, began, laps):
    """Laps that began at these times, less the recorder's own work outside any save or fetch.

    A stopwatch around a call also holds the end of a trace before it, or the sizing of files after.
    """
    timed = [(one["start"], one["duration_ns"]) for one in log.saves() if not one["background"]]
    timed += [(step.start, step.duration_ns) for step in log.steps("input")]
    own = [
        (one["start"] + one["duration_ns"] // 2, one["duration_ns"]) for one in log.all("overhead")
    ]
    own = [(at, ns) for at, ns in own if not any(0 <= at - start < n for start, n in timed)]
    return [
        lap - sum(ns for at, ns in own if 0 <= at / 1e9 - start < lap) / 1e9
        for start, lap in zip(began, laps, strict=True)
    ]


def is_mean_of(value, laps, rel):
    """The layer table leaves out a pause in one step, if that is long enough to stand out."""
    means = mean(laps), mean(sorted(laps)[:-1] or laps)
    return any(abs(value - one) <= rel * one for one in means)
