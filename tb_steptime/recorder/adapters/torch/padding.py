"""Measures the padding in a traced step's sequences. Only the counts are kept, not the data."""

from __future__ import annotations

from functools import partial
from typing import Any

from ... import kit


def watch(step: kit.Step, module: Any, call: kit.Call) -> None:
    """Uses the step's first attention mask, or else its first embedding with a padding index."""
    tokens, padding = call.kwargs.get("attention_mask"), 0
    if tokens is None and type(module).__name__ == "Embedding":
        tokens, padding = call.argument(1, "input"), module.padding_idx
    is_known = padding is not None and getattr(tokens, "ndim", 0) == 2
    if is_known and step.contents.eager.is_new(watch):
        step.contents.counters.append(partial(_count, tokens, padding, kit.frames.where()))


def _count(tokens: Any, padding: int, where: str | None, contents: object) -> None:
    recorder = kit.current()
    with kit.guarded():  # a transform's wrapper, which has no values by now
        is_real = tokens != padding
        # If a whole row is padding, the first axis is time and not the batch, so skip it.
        if recorder is not None and bool(is_real.any(1).all()):
            counts = {"length": int(tokens.shape[1]), "used": int(is_real.any(0).sum())}
            recorder.log.write("padding", time=kit.clock.now(), where=where, **counts)
