"""Which traced steps an answer is about."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from ..model.steps import main_kind
from ..model.units import counted, duration
from ..store.fetches import LEADS_UP, first_fetch
from ..store.run import Run, remembered
from ..store.schemas import END
from .pauses import find_pauses

LENGTH = pl.col("end") - pl.col("start") + pl.col("untraced")
"""The time that a traced step's totals stand for."""
MIDDLE = pl.col("start") + (pl.col("end") - pl.col("start")) // 2
_ROUNDING = 10  # nanoseconds that a time may be off after its trip through the browser
_ENDS = {
    "forward": "in the forward pass",
    "backward": "before the backward pass",
    "optimizer": "before the update",
}


class Stretch(NamedTuple):
    """Seconds since the start of the run; None leaves an end open."""

    start: float | None = None
    end: float | None = None

    def times(self, run: Run) -> tuple[int, int]:
        return (
            run.start if self.start is None else run.time(self.start),
            run.end if self.end is None else run.time(self.end),
        )


WHOLE = Stretch()


class Sample(NamedTuple):
    windows: pl.DataFrame
    """Traced steps of one kind."""
    note: str
    has_steps: bool = True
    """False if each window is a whole capture, which may contain any number of steps."""
    pauses: pl.DataFrame | None = None
    """What is left out of the totals, and of the windows' lengths."""

    @property
    def kind(self) -> str | None:
        return self.windows["kind"][0] if len(self.windows) else None

    @property
    def steps(self) -> int:
        """The number of steps. One traced call may run several."""
        return int(self.windows["count"].sum())

    def totals(self, run: Run) -> pl.LazyFrame:
        """Rows to add up. A pause is one with negative times."""
        totals = totals_of(run, self.windows)
        if self.pauses is None:
            return totals
        return pl.concat([totals, self.pauses.lazy()], how="diagonal")

    def by_op(self, run: Run) -> pl.DataFrame:
        """The totals by op and role. Several answers need those of the whole run."""

        def add_up() -> pl.DataFrame:
            columns = pl.sum("duration", "wall", "bytes", "count")
            return self.totals(run).group_by("op", "role").agg(columns).collect()

        is_whole = self.windows["window"].equals(sample(run).windows["window"])
        return run.remember("by op", add_up) if is_whole else add_up()


def steps_in(run: Run, stretch: Stretch) -> pl.DataFrame:
    """The steps that lie at least half inside a time range. Every panel selects by this rule."""
    start, end = stretch.times(run)
    inside = pl.min_horizontal(END, end) - pl.max_horizontal("start", start)
    return run.steps.filter(2 * inside >= pl.col("duration"))


def with_its_input(run: Run, stretch: Stretch) -> tuple[int, int]:
    """A time range. One that begins with a step, or its trace, has that step's wait for input."""
    start, end = stretch.times(run)
    begins = (pl.col("start") - start).abs() <= _ROUNDING
    is_step = stretch != WHOLE and any(len(one.filter(begins)) for one in (run.steps, run.windows))
    return _from_first_fetch(run, stretch) if is_step else start, end


def steps_and_fetches(run: Run, stretch: Stretch) -> pl.DataFrame:
    """The rows of `steps_in`, with all the fetches of the first step."""
    if stretch == WHOLE:
        return run.steps
    return steps_in(run, Stretch(run.seconds(_from_first_fetch(run, stretch)), stretch.end))


def _from_first_fetch(run: Run, stretch: Stretch) -> int:
    start, steps = stretch.times(run)[0], steps_in(run, stretch).filter(~LEADS_UP)
    if not run.recorded or steps.is_empty():
        return start
    fetch = first_fetch(run.steps, steps["start"][0])
    return min(start, fetch) if fetch < steps["start"][0] else start


def steps_touching(run: Run, stretch: Stretch) -> pl.DataFrame:
    start, end = stretch.times(run)
    return run.steps.filter(pl.col("start") < end, start < END)


def windows_in(run: Run, stretch: Stretch) -> pl.DataFrame:
    """Returns the traces of `steps_in`, or those that the range touches if it selects no step."""
    if stretch == WHOLE:
        return run.windows
    start, end = stretch.times(run)
    steps = steps_in(run, stretch)
    if run.recorded and len(steps):
        # A trace is shorter than its step, so the range's ends move to the steps' boundaries.
        cut = steps_touching(run, stretch).join(steps, on="start", how="anti")
        first, last = steps["start"][0], steps.select(END.max()).item()
        start = first if (cut["start"] < first).any() else min(start, first)
        end = last if (cut["start"] > first).any() else max(end, last)
    windows = run.windows.filter(MIDDLE.is_between(start, end))
    if len(windows) or len(steps):
        return windows
    return run.windows.filter(pl.col("start") < end, pl.col("end") > start)


def moments(windows: pl.DataFrame) -> int:
    """Counts the groups of consecutive traced steps."""
    follows = pl.col("number") == (pl.col("number") + pl.col("count")).shift()
    return len(windows) - int(windows.select(follows.sum()).item())


def totals_of(run: Run, windows: pl.DataFrame) -> pl.LazyFrame:
    return run.totals.lazy().filter(pl.col("window").is_in(windows["window"].implode()))


@remembered
def main_windows(run: Run) -> pl.DataFrame:
    """The traced steps of the main kind, or of the costliest kind if no main step was traced."""
    return _of_one_kind(run, run.windows)


def _of_one_kind(run: Run, windows: pl.DataFrame) -> pl.DataFrame:
    cost = dict(windows.group_by("kind").agg(LENGTH.sum()).iter_rows())
    kind = run.kind if run.kind in cost else main_kind(cost)
    return windows.filter(pl.col("kind") == (kind or ""))


