"""Steps of graph mode: `Session.run` and both sorts of session callable."""

from __future__ import annotations

import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from threading import get_ident
from typing import Any, Callable, Iterator, Optional, Tuple

from .. import runtime
from ..core import Recorder, Step
from ..patching import UNINTERESTED, Call, Installer, observe, observed
from . import kinds, session_traces
from .growth import Growth
from .saves import Save

_MOST_FETCH_SETS = 4096  # remembered for each session

_Names = Tuple[str, ...]
_Runner = Callable[[Recorder, Optional[Step]], Iterator[None]]  # yields where the call runs

_plain_run: Any = None  # `Session.run` as it was


class _Fetches:
    """One set of fetches, for which a session prepares once."""

    kind: str | None = None
    advances: bool | None = None  # the global step

    def __init__(self, names: _Names) -> None:
        shown = [name[:-2] if name.endswith(":0") else name for name in names[:2]]
        self.label = ", ".join(shown) + (f" +{len(names) - 2}" if len(names) > 2 else "")


class _SessionNotes:
    """Kept on a session, for one recording."""

    def __init__(self, recording: int) -> None:
        self.recording = recording
        self.fetches: dict[_Names, _Fetches] = {}
        self.global_step: int | None = None  # None if it must be read again
        self.has_advanced = self.has_stepped = False


def _names(fetches: Any, names: list[str]) -> list[str]:
    if isinstance(fetches, (list, tuple)):
        for fetch in fetches:
            _names(fetch, names)
    elif isinstance(fetches, str):
        names.append(fetches)
    else:
        try:
            names.append(str(fetches.name))
        except AttributeError:
            if isinstance(fetches, Mapping):
                _names(list(fetches.values()), names)
            elif hasattr(fetches, "dense_shape"):  # a sparse tensor
                _names(fetches.values, names)
    return names


def _graph_ops(graph: weakref.ref[Any]) -> int | None:
    return getattr(graph(), "version", None)


def _read_global_step(recorder: Recorder, session: Any) -> int | None:
    for variable in session.graph.get_collection("global_step")[:1]:
        with recorder.own_work("setup"), suppress(Exception):  # not initialized, for one
            return int(_plain_run(session, variable))
    return None


def _account(call: Call, session: Any, names: _Names, runner: _Runner) -> Iterator[None]:
    """Books a session call as a step, as part of one, or as part of a save."""
    recorder = runtime.recorder
    if recorder is None or not names:
        return UNINTERESTED
    notes = session.__dict__.get("_steptime")
    if notes is None or notes.recording != recorder.start:
        notes = session._steptime = _SessionNotes(recorder.start)
        recorder.graph_ops = partial(_graph_ops, weakref.ref(session.graph))
    fetches = notes.fetches.get(names)
    is_new = fetches is None
    if fetches is None:
        if len(notes.fetches) >= _MOST_FETCH_SETS:
            notes.fetches.clear()
        fetches = notes.fetches[names] = _Fetches(names)

    save = recorder.saves.get(get_ident())
    if save is not None:
        if save.kind == "load":
            notes.global_step = None
        return _in_save(recorder, save, fetches.label, is_new, runner)
    is_free = recorder.is_free()
    if is_free and fetches.kind is None:
        with recorder.own_work("setup"):
            fetches.kind = kinds.of_fetches(session.graph, names)
    # Keras initializes its variables, which adds ops, inside its first step.
    if not notes.has_stepped and (fetches.kind != "init" if is_free else recorder.steps_done):
        notes.has_stepped = True
        recorder.part(Growth).graphs.add(session.graph)
    if is_free:
        return _as_step(call, recorder, session, notes, fetches, runner)
    return runner(recorder, recorder.open_step())


def _in_save(
    recorder: Recorder, save: Save, label: str, is_new: bool, runner: _Runner
) -> Iterator[None]:
    start = time.time_ns()
    yield from runner(recorder, None)
    save.called(start, label, is_new)


def _as_step(
    call: Call,
    recorder: Recorder,
    session: Any,
    notes: _SessionNotes,
    fetches: _Fetches,
    runner: _Runner,
) -> Iterator[None]:
    counts = fetches.kind == "train" and (fetches.advances is not False or notes.has_advanced)
    if fetches.kind == "init":
        notes.global_step = None
    elif counts and notes.global_step is None:
        notes.global_step = _read_global_step(recorder, session)
    step = recorder.begin(fetches.kind or "other", fetches.label)
    try:
        yield from runner(recorder, step)
        if step is not None and call.error is None:
            end = time.time_ns()
            if counts:
                step.number = _number(recorder, session, notes, fetches)
            recorder.end(step, end)
    finally:
        if step is not None and step is recorder.step:
            recorder.discard(step)


def _number(
    recorder: Recorder, session: Any, notes: _SessionNotes, fetches: _Fetches
) -> int | None:
    """The global step after a call. Reading it costs a call too, so it is mostly counted."""
    before = notes.global_step
    if before is None:
        fetches.advances = False
    elif fetches.advances is None:
        notes.global_step = _read_global_step(recorder, session)
        fetches.advances = notes.global_step not in (None, before)
        notes.has_advanced |= fetches.advances
    else:
        notes.global_step = before + fetches.advances
    return notes.global_step if notes.has_advanced else None


def _on_run(call: Call) -> Iterator[None]:
    names = tuple(_names(call.argument(1, "fetches"), [])) if runtime.recorder else ()
    return _account(call, call.args[0], names, partial(session_traces.run, call))


def _on_make_callable(call: Call) -> Iterator[None]:
    """Without a feed list, the function that comes back bypasses `run`."""
    if call.argument(2, "feed_list") is not None:
        return
    yield
    if call.error is not None:
        return
    session, fetches = call.args[0], call.argument(1, "fetches")
    names = tuple(_names(fetches, []))

    def on_call(inner: Call) -> Iterator[None]:
        def runner(recorder: Recorder, step: Step | None) -> Iterator[None]:
            if inner.args or inner.kwargs or (step is not None and step.wants_trace):
                inner.function, inner.args = _plain_run, (session, fetches, None, *inner.args)
            return session_traces.run(inner, recorder, step)

        return _account(inner, session, names, runner)

    call.result = observed(call.result, on_call, "Session.make_callable")


def _on_new_callable(call: Call) -> Iterator[None]:
    yield
    if call.error is None:
        vars(call.args[0])["_steptime"] = session_traces.Twins(call.argument(2, "callable_options"))


def _on_callable(call: Call) -> Iterator[None]:
    recorder, twins = runtime.recorder, call.args[0].__dict__.get("_steptime")
    if recorder is None or twins is None:
        return UNINTERESTED
    step = recorder.step
    if step and twins.recording == recorder.start and twins.is_idle(recorder, step):
        return UNINTERESTED  # most batches of Keras, which has opened the step already
    if recorder.steps_done:
        twins.recording = recorder.start
    return _account(call, call.args[0]._session, twins.names, partial(twins.run, call))


def _install(module: Any) -> None:
    global _plain_run
    _plain_run = module.BaseSession.run
    observe(module, "BaseSession.run", _on_run)
    observe(module, "BaseSession.make_callable", _on_make_callable)
    observe(module.BaseSession, "_Callable.__init__", _on_new_callable)
    observe(module.BaseSession, "_Callable.__call__", _on_callable)


INSTALLERS: list[tuple[str, Installer]] = [("tensorflow.python.client.session", _install)]
