"""Savers, checkpoints and SavedModels."""

from __future__ import annotations

from typing import Any

from ... import kit
from ...kit import SaveHook

HOOKS = kit.Hooks("TensorFlow's saves", "saves")

_SAVER = "tensorflow.python.training.saver:Saver"
_CHECKPOINT = "tensorflow.python.(checkpoint.checkpoint|training.tracking.util)"
_MANAGER = "tensorflow.python.(checkpoint|training).checkpoint_management:CheckpointManager"
_SAVED_MODEL = "tensorflow.python.saved_model"
_ASYNC = "tensorflow.python.checkpoint.async_checkpoint_helper:AsyncCheckpointHelper"


def _on_saver(call: kit.Call) -> kit.Running:
    given: Any = call.argument(3, "global_step")
    step = int(given) if hasattr(given, "__index__") and not hasattr(given, "graph") else None
    hook = SaveHook("save", "Saver.save", 2, "save_path", "_var_list")
    return hook.record(call, call.argument(2, "save_path"), step)


def _on_restore(call: kit.Call) -> kit.Running | None:
    hook = SaveHook("load", "Checkpoint.restore", 1, "save_path")
    return None if call.argument(1, "save_path") is None else hook(call)  # no checkpoint yet


def _on_manager(call: kit.Call) -> kit.Running:
    """With a `checkpoint_interval`, most calls write nothing."""
    manager = vars(call.args[0])
    sure = manager.get("_checkpoint_interval") is None
    hook = SaveHook("save", "CheckpointManager.save")
    return hook.record(call, manager.get("_checkpoint_prefix"), sure=sure)


def _on_builder(call: kit.Call) -> kit.Running:
    return SaveHook("save", "SavedModelBuilder").record(call, vars(call.args[0]).get("_export_dir"))


HOOKS.add(_on_saver, f"{_SAVER}.save")
HOOKS.add(SaveHook("load", "Saver.restore", 2, "save_path", "_var_list"), f"{_SAVER}.restore")
_EITHER = f"{_CHECKPOINT}:(Checkpoint|TrackableSaver)"
HOOKS.add(SaveHook("save", "Checkpoint.save", 1, "file_prefix"), f"{_EITHER}.save")
HOOKS.add(SaveHook("save", "Checkpoint.write", 1, "file_prefix"), f"{_CHECKPOINT}:Checkpoint.write")
HOOKS.add(_on_restore, f"{_EITHER}.restore")
HOOKS.add(_on_manager, f"{_MANAGER}.save")
HOOKS.optional(kit.on_save_wait, f"{_ASYNC}.(sync|_join_async_save_thread)")
HOOKS.add(SaveHook("save", "saved_model.save", 1, "export_dir"), f"{_SAVED_MODEL}.save:save")
HOOKS.add(
    SaveHook("load", "saved_model.load", 0, "export_dir", "weights"), f"{_SAVED_MODEL}.load:load"
)
HOOKS.optional(
    _on_builder, f"{_SAVED_MODEL}.builder_impl:SavedModelBuilder.add_meta_graph_and_variables"
)