def main_model(run: Run, stretch: Stretch = WHOLE) -> tuple[int | None, str]:
    """If there are several models, returns the one that trained longest in a range, and a note."""
    if len({fit.model for fit in run.fits}) < 2:
        return None, ""
    start, end = stretch.times(run)
    steps = run.all_steps.filter(pl.col("start") < end, start < END, kind="train", warmup=False)
    spent = dict(steps.group_by("model").agg(pl.sum("duration")).iter_rows())
    traced = set(run.windows["model"])
    if not spent:
        return min(run.fits, key=lambda fit: max(fit.start - end, start - fit.end)).model, ""
    model = max(sorted(spent), key=lambda model: (model in traced, spent[model]))
    if len(spent) == 1:
        return model, ""
    which = _fits_of(steps.filter(model=model))
    return model, f"Only {which}, the longest of {len(spent):,} models or phases. "


def _fits_of(steps: pl.DataFrame) -> str:
    fits = sorted(steps["fit"].unique())
    return f"fit {fits[0]}" if len(fits) == 1 else f"{len(fits):,} fits, from fit {fits[0]} on"


def sampled_fits(run: Run) -> str | None:
    """The fits that the whole run's `sample` is of, if it leaves out other models."""
    model, choice = main_model(run)
    return _fits_of(run.all_steps.filter(kind="train", model=model)) if choice else None


def sample(run: Run, stretch: Stretch = WHOLE) -> Sample:
    """Selects one model's traced steps in a range, or else the nearest traced step.

    Warm-up steps are included only if there are no others.
    """
    if stretch == WHOLE:
        return run.remember("sample", lambda: _of_main_model(run, WHOLE))
    return _of_main_model(run, stretch)


def _of_main_model(run: Run, stretch: Stretch) -> Sample:
    if run.windows.is_empty():
        return Sample(run.windows, "No step was traced.")
    model, choice = main_model(run, stretch)
    own = run.windows if model is None else run.windows.filter(model=model)
    if own.is_empty():
        return Sample(own, "No step of this fit was traced.")
    whole = own.filter(pl.col("cut").is_null())
    found = _without_pauses(run, _sample(run, whole if len(whole) else own, stretch))
    return found._replace(note=choice + found.note + (about_parts(found.windows) or ""))


def _without_pauses(run: Run, chosen: Sample) -> Sample:
    lengths = chosen.windows.select(LENGTH).to_series()
    pauses = find_pauses(run, totals_of(run, chosen.windows), lengths)
    if pauses.is_empty():
        return chosen
    paused = pauses.group_by("window").agg(pl.sum("wall").cast(pl.Int64))
    lost = pl.col("window").replace_strict(paused["window"], paused["wall"], default=0)
    seconds = int(paused["wall"].sum()) / 1e9
    return chosen._replace(
        windows=chosen.windows.with_columns(pl.col("untraced") - lost),
        pauses=pauses.with_columns(
            -pl.col("duration", "wall"), bytes=pl.lit(0, pl.Int64), count=pl.lit(0, pl.UInt32)
        ),
        note=f"{chosen.note} {duration(seconds)} of one-off pauses left out.",
    )


def about_parts(windows: pl.DataFrame) -> str | None:
    """A sentence to append, if these traces hold only a part of their steps."""
    if cut := next(iter(windows["cut"].drop_nulls()), None):
        return (
            f" Only a part of the step was traced: the recorder ended the trace "
            f"{_ENDS.get(cut, 'early')}, so as not to burden the run. Times, shares and sizes are "
            "of that part alone."
        )
    if repeats := [one for one in windows["repeats"] if one > 1]:
        return (
            f" Only a part of the step was traced: one micro-batch in {max(repeats):.3g}, and the "
            "update. The other micro-batches are estimated to be the same, without communication."
        )
    return None


def without_cut_traces(run: Run) -> Run:
    """The run without the traces that end early, from which nothing follows for a whole step."""
    whole = run.windows.filter(pl.col("cut").is_null())
    return run if len(whole) == len(run.windows) else replace(run, windows=whole, _memo={})


def _sample(run: Run, own: pl.DataFrame, stretch: Stretch) -> Sample:
    start, end = stretch.times(run)
    windows = own.filter(pl.col("window").is_in(windows_in(run, stretch)["window"].implode()))
    if windows.is_empty():
        nearest = _of_one_kind(run, own).sort((MIDDLE - (start + end) // 2).abs()).head(1)
        number = nearest["number"][0]
        return Sample(
            nearest, f"No traced step in the selection; this is the nearest, step {number}."
        )
    windows = _of_one_kind(run, windows)
    steady = windows.filter(~pl.col("warmup"))
    chosen = steady if len(steady) else windows
    kind, numbers = chosen["kind"][0], chosen["number"]
    count, last = int(chosen["count"].sum()), (numbers + chosen["count"] - 1).max()
    step = "step" if kind == "other" else f"{kind} step"
    note = f"Mean of {count:,} traced {step}s, {numbers.min()!s} to {last!s}."
    if count == 1:
        note = f"Traced {step} {numbers[0]}."
    if not len(steady):
        note += " Warm-up is included, as no other step was traced."
    elif left_out := len(windows) - len(steady):
        note += f" {counted(left_out, 'warm-up step')} left out."
    if "call" in chosen["basis"]:
        note += " The profile marks no steps, so they are inferred from a repeated function call."
    elif "capture" in chosen["basis"] and not _is_session(run):
        note += " The profile marks no steps, so a whole capture counts as one."
        return Sample(chosen, note, has_steps=False)
    return Sample(chosen, note)


def _is_session(run: Run) -> bool:
    return any(lane.device.startswith("/job:") for lane in run.spans.lanes)
