"""Ends a trace early: before it takes too much memory, or when its step does not go on."""

from __future__ import annotations

import sys
from threading import get_ident

from ... import kit
from . import compiles
from .meter import Meter
from .profiler import HOOKS, KINETO
from .steps import Loop
from .ticker import Ticker

_SILENCE_NS = 25_000_000  # of CPU time, beyond that of two whole steps
_PASSING = ("wrapper", "call")  # our frames between the script's code and PyTorch's


def meter() -> Meter | None:
    """The meter of our trace, if the calling thread could stop that trace here."""
    found = KINETO.meter
    return found if found and found.thread == get_ident() and KINETO.can_stop() else None


def cut(phase: str) -> None:
    recorder = kit.current()
    if recorder is not None and kit.traced_step() and KINETO.meter is not None:
        KINETO.meter.has_cut = True
        recorder.tracing.cut(phase)


def _is_untimely() -> bool:
    """Whether the tick has interrupted the recorder itself, or an import, which holds a lock."""
    codes = [frame.f_code for frame in kit.frames.outwards(sys._getframe(1))]
    codes = codes[codes.index(Ticker.__bool__.__code__) + 1 :]
    return any(
        code.co_name == "_find_and_load"
        or (kit.frames.is_ours(code) and (at == 0 or code.co_name not in _PASSING))
        for at, code in enumerate(codes)
    )


def _on_tick(call: kit.Call, recorder: kit.Recorder) -> None:
    found, step = meter(), recorder.state.open_step()
    if not found or not step or compiles.is_under_way:
        return
    loop = recorder.notes(Loop)
    if loop.updates > loop.closures:  # counted beforehand
        return
    has_room, silence = found.admits_more(), found.silence()
    if (has_room and silence < _SILENCE_NS) or _is_untimely() or loop.end_if_over(recorder):
        return
    if not has_room or silence > _SILENCE_NS + 2 * recorder.schedule.mean(step.kind):
        cut(kit.UPDATE if loop.awaits_update else kit.FORWARD)


KINETO.ticker = Ticker(HOOKS.wrap_call(bool, _on_tick))
