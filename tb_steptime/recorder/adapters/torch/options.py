"""Records the options of PyTorch and its trainers that a fix may have to change."""

from __future__ import annotations

import sys

from ... import kit
from . import compiles
from .trainers import LIGHTNING

HOOKS = kit.Hooks("PyTorch's options", "steps")


def _intervals(held: kit.Record, values: kit.Record) -> kit.Record:
    is_fraction = any(isinstance(one, float) and one != 1 for one in values.values())
    return {"by_user": kit.frames.is_users_call(), **({"is_fraction": True} if is_fraction else {})}


def _arguments(held: kit.Record, values: kit.Record) -> kit.Record:
    major, minor = sys.modules["transformers"].__version__.split(".")[:2]
    return {
        **_intervals(held, values),
        "picks_best": held.get("metric_for_best_model") is not None,
        "saves_at_end": (int(major), int(minor)) >= (4, 42),
    }


def _on_anomaly_switch(call: kit.Call) -> None:
    if call.argument(1, "mode") and not compiles.is_under_way:
        kit.note_option("detect_anomaly", called=kit.plain(kit.frames.call_site()[1]))


def _on_anomaly_block(call: kit.Call) -> None:
    if not compiles.is_under_way:  # the compiler turns it on for itself
        kit.note_option("detect_anomaly", called="detect_anomaly")


def _on_threads(call: kit.Call) -> kit.Running:
    yield
    kit.note_threads(call.args[0])


_TRAINERS = ("detect_anomaly", "val_check_interval", "check_val_every_n_epoch", "log_every_n_steps")
_ARGUMENTS = (
    *("save_strategy", "save_steps", "eval_strategy", "eval_steps"),
    *("load_best_model_at_end", "dataloader_num_workers", "logging_steps"),
)
HOOKS.optional(_on_threads, "torch:set_num_threads")
HOOKS.optional(_on_anomaly_switch, "torch.autograd.anomaly_mode:set_detect_anomaly.__init__")
HOOKS.optional(_on_anomaly_block, "torch.autograd.anomaly_mode:detect_anomaly.__init__")
HOOKS.optional(
    kit.noting("ModelCheckpoint", "every_n_train_steps", "every_n_epochs", more=_intervals),
    f"{LIGHTNING}.callbacks.model_checkpoint:ModelCheckpoint.__init__",
)
HOOKS.optional(
    kit.noting("Trainer", *_TRAINERS, more=_intervals),
    f"{LIGHTNING}.trainer.trainer:Trainer.__init__",
)
HOOKS.optional(
    kit.noting("ProgressBar", "refresh_rate", more=_intervals),
    f"{LIGHTNING}.callbacks.progress.tqdm_progress:TQDMProgressBar.__init__",
    f"{LIGHTNING}.callbacks.progress.rich_progress:RichProgressBar.__init__",
)
HOOKS.optional(
    kit.noting("TrainingArguments", *_ARGUMENTS, more=_arguments),
    "transformers.training_args:TrainingArguments.__post_init__",
)
