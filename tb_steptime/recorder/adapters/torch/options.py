"""Records the options of PyTorch and its trainers that a fix may have to change."""

from __future__ import annotations

import sys
from typing import Any, Callable

from ... import kit
from .trainers import LIGHTNING

HOOKS = kit.Hooks("PyTorch's options", "steps")


def _attributes(name: str, *wanted: str) -> Callable[[kit.Call], kit.Running]:
    """Makes a hook that records an object's `wanted` attributes after its constructor returns."""

    def hook(call: kit.Call) -> kit.Running:
        yield
        held = vars(call.args[0])
        values = {key: held.get(key, held.get(f"_{key}")) for key in wanted}
        plain = {key: kit.plain(getattr(one, "value", one)) for key, one in values.items()}
        if any(isinstance(one, float) and one != 1 for one in values.values()):
            plain["is_fraction"] = True
        if name == "TrainingArguments":
            plain["picks_best"] = held.get("metric_for_best_model") is not None
            major, minor = sys.modules["transformers"].__version__.split(".")[:2]
            plain["saves_at_end"] = (int(major), int(minor)) >= (4, 42)
        by_user = kit.frames.is_users_call()
        kit.note_option(name, None, of=type(call.args[0]).__name__, by_user=by_user, **plain)

    return hook


def _on_anomaly_switch(call: kit.Call) -> None:
    if call.argument(1, "mode"):
        kit.note_option("detect_anomaly", called=kit.plain(kit.frames.call_site()[1]))


def _on_anomaly_block(call: kit.Call) -> None:
    kit.note_option("detect_anomaly", called="detect_anomaly")


_TARGETS: list[tuple[Any, list[str]]] = [
    (_on_anomaly_switch, ["torch.autograd.anomaly_mode:set_detect_anomaly.__init__"]),
    (_on_anomaly_block, ["torch.autograd.anomaly_mode:detect_anomaly.__init__"]),
    (
        _attributes("ModelCheckpoint", "every_n_train_steps", "every_n_epochs"),
        [f"{home}.callbacks.model_checkpoint:ModelCheckpoint.__init__" for home in LIGHTNING],
    ),
    (
        _attributes(
            "Trainer",
            *("detect_anomaly", "val_check_interval", "check_val_every_n_epoch"),
            "log_every_n_steps",
        ),
        [f"{home}.trainer.trainer:Trainer.__init__" for home in LIGHTNING],
    ),
    (
        _attributes(
            "TrainingArguments",
            *("save_strategy", "save_steps", "eval_strategy", "eval_steps"),
            *("load_best_model_at_end", "dataloader_num_workers"),
        ),
        ["transformers.training_args:TrainingArguments.__post_init__"],
    ),
]
for _hook, _targets in _TARGETS:
    HOOKS.add(_hook, *_targets, needed=False)
