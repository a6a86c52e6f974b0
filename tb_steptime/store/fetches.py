"""A fetch between two steps belongs to the step that uses its batch."""

from __future__ import annotations

import polars as pl

IS_FETCH = pl.col("kind") == "input"
LEADS_UP = pl.col("kind").is_in(["input", "accumulate"])
"""The rows that are no step of their own, but come before one."""


def first_fetch(steps: pl.DataFrame, start: int) -> int:
    """When the step that starts at `start` began to wait for input. `steps` are of one rank.

    The fetch that finds the end of a pass, just before a new iterator is made, is not its own.
    """
    at = steps["start"].search_sorted(start, side="left")
    if not 0 < at < len(steps):
        return start
    before = steps.head(at).select("kind", "name", "start", "process")
    others = before.select(~LEADS_UP | (pl.col("process") != steps["process"][at])).to_series()
    own = before[others.arg_true()[-1] + 1 :] if others.any() else before
    is_new = IS_FETCH & (pl.col("name") == "iter")
    passes = own.filter(is_new & ~is_new.shift(fill_value=False))["start"]
    return int(passes[-1] if len(passes) else own["start"][0] if len(own) else start)


def with_fetches(steps: pl.DataFrame) -> pl.DataFrame:
    """Adds `fetch`: the time of the fetches since the step before."""
    if not steps.select(IS_FETCH.any()).item():
        return steps.with_columns(fetch=pl.lit(0, pl.Int64))
    so_far = (pl.col("duration") * IS_FETCH).cum_sum()
    at_steps = pl.when(~LEADS_UP).then(so_far)
    return steps.with_columns(fetch=at_steps - at_steps.forward_fill().shift().fill_null(0))
