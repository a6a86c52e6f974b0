"""Saves and loads. They call each other, so the outermost on each thread is the one recorded."""

from __future__ import annotations

import glob
import itertools
import os
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any, Iterator, NamedTuple

from .. import frames, runtime
from ..core import Recorder
from ..patching import Call, Installer, observe
from ..sampler import Activity

_MOST_CALLS = 2000
# A save is better known by the helper that asked for it.
_HELPERS = ("ModelCheckpoint", "BackupAndRestore", "CheckpointSaverHook")

_ids = itertools.count()


class _Api(NamedTuple):
    target: str  # in its module
    kind: str
    name: str
    position: int | None = None  # of the path among the arguments, if it is one
    keyword: str = ""


class Save:
    """A save or a load that is under way."""

    def __init__(self, kind: str) -> None:
        self.id, self.kind, self.start = next(_ids), kind, time.time_ns()
        self.activity = Activity("save", self.start, self.id)
        self._calls: list[tuple[int, int, str]] = []
        self._callers: Counter[frames.Stack] = Counter()
        self._call_ns = self._first_calls = 0

    def called(self, start: int, name: str, is_first: bool) -> None:
        """Notes a session call that has just returned."""
        duration = time.time_ns() - start
        self._call_ns += duration
        self._first_calls += is_first
        self._callers[frames.stack()] += 1
        if len(self._calls) < _MOST_CALLS:
            self._calls.append((start, duration, name))

    def calls(self) -> dict[str, object]:
        stack = self._callers.most_common(1)[0][0] if self._callers else ()
        return {
            "call_count": sum(self._callers.values()),
            "call_ns": self._call_ns,
            "first_calls": self._first_calls,
            "calls": self._calls,
            "caller": stack[-1][0] if stack else None,
            "caller_stack": stack,
        }


def _path(value: Any) -> str | None:
    if isinstance(value, (str, bytes, os.PathLike)):
        return os.fsdecode(value)
    return getattr(value, "filename", None)  # an open HDF5 file


def _helper() -> str | None:
    for frame in frames.outwards():
        code = frame.f_code
        if code.co_varnames[:1] == ("self",) and not frames.is_user_code(code):
            for base in type(frame.f_locals.get("self")).__mro__:
                if base.__name__ in _HELPERS:
                    return base.__name__
    return None


def _bytes_at(path: str | None) -> int | None:
    """The size of a file, of a folder's files, or of a checkpoint with this prefix."""
    if path is None:
        return None
    prefix = glob.escape(path)
    files = [file for end in (".index", ".meta", ".data-*") for file in glob.glob(prefix + end)]
    if os.path.isfile(path):
        files = [path]
    elif not files:
        files = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
    with suppress(OSError):  # another worker is tidying up
        return sum(map(os.path.getsize, files)) if files else None
    return None


def _count_variables(saved: Any) -> int | None:
    for attribute in ("_var_list", "weights"):
        with suppress(Exception):  # absent, or a model that is not built
            return len(getattr(saved, attribute))
    return None


def _step_number(recorder: Recorder, api: _Api, call: Call) -> int | None:
    given: Any = call.argument(3, "global_step") if api.name == "Saver.save" else None
    if hasattr(given, "__index__") and not hasattr(given, "graph"):
        return int(given)
    return recorder.last_train_number


def _on_save(api: _Api, call: Call) -> Iterator[None]:
    recorder, thread = runtime.recorder, threading.get_ident()
    if recorder is None or thread in recorder.saves or _only_builds_a_graph():
        return
    background = thread != recorder.thread
    if not background:
        recorder.end_paused_step()
        if recorder.step is None:
            recorder.capture.stop()
    if api.position is None:
        owner = vars(call.args[0])
        path = _path(owner.get("_checkpoint_prefix") or owner.get("_export_dir"))
    else:
        path = _path(call.argument(api.position, api.keyword))
    if path is None and api.name == "Checkpoint.restore":  # there is no checkpoint yet
        return
    facts = {
        "kind": api.kind,
        "api": _helper() or api.name,
        "path": path and frames.short_path(path),
        "step": _step_number(recorder, api, call),
        "where": frames.where(),
    }
    save = recorder.saves[thread] = Save(api.kind)
    try:
        recorder.journal.write("save_begin", id=save.id, start=save.start, **facts)
        recorder.flush_now()
        yield
    finally:
        end = time.time_ns()
        del recorder.saves[thread]
    if not background:
        recorder.idle_since = end
    with recorder.own_work("flush"):
        if isinstance(call.result, str):  # a checkpoint's prefix, now with its number
            path = call.result
        recorder.journal.write(
            "save_end",
            id=save.id,
            duration_ns=max(0, end - save.start),
            path=path and frames.short_path(path),
            bytes=_bytes_at(path) if call.error is None else None,
            variables=_count_variables(
                call.result if api.position == 0 else call.argument(0, "model")
            ),
            error=call.error and runtime.describe(call.error),
            background=background,
            **save.calls(),
        )


