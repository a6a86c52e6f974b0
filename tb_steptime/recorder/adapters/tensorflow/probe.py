"""Measures how much slower this CPU is in half precision, only for runs that use half precision."""

from __future__ import annotations

import sys
from typing import Any, Callable, Iterator

from ... import kit

_HALVES = ("bfloat16", "float16")
_TRIES, _ENOUGH_NS = 8, 40_000_000


def chosen_dtype() -> str | None:
    names = [
        *kit.option_values("dtype_policy", "policy")[-1:],
        *kit.option_values("floatx", "dtype")[-1:],
    ]
    return next((half for name in names for half in _HALVES if str(name).endswith(half)), None)


def _ops(tf: Any, dtype: str) -> Iterator[tuple[str, Callable[[], object]]]:
    images, filters, matrix = (
        tf.ones(s, dtype) for s in ((8, 24, 24, 16), (3, 3, 16, 16), (256, 256))
    )
    raw, how = tf.raw_ops, {"strides": [1, 1, 1, 1], "padding": "SAME"}
    yield "MatMul", lambda: raw.MatMul(a=matrix, b=matrix)
    yield "Conv2D", lambda: raw.Conv2D(input=images, filter=filters, **how)
    back = {"out_backprop": images, **how}
    yield (
        "Conv2DBackpropInput",
        lambda: raw.Conv2DBackpropInput(input_sizes=images.shape, filter=filters, **back),
    )
    yield (
        "Conv2DBackpropFilter",
        lambda: raw.Conv2DBackpropFilter(input=images, filter_sizes=filters.shape, **back),
    )


def _quickest(op: Callable[[], object]) -> int:
    times: list[int] = []
    while len(times) < 2 or (len(times) < _TRIES and sum(times) < _ENOUGH_NS):
        start = kit.clock.now()
        op()
        times.append(kit.clock.now() - start)
    return min(times)


def measure(dtype: str) -> None:
    """Times a few ops. They use no variables or random numbers, so training is unaffected."""
    tf, recorder = sys.modules["tensorflow"], kit.current()
    half, single = (
        {name: _quickest(op) for name, op in _ops(tf, each)} for each in (dtype, "float32")
    )
    if recorder is not None:
        recorder.log.write("dtype_probe", dtype=dtype, ns=half, float32_ns=single)
