"""Orbax's and Flax's checkpoints. A save blocks for a while, then continues in the background."""

from __future__ import annotations

import os
import weakref
from functools import partial
from typing import Any, Callable

from ... import kit
from ...kit import SaveHook

HOOKS = kit.Hooks("Orbax's saves", "saves")

_ORBAX = "orbax.checkpoint"
_MANAGER = f"{_ORBAX}.checkpoint_manager:CheckpointManager"
_PLAIN = f"{_ORBAX}._src.checkpointers.checkpointer:Checkpointer"
_STANDARD = f"{_ORBAX}._src.checkpointers.standard_checkpointer:StandardCheckpointer"
_ASYNC = f"{_ORBAX}._src.checkpointers.async_checkpointer"
_SAVERS = f"({_PLAIN}|{_STANDARD}|{_ASYNC}:AsyncCheckpointer)"
_FLAX = "flax.training.checkpoints"

_finishers: weakref.WeakKeyDictionary[Any, Callable[[BaseException | None], None]]
_finishers = weakref.WeakKeyDictionary()


def _on_manager_save(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    """Most calls write nothing, because of the manager's `save_interval_steps`."""
    manager = call.args[0]
    folder = os.fspath(manager.directory)
    with recorder.saves.saving("save", "CheckpointManager.save", folder, sure=False):
        yield


def _on_decision(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    yield
    save = recorder.state.open_save()
    if save and call.result is True:
        recorder.saves.confirm(save)


def _on_save(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    path, outer = call.argument(1, "directory"), recorder.state.open_save()
    try:
        yield from SaveHook("save", f"{type(call.args[0]).__name__}.save").record(call, path)
    finally:
        if outer:
            outer.came_to(os.fspath(path), None, call.error)


def _on_commit_start(call: kit.Call, recorder: kit.Recorder) -> None:
    save = recorder.state.open_save()
    if save is not None:
        save.goes_on = True
        _finishers[call.args[0]] = partial(recorder.saves.done, save)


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


HOOKS.optional(_on_manager_save, f"{_MANAGER}.save")
HOOKS.optional(_on_decision, f"{_MANAGER}.should_save")
HOOKS.optional(_on_manager_restore, f"{_MANAGER}.restore")
HOOKS.optional(_on_options, f"{_MANAGER}Options.__post_init__")
HOOKS.optional(_on_save, f"{_SAVERS}.save")
HOOKS.optional(SaveHook("load", "Checkpointer.restore", 1, "directory"), f"{_SAVERS}.restore")
HOOKS.optional(_on_commit_start, f"{_ASYNC}:_AsyncManager.start_async_commit")
HOOKS.optional(_on_commit, f"{_ASYNC}:_AsyncManager._thread_func")
HOOKS.optional(kit.on_save_wait, f"({_MANAGER}|{_ASYNC}:AsyncCheckpointer).wait_until_finished")
HOOKS.optional(SaveHook("save", "save_checkpoint", 0, "ckpt_dir"), f"{_FLAX}:save_checkpoint")
HOOKS.optional(SaveHook("load", "restore_checkpoint", 0, "ckpt_dir"), f"{_FLAX}:restore_checkpoint")
