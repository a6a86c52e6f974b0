"""Steps in graph mode: `Session.run` and both kinds of session callable."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from functools import partial
from typing import Any, Callable, Optional, Tuple

from ... import kit
from . import kinds, session_traces, stage_facts
from .growth import Growth

HOOKS = kit.Hooks("session calls", "steps")

_MODULE = "tensorflow.python.client.session"
_MOST_FETCH_SETS = 4096  # remembered for each session

_Names = Tuple[str, ...]
_Runner = Callable[[kit.Recorder, Optional[kit.Step]], kit.Running]  # yields where the call runs

_plain_run: Any = None  # the original, unhooked `Session.run`


class _Fetches:
    """One set of fetches, for which a session prepares once."""

    kind: str | None = None
    stage: str | None = None  # the dataset stage whose iterator they initialize
    advances: bool | None = None  # whether they increment the global step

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
        except AttributeError as error:
            kit.let_through(error)
            if isinstance(fetches, Mapping):
                _names(list(fetches.values()), names)
            elif hasattr(fetches, "dense_shape"):  # a sparse tensor
                _names(fetches.values, names)
    return names


def _graph_ops(graph: weakref.ref[Any]) -> int | None:
    return getattr(graph(), "version", None)


def _read_global_step(recorder: kit.Recorder, session: Any) -> int | None:
    for variable in session.graph.get_collection("global_step")[:1]:
        with recorder.own_work("setup"), kit.guarded():  # it may be uninitialized
            return int(_plain_run(session, variable))
    return None


def _account(
    recorder: kit.Recorder, session: Any, names: _Names, runner: _Runner
) -> kit.Running | None:
    """Records a session call as a step, as part of a step, or as part of a save."""
    if not names:
        return None
    notes = session.__dict__.get("_steptime")
    if notes is None or notes.recording != recorder.start:
        notes = session._steptime = _SessionNotes(recorder.start)
        recorder.gauges.count_ops = partial(_graph_ops, weakref.ref(session.graph))
    fetches = notes.fetches.get(names)
    is_new = fetches is None
    if fetches is None:
        if len(notes.fetches) >= _MOST_FETCH_SETS:
            notes.fetches.clear()
        fetches = notes.fetches[names] = _Fetches(names)

    save = recorder.state.open_save()
    if save is not None:
        if save.kind == "load":
            notes.global_step = None
        return _in_save(recorder, save, fetches.label, is_new, runner)
    is_free = recorder.state.is_free()
    if is_free and fetches.kind is None:
        with recorder.own_work("setup"):
            fetches.kind = kinds.of_fetches(session.graph, names)
            fetches.stage = stage_facts.initialized_by(session.graph, names)
    # Keras initializes its variables, which adds ops, inside its first step.
    if not notes.has_stepped and (fetches.kind != "init" if is_free else recorder.state.steps_done):
        notes.has_stepped = True
        recorder.notes(Growth).watch(session.graph)
    if is_free:
        return _as_step(recorder, session, notes, fetches, runner, is_new)
    return runner(recorder, recorder.state.open_step())


def _in_save(
    recorder: kit.Recorder, save: kit.Save, label: str, is_new: bool, runner: _Runner
) -> kit.Running:
    start = kit.clock.now()
    try:
        yield from runner(recorder, None)
    finally:
        save.called(start, label, is_new)


def _as_step(
    recorder: kit.Recorder,
    session: Any,
    notes: _SessionNotes,
    fetches: _Fetches,
    runner: _Runner,
    is_new: bool,
) -> kit.Running:
    counts = fetches.kind == "train" and (fetches.advances is not False or notes.has_advanced)
    if fetches.kind == "init":
        notes.global_step = None
    elif counts and notes.global_step is None:
        notes.global_step = _read_global_step(recorder, session)
    if fetches.stage is not None:
        facts = {"where": kit.frames.where(), "called": "initializer", "stage": fetches.stage}
        recorder.log.write("iterator", start=kit.clock.now(), duration_ns=0, **facts)
    with recorder.steps.step(fetches.kind or "other", fetches.label) as step:
        if step is not None and is_new:
            step.is_first_run = True
        yield from runner(recorder, step)
        if step is not None and step.kind == "train":
            step.runs(recorder.programs.number(fetches))
        if step is not None and counts:
            end = kit.clock.now()
            step.end(end, _number(recorder, session, notes, fetches))


def _number(
    recorder: kit.Recorder, session: Any, notes: _SessionNotes, fetches: _Fetches
) -> int | None:
    """The global step after a call. Reading it costs a session call, so it is usually counted."""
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


def _on_run(call: kit.Call, recorder: kit.Recorder) -> kit.Running | None:
    names = tuple(_names(call.argument(1, "fetches"), []))
    return _account(recorder, call.args[0], names, partial(session_traces.run, call))


def _on_make_callable(call: kit.Call) -> kit.Running:
    """Without a feed list, the returned callable bypasses `run`, so it needs its own hook."""
    if call.argument(2, "feed_list") is not None:
        return
    yield
    session, fetches = call.args[0], call.argument(1, "fetches")
    names = tuple(_names(fetches, []))

    def on_call(inner: kit.Call, recorder: kit.Recorder) -> kit.Running | None:
        def runner(recorder: kit.Recorder, step: kit.Step | None) -> kit.Running:
            if inner.args or inner.kwargs or (step is not None and step.wants_trace):
                inner.function, inner.args = _plain_run, (session, fetches, None, *inner.args)
            return session_traces.run(inner, recorder, step)

        return _account(recorder, session, names, runner)

    call.result = HOOKS.wrap(call.result, on_call)


def _on_new_callable(call: kit.Call) -> kit.Running:
    start = kit.clock.now()
    yield
    options, cost = call.argument(2, "callable_options"), kit.clock.now() - start
    vars(call.args[0])["_steptime"] = session_traces.Twins(options, cost)


def _on_callable(call: kit.Call, recorder: kit.Recorder) -> kit.Running | None:
    twins = call.args[0].__dict__.get("_steptime")
    if twins is None:
        return None
    step = recorder.state.open_step()
    if step and twins.recording == recorder.start and twins.is_idle(recorder, step):
        return None  # the usual case for a Keras batch, whose step is already open
    if recorder.state.steps_done:
        twins.recording = recorder.start
    return _account(recorder, call.args[0]._session, twins.names, partial(twins.run, call))


def _keep_plain_run(module: Any) -> None:
    global _plain_run
    _plain_run = module.BaseSession.run


HOOKS.on_import(_MODULE, _keep_plain_run)
HOOKS.add(_on_run, f"{_MODULE}:BaseSession.run")
HOOKS.add(_on_make_callable, f"{_MODULE}:BaseSession.make_callable")
HOOKS.add(_on_new_callable, f"{_MODULE}:BaseSession._Callable.__init__")
HOOKS.add(_on_callable, f"{_MODULE}:BaseSession._Callable.__call__")
