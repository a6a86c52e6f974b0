"""`torch.save`, safetensors, distributed checkpoints, and the trainers' checkpoints."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any

from ... import kit
from ...kit import SaveHook
from .trainers import LIGHTNING

HOOKS = kit.Hooks("PyTorch's saves", "saves")

_DISTRIBUTED = "torch.distributed.checkpoint"
_TRAINER = "transformers.trainer:Trainer"
_MOST_LOADS = 100  # per line; a line that loads more is reading examples, not checkpoints


class _Loads(kit.Notes):
    def __init__(self) -> None:
        self.by_line: Counter[str | None] = Counter()


class _FileHook(SaveHook):
    """Libraries also call these functions to pickle a tensor, or to fill a file of their own."""

    def __call__(self, call: kit.Call) -> kit.Running:
        recorder, target = kit.current(), call.argument(self.position, self.keyword)
        if recorder is None or not (
            isinstance(target, (str, os.PathLike)) or kit.frames.is_users_call()
        ):
            return
        if self.kind == "load" and not recorder.state.is_fetching:
            loads, where = recorder.notes(_Loads).by_line, kit.frames.where()
            loads[where] += 1
            if loads[where] > _MOST_LOADS or not recorder.state.is_training_thread():
                return
        yield from self.record(call, target)


def _folder(call: kit.Call) -> Any:
    storage = call.kwargs.get("storage_writer") or call.kwargs.get("storage_reader")
    return call.kwargs.get("checkpoint_id") or getattr(storage, "path", None)


def _on_distributed_save(call: kit.Call) -> kit.Running | None:
    files = (frame.f_code.co_filename for frame in kit.frames.outwards())
    if any("_async_" in os.path.basename(file) and "checkpoint" in file for file in files):
        return None  # the background part of `async_save`
    return SaveHook("save", "checkpoint.save").record(call, _folder(call))


def _on_distributed_load(call: kit.Call) -> kit.Running:
    return SaveHook("load", "checkpoint.load").record(call, _folder(call))


def _on_async_save(call: kit.Call) -> kit.Running:
    recorder = kit.current()
    if recorder is None:
        return
    running = SaveHook("save", "checkpoint.async_save").record(call, _folder(call))
    next(running, None)
    save = recorder.state.open_save()
    try:
        yield
    finally:
        next(running, None)
    if save is not None:
        finish, future = recorder.saves.in_background(save), call.result
        future = getattr(future, "upload_completion", future)
        future.add_done_callback(lambda done: finish(done.exception()))
        future.result = HOOKS.wrap_call(future.result, kit.on_save_wait)


def _on_trainer_checkpoint(call: kit.Call) -> kit.Running:
    trainer = call.args[0]
    folder = os.path.join(trainer.args.output_dir, f"checkpoint-{trainer.state.global_step}")
    return SaveHook("save", "Trainer checkpoint").record(call, folder)


def _on_checkpoint_callback(call: kit.Call) -> kit.Running:
    """Deleting the checkpoint that a new one replaces is a part of the save."""
    return SaveHook("save", "ModelCheckpoint").record(call, None, sure=False)


def _on_trainer_model(call: kit.Call) -> kit.Running:
    folder = call.argument(1, "output_dir") or call.args[0].args.output_dir
    return SaveHook("save", "Trainer.save_model").record(call, folder)


HOOKS.add(_FileHook("save", "torch.save", 1, "f"), "torch.serialization:save")
HOOKS.add(_FileHook("load", "torch.load", 0, "f"), "torch.serialization:load")
for _hook, _targets in (
    (SaveHook("save", "torch.jit.save", 1, "f"), ["torch.jit._serialization:save"]),
    (SaveHook("save", "save_file", 1, "filename"), ["safetensors.torch:save_file"]),
    (SaveHook("save", "save_model", 1, "filename"), ["safetensors.torch:save_model"]),
    (_FileHook("load", "load_file", 0, "filename"), ["safetensors.torch:load_file"]),
    (SaveHook("load", "load_model", 1, "filename"), ["safetensors.torch:load_model"]),
    (_on_distributed_save, [f"{_DISTRIBUTED}.state_dict_saver:save"]),
    (_on_async_save, [f"{_DISTRIBUTED}.state_dict_saver:async_save"]),
    (_on_distributed_load, [f"{_DISTRIBUTED}.state_dict_loader:load"]),
    (
        SaveHook("save", "Trainer.save_checkpoint", 1, "filepath"),
        [f"{home}.trainer.trainer:Trainer.save_checkpoint" for home in LIGHTNING],
    ),
    (
        SaveHook("load", "Trainer resume", 1, "checkpoint_path"),
        [f"{home}.strategies.strategy:Strategy.load_checkpoint" for home in LIGHTNING],
    ),
    (
        _on_checkpoint_callback,
        [
            f"{home}.callbacks.model_checkpoint:ModelCheckpoint._save_{which}_checkpoint"
            for home in LIGHTNING
            for which in ("topk", "last")
        ],
    ),
    (_on_trainer_checkpoint, [f"{_TRAINER}._save_checkpoint"]),
    (_on_trainer_model, [f"{_TRAINER}.save_model"]),
    (
        SaveHook("load", "Trainer resume", 1, "resume_from_checkpoint"),
        [f"{_TRAINER}._load_from_checkpoint"],
    ),
    (
        SaveHook("save", "save_pretrained", 1, "save_directory"),
        ["transformers.modeling_utils:PreTrainedModel.save_pretrained"],
    ),
    (
        SaveHook("save", "Accelerator.save_state", 1, "output_dir"),
        ["accelerate.accelerator:Accelerator.save_state"],
    ),
    (
        SaveHook("load", "Accelerator.load_state", 1, "input_dir"),
        ["accelerate.accelerator:Accelerator.load_state"],
    ),
):
    HOOKS.add(_hook, *_targets, needed=False)
