"""Rounds of model calls between two training steps, which evaluate or gather data."""

from __future__ import annotations

import numpy as np
import polars as pl

from ..model import records
from ..model.intervals import Spans, covered, joined
from ..store.run import Run, remembered
from ..store.schemas import END
from .steps import intervals, record_spans, spans_of, typical_step

_EVALUATES = r"(?i)test|eval|val|acc"
_RARE = 5  # training steps for each round, at least


@remembered
def evaluations(run: Run) -> Spans:
    """The time span of each evaluation after the first training step."""
    calls = _calls(run).filter(~pl.col("gathers"), "evaluates")
    start, end = joined(spans_of(calls), _loops(run))
    after = np.searchsorted(_trains(run)["start"].to_numpy(), start)
    frame = pl.DataFrame({"start": start, "duration": end - start, "after": after})
    return _rounds(frame.filter(pl.col("after") > 0))


@remembered
def collections(run: Run) -> Spans:
    """The time span of each round in which a model makes its own data, as an RL agent does."""
    return _rounds(_calls(run).filter("gathers"))


def _rounds(calls: pl.DataFrame) -> Spans:
    frame = calls.group_by("after").agg(pl.min("start"), end=END.max()).sort("start")
    return frame["start"].to_numpy(), frame["end"].to_numpy()


def _trains(run: Run) -> pl.DataFrame:
    return run.main_steps if run.kind == "train" else run.main_steps.clear()


def _loops(run: Run) -> Spans:
    """Each call of `evaluate`, and each of `predict` inside a fit, as a callback makes."""
    fits = intervals([(fit.start, fit.end - fit.start) for fit in run.fits if fit.name])
    loops = run.records(records.Loop)
    in_fit = covered(*record_spans(loops), *fits) > 0
    pairs = zip(loops, in_fit, strict=True)
    return record_spans(loop for loop, inside in pairs if inside or loop.method == "evaluate")


@remembered
def _calls(run: Run) -> pl.DataFrame:
    """The steps that run a model without training it. `after` counts the training steps before."""
    trains, is_eval = _trains(run), pl.col("kind") == "eval"
    is_fed = (pl.col("kind").shift(1) == "input").fill_null(False)
    in_pass = (is_eval & is_fed & (is_eval & is_fed).shift(2)).fill_null(False)
    calls = run.steps.select(
        "kind", "name", "start", "duration", "examples", "eval_mode", fed=is_fed, in_pass=in_pass
    ).filter(pl.col("kind").is_in(["eval", "predict"]), pl.lit(len(trains) > 0))
    after = np.searchsorted(trains["start"].to_numpy(), calls["start"].to_numpy())
    is_rare = len(np.unique(after)) * _RARE <= len(trains)
    evaluates = (
        pl.col("eval_mode")
        | pl.col("in_pass")
        | pl.col("in_pass").shift(-1, fill_value=False)
        | (pl.col("duration") > 3 * typical_step(run))
        | (is_eval & (pl.col("name").str.contains(_EVALUATES) | is_rare))
        # Several batches as large as those of training.
        | (is_eval & (pl.col("examples") > 0) & (pl.len().over("after") >= _RARE))
    )
    calls = calls.with_columns(after=after).with_columns(evaluates=evaluates)
    return calls.with_columns(gathers=pl.col("after").is_in(_gathering(run, calls).implode()))


def _gathering(run: Run, calls: pl.DataFrame) -> pl.Series:
    """The `after` of the rounds that gather data.

    Such a round reads no loader, and its batches are smaller than those of training. It comes
    before the steps that learn from it, so one precedes the first step, or most steps.
    """
    trains = _trains(run)
    batch = trains.select((pl.col("examples") / pl.col("batches").clip(1)).median()).item() or 0
    rounds = calls.group_by("after").agg(
        pl.col("eval_mode", "evaluates").any(), pl.mean("fed"), pl.median("examples"), pl.len()
    )
    rounds, size = rounds.filter(pl.col("fed") < 1 / _RARE), pl.col("examples")
    is_frequent = pl.len() * 2 > len(trains)
    leads = (pl.col("len").filter(after=0).sum() * _RARE >= pl.median("len")) & (pl.len() > 2)
    # A model that trains on a loader's batches, and is put in eval mode, is being tried out.
    is_loaded = (run.steps["kind"] == "input").sum() * 2 > len(trains)
    rounds = rounds.filter(~(pl.col("eval_mode") & is_loaded))
    small = rounds.filter(size > 0, size * 2 <= batch).filter(leads | is_frequent)
    alike = rounds.filter(size > 0, size <= batch, ~pl.col("eval_mode")).filter(leads & is_frequent)
    unsized = rounds.filter(size == 0, ~pl.col("evaluates")).filter(leads)
    return pl.concat([small, alike, unsized])["after"]
