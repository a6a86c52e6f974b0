"""Orbax's and Flax's checkpoints. A save blocks for a while, then continues in the background."""

from __future__ import annotations

import os
import weakref
from typing import Any, Callable

from ... import kit
from ...kit import SaveHook

HOOKS = kit.Hooks("Orbax's saves", "saves")

_ORBAX = "orbax.checkpoint"
_MANAGER = f"{_ORBAX}.checkpoint_manager:CheckpointManager"
_PLAIN = f"{_ORBAX}._src.checkpointers.checkpointer:Checkpointer"
_STANDARD = f"{_ORBAX}._src.checkpointers.standard_checkpointer:StandardCheckpointer"
_ASYNC = f"{_ORBAX}._src.checkpointers.async_checkpointer"

_finishers: weakref.WeakKeyDictionary[Any, Callable[[BaseException | None], None]]
_finishers = weakref.WeakKeyDictionary()


def _on_manager_save(call: kit.Call) -> kit.Running:
    """Most calls write nothing, because of the manager's `save_interval_steps`."""
    recorder, manager = kit.current(), call.args[0]
    if recorder is None:
        return
    folder = os.fspath(manager.directory)
    with recorder.saves.saving("save", "CheckpointManager.save", folder, sure=False):
        yield


def _on_decision(call: kit.Call) -> kit.Running:
    yield
    recorder = kit.current()
    save = recorder and recorder.state.open_save()
    if recorder and save and call.result is True:
        recorder.saves.confirm(save)


def _on_save(call: kit.Call) -> kit.Running:
    recorder, path = kit.current(), call.argument(1, "directory")
    outer = recorder and recorder.state.open_save()
    try:
        yield from SaveHook("save", f"{type(call.args[0]).__name__}.save").record(call, path)
    finally:
        if outer:
            outer.came_to(os.fspath(path), None, call.error)


def _on_commit_start(call: kit.Call) -> None:
    recorder = kit.current()
    save = recorder and recorder.state.open_save()
    if recorder and save:
        _finishers[call.args[0]] = recorder.saves.in_background(save)


def _on_commit(call: kit.Call) -> kit.Running:
    finish = _finishers.pop(call.args[0], None)
    if finish is not None:
        try:
            yield
        finally:
            finish(call.error or vars(call.args[0]).get("_exception"))


def _on_manager_restore(call: kit.Call) -> kit.Running:
    step, folder = call.argument(1, "step"), os.fspath(call.args[0].directory)
    path = os.path.join(folder, str(step)) if isinstance(step, int) else folder
    return SaveHook("load", "CheckpointManager.restore").record(call, path)


def _on_options(call: kit.Call) -> kit.Running:
    yield
    if kit.frames.call_site()[1] in ("__init__", "__post_init__") and kit.frames.where():
        interval = kit.plain(call.args[0].save_interval_steps)
        kit.note_option("CheckpointManagerOptions", save_interval_steps=interval)


_TARGETS: list[tuple[Any, list[str]]] = [
    (_on_manager_save, [f"{_MANAGER}.save"]),
    (_on_decision, [f"{_MANAGER}.should_save"]),
    (_on_manager_restore, [f"{_MANAGER}.restore"]),
    (_on_options, [f"{_MANAGER}Options.__post_init__"]),
    (_on_save, [f"{one}.save" for one in (_PLAIN, _STANDARD, f"{_ASYNC}:AsyncCheckpointer")]),
    (
        SaveHook("load", "Checkpointer.restore", 1, "directory"),
        [f"{one}.restore" for one in (_PLAIN, _STANDARD, f"{_ASYNC}:AsyncCheckpointer")],
    ),
    (_on_commit_start, [f"{_ASYNC}:_AsyncManager.start_async_commit"]),
    (_on_commit, [f"{_ASYNC}:_AsyncManager._thread_func"]),
    (
        kit.on_save_wait,
        [f"{_MANAGER}.wait_until_finished", f"{_ASYNC}:AsyncCheckpointer.wait_until_finished"],
    ),
    (
        SaveHook("save", "save_checkpoint", 0, "ckpt_dir"),
        ["flax.training.checkpoints:save_checkpoint"],
    ),
    (
        SaveHook("load", "restore_checkpoint", 0, "ckpt_dir"),
        ["flax.training.checkpoints:restore_checkpoint"],
    ),
]
for _hook, _targets in _TARGETS:
    HOOKS.add(_hook, *_targets, needed=False)