def _only_builds_a_graph() -> bool:
    """Inside a tf.function, `Checkpoint.write` adds ops and writes nothing."""
    return not runtime.executing_eagerly() and bool(
        getattr(runtime.default_graph(), "building_function", False)
    )


def _model(name: str) -> list[_Api]:
    return [
        _Api(f"{name}.save", "save", "model.save", 1, "filepath"),
        _Api(f"{name}.save_weights", "save", "model.save_weights", 1, "filepath"),
        _Api(f"{name}.load_weights", "load", "model.load_weights", 1, "filepath"),
    ]


def _pair(save: str, load: str, keyword: str = "filepath") -> list[_Api]:
    return [
        _Api(save, "save", "save_model", 1, keyword),
        _Api(load, "load", "load_model", 0, keyword),
    ]


_EXPORT = _Api("Model.export", "save", "model.export", 1, "filepath")
_CHECKPOINT = [
    _Api("Checkpoint.save", "save", "Checkpoint.save", 1, "file_prefix"),
    _Api("Checkpoint.write", "save", "Checkpoint.write", 1, "file_prefix"),
    _Api("Checkpoint.restore", "load", "Checkpoint.restore", 1, "save_path"),
    _Api("TrackableSaver.save", "save", "Checkpoint.save", 1, "file_prefix"),
    _Api("TrackableSaver.restore", "load", "Checkpoint.restore", 1, "save_path"),
]
_MANAGER = [_Api("CheckpointManager.save", "save", "CheckpointManager.save")]

# The inner functions are for callers that imported an outer one before it was hooked.
_APIS = {
    "tensorflow.python.training.saver": [
        _Api("Saver.save", "save", "Saver.save", 2, "save_path"),
        _Api("Saver.restore", "load", "Saver.restore", 2, "save_path"),
    ],
    "tensorflow.python.checkpoint.checkpoint": _CHECKPOINT,
    "tensorflow.python.training.tracking.util": _CHECKPOINT,
    "tensorflow.python.checkpoint.checkpoint_management": _MANAGER,
    "tensorflow.python.saved_model.save": [
        _Api("save", "save", "saved_model.save", 1, "export_dir")
    ],
    "tensorflow.python.saved_model.load": [
        _Api("load", "load", "saved_model.load", 0, "export_dir")
    ],
    "tensorflow.python.saved_model.builder_impl": [
        _Api("SavedModelBuilder.add_meta_graph_and_variables", "save", "SavedModelBuilder")
    ],
    "tensorflow.python.keras.engine.network": _model("Network"),
    "tensorflow.python.keras.saving.save": _pair("save_model", "load_model"),
    "keras.engine.network": _model("Network"),
    "keras.engine.saving": [
        *_pair("save_model", "load_model"),
        *_pair("_serialize_model", "_deserialize_model", "f"),
    ],
    "keras.src.models.model": [*_model("Model"), _EXPORT],
    "keras.src.saving.saving_api": [
        *_pair("save_model", "load_model"),
        _Api("save_weights", "save", "model.save_weights", 1, "filepath"),
        _Api("load_weights", "load", "model.load_weights", 1, "filepath"),
    ],
    "keras.src.saving.saving_lib": _pair("save_model", "load_model"),
    "keras.src.legacy.saving.legacy_h5_format": _pair("save_model_to_hdf5", "load_model_from_hdf5"),
    "tf_keras.src.engine.training": [*_model("Model"), _EXPORT],
    "tf_keras.src.saving.saving_api": _pair("save_model", "load_model"),
}


def _install(apis: list[_Api], module: Any) -> None:
    for api in apis:
        observe(module, api.target, partial(_on_save, api))


INSTALLERS: list[tuple[str, Installer]] = [
    (module, partial(_install, apis)) for module, apis in _APIS.items()
]
