"""`DataLoader`: the wait for each batch, the start of each pass, and its worker processes."""

from __future__ import annotations

import weakref
from itertools import takewhile
from typing import Any

from ... import kit
from . import devices, gate
from .sharing import Watch
from .steps import Loop

HOOKS = kit.Hooks("waits for a DataLoader", "pipeline")

_MODULE = "torch.utils.data.dataloader"
_MOST_LOADERS = 1000
_MOST_NESTING = 8

_made_at: weakref.WeakKeyDictionary[Any, tuple[str | None, str | None]]
_made_at = weakref.WeakKeyDictionary()
_keywords: weakref.WeakKeyDictionary[Any, str | None]  # for workers, of the function that made it
_keywords = weakref.WeakKeyDictionary()
_lines: dict[int, tuple[str | None, str | None]] = {}  # by the id of a dataset


class _Loaders(kit.Notes):
    def __init__(self) -> None:
        self.names: dict[tuple[object, ...], str] = {}
        self.used: weakref.WeakSet[Any] = weakref.WeakSet()


def _on_new_loader(call: kit.Call) -> kit.Running:
    """Notes the line that made a loader.

    If a trainer rebuilds the user's loader, the line stays.
    """
    yield
    loader, (where, called) = call.args[0], kit.frames.call_site()
    key, is_direct = id(loader.dataset), called is None
    if is_direct and len(_lines) < _MOST_LOADERS:
        _lines[key] = where, "DataLoader"
    _made_at[loader] = (where, "DataLoader") if is_direct else _lines.get(key, (where, called))
    frames = takewhile(lambda one: not kit.frames.is_user_code(one.f_code), kit.frames.outwards())
    codes = [frame.f_code for frame in frames if frame.f_code.co_name == called][-1:]
    for code in codes or [frame.f_code for frame in kit.frames.user_frames()][:1]:
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        _keywords[loader] = next((name for name in names if "workers" in name), None)


def _batch_size(loader: Any) -> int | None:
    size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
    return size if isinstance(size, int) else None


def _facts(loader: Any) -> kit.Record:
    dataset = loader.dataset
    for _ in range(_MOST_NESTING):  # a subset
        if type(dataset).__module__.startswith("torch.") and hasattr(dataset, "dataset"):
            dataset = dataset.dataset
    is_iterable = loader._dataset_kind == 1
    method = getattr(type(dataset), "__iter__" if is_iterable else "__getitem__", None)
    where, made_by = _made_at.get(loader, (None, None))
    return {
        "where": where,
        "made_by": made_by,
        "keyword": _keywords.get(loader),
        "dataset": type(dataset).__name__,
        "defined": kit.frames.definition(kit.frames.code_of(method)),
        "iterable": is_iterable,
        "batch_size": _batch_size(loader),
        "workers": int(loader.num_workers),
        "persistent": bool(loader.persistent_workers),
        "pinned": bool(loader.pin_memory),
    }


def _on_pass(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    loader = call.args[0]
    if loader.num_workers:
        kit.expect_input_workers()
    if not recorder.state.is_training_thread() or recorder.state.is_fetching:
        return
    recorder.notes(Loop).before_fetch(recorder, begins_pass=True)
    recorder.wake()
    recorder.tracing.new_pass()
    notes, facts = recorder.notes(_Loaders), _facts(loader)
    key = tuple(facts.values())
    if key not in notes.names and len(notes.names) < _MOST_LOADERS:
        notes.names[key] = f"DataLoader:{len(notes.names) + 1}"
        recorder.log.write("loader", name=notes.names[key], **facts)
    start, (where, called) = kit.clock.now(), kit.frames.call_site()
    with recorder.fetches.fetching("iter"):
        yield
    stage = notes.names.get(key)
    facts = {"where": where, "called": called, "stage": stage, "fresh": loader not in notes.used}
    notes.used.add(loader)
    recorder.log.write_since("iterator", start, **facts)
    if stage is not None and hasattr(call.result, "_dataset"):
        recorder.notes(Watch).pass_begins(recorder, loader, call.result, stage)


def _on_next(call: kit.Call) -> kit.Running:
    recorder = kit.training()
    if recorder is not None and not recorder.state.is_fetching:
        loop = recorder.notes(Loop)
        loop.before_fetch(recorder, begins_pass=False)
        try:
            with recorder.fetches.fetching("next"):
                yield
        except GeneratorExit:
            if type(call.error) is StopIteration:
                recorder.notes(Watch).look(recorder, call.args[0], "end")
            raise
        size = getattr(call.args[0]._index_sampler, "batch_size", None)
        loop.tally.batch_size = size if type(size) is int and size > 1 else 0
        loop.tally.fetched += loop.tally.batch_size
        fetched = call.args[0]._num_yielded
        if fetched > 1 and not fetched & (fetched - 1):  # a power of two
            recorder.notes(Watch).look(recorder, call.args[0], "middle")
        if devices.in_use():
            loop.after_fetch(recorder)


def _on_worker(call: kit.Call) -> kit.Running:
    gate.set_open(False)
    return kit.on_input_worker(call)


HOOKS.add(_on_new_loader, f"{_MODULE}:DataLoader.__init__")
HOOKS.add(_on_pass, f"{_MODULE}:DataLoader.__iter__")
HOOKS.optional(_on_pass, f"{_MODULE}:DataLoader._get_iterator")  # for a subclass's own `__iter__`
HOOKS.add(_on_next, f"{_MODULE}:_BaseDataLoaderIter.__next__")
HOOKS.add(_on_worker, "torch.utils.data._utils.worker:_worker_loop")
