"""`torch.save`, safetensors, distributed checkpoints, and the trainers' checkpoints."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any

from ... import kit
from ...kit import SaveHook
from . import buffers
from .trainers import LIGHTNING

HOOKS = kit.Hooks("PyTorch's saves", "saves")

_DISTRIBUTED = "torch.distributed.checkpoint"
_TRAINER = "transformers.trainer:Trainer"
_PRETRAINED = "transformers.modeling_utils:PreTrainedModel"
_ACCELERATOR = "accelerate.accelerator:Accelerator"
_LIGHTNINGS_TRAINER = f"{LIGHTNING}.trainer.trainer:Trainer"
_STRATEGY = f"{LIGHTNING}.strategies.strategy:Strategy"
_CALLBACK = f"{LIGHTNING}.callbacks.model_checkpoint:ModelCheckpoint"
_MOST_LOADS = 100  # per line; a line that loads more is reading examples, not checkpoints


class _Loads(kit.Notes):
    def __init__(self) -> None:
        self.by_line: Counter[str | None] = Counter()


class _FileHook(SaveHook):
    """PyTorch itself calls these functions to pickle a tensor, and libraries to unpickle one."""

    def __call__(self, call: kit.Call) -> kit.Running:
        recorder, target = kit.current(), call.argument(self.position, self.keyword)
        if recorder is None:
            return
        if not isinstance(target, (str, os.PathLike)):
            caller = next(
                one for one in kit.frames.outwards() if not kit.frames.is_ours(one.f_code)
            )
            is_torchs = str(caller.f_globals.get("__name__")).startswith("torch.")
            is_file = isinstance(getattr(target, "name", None), (str, os.PathLike))
            if is_torchs or not (is_file or self.kind == "save" or kit.frames.is_users_call()):
                return
            if self.kind == "save" and not is_file:
                yield from buffers.follow(recorder, call, target)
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


def _on_async_save(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    running = SaveHook("save", "checkpoint.async_save").record(call, _folder(call))
    next(running, None)
    save = recorder.state.open_save()
    if save is not None:
        save.goes_on = True
    try:
        yield
    finally:
        next(running, None)
    if save is not None:
        future = getattr(call.result, "upload_completion", call.result)
        future.add_done_callback(lambda done: recorder.saves.done(save, done.exception()))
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
HOOKS.optional(_FileHook("load", "load_file", 0, "filename"), "safetensors.torch:load_file")
HOOKS.optional(_on_distributed_save, f"{_DISTRIBUTED}.state_dict_saver:save")
HOOKS.optional(_on_async_save, f"{_DISTRIBUTED}.state_dict_saver:async_save")
HOOKS.optional(_on_distributed_load, f"{_DISTRIBUTED}.state_dict_loader:load")
HOOKS.optional(_on_checkpoint_callback, f"{_CALLBACK}._save_(topk|last)_checkpoint")
HOOKS.optional(_on_trainer_checkpoint, f"{_TRAINER}._save_checkpoint")
HOOKS.optional(_on_trainer_model, f"{_TRAINER}.save_model")
for _kind, _api, _keyword, _target in (
    ("save", "torch.jit.save", "f", "torch.jit._serialization:save"),
    ("save", "save_file", "filename", "safetensors.torch:save_file"),
    ("save", "save_model", "filename", "safetensors.torch:save_model"),
    ("load", "load_model", "filename", "safetensors.torch:load_model"),
    ("save", "Trainer.save_checkpoint", "filepath", f"{_LIGHTNINGS_TRAINER}.save_checkpoint"),
    ("load", "Trainer resume", "checkpoint_path", f"{_STRATEGY}.load_checkpoint"),
    ("load", "Trainer resume", "resume_from_checkpoint", f"{_TRAINER}._load_from_checkpoint"),
    ("save", "save_pretrained", "save_directory", f"{_PRETRAINED}.save_pretrained"),
    ("save", "Accelerator.save_state", "output_dir", f"{_ACCELERATOR}.save_state"),
    ("load", "Accelerator.load_state", "input_dir", f"{_ACCELERATOR}.load_state"),
):
    HOOKS.optional(SaveHook(_kind, _api, 1, _keyword), _target)
