"""Fits and epochs of Lightning and Transformers' `Trainer`.

Their steps are found as in any loop.
"""

from __future__ import annotations

from typing import Any

from ... import kit
from ...objects import callbacks, holdings
from . import paths
from .steps import Loop

HOOKS = kit.Hooks("a trainer's fits and epochs", "steps")

LIGHTNING = "(lightning.pytorch|pytorch_lightning)"
_CALLBACKS = "transformers.trainer_callback:CallbackHandler"


class _Fit(kit.Notes):
    opening: tuple[int, Any, str] | None = None  # the start, the model and the trainer's package
    epoch: tuple[int, int] | None = None  # its start and its number


def _fit(recorder: kit.Recorder, model: Any, trainer: str) -> kit.Running:
    if not hasattr(model, "_modules"):  # the trainer will report the error
        return
    kit.use_backend("torch")
    fit = recorder.notes(_Fit)
    fit.opening = kit.clock.now(), model, trainer
    recorder.notes(Loop).title = type(paths.unwrapped(model)).__name__
    try:
        yield
    finally:
        if fit.opening is None:
            recorder.programs.end_fit()
            recorder.programs.of_fit = 0
        fit.opening = fit.epoch = None
        recorder.notes(Loop).title = ""


def _begin_epoch(recorder: kit.Recorder, number: int, steps_done: int) -> None:
    fit = recorder.notes(_Fit)
    if fit.opening is not None:  # by now the trainer has restored its state
        (start, model, trainer), fit.opening = fit.opening, None
        recorder.programs.begin_fit(
            start,
            recorder.programs.number(model),
            where=kit.frames.where(),
            model=recorder.notes(Loop).title,
            callers=kit.frames.callers(),
            trainer=trainer,
        )
        recorder.steps.resume_at(steps_done)
    fit.epoch = kit.clock.now(), number


def _on_epoch_end(call: kit.Call, recorder: kit.Recorder) -> None:
    fit = recorder.notes(_Fit)
    epoch, fit.epoch = fit.epoch, None
    if epoch is not None:
        recorder.log.write_since("epoch", epoch[0], number=epoch[1])


def _on_lightning_fit(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    return _fit(recorder, call.argument(1, "model"), "lightning")


def _note_dependents(trainer: Any) -> None:
    """Records what depends on how often Lightning validates and saves."""
    model, configs = trainer.lightning_module, trainer.lr_scheduler_configs
    own = [(name, code) for name, code, is_own in callbacks.functions_of(model) if is_own]
    for name, code in own:
        if "validation" in name:
            kit.note_option("validation_hook", kit.frames.definition(code))
    names = {name for _, code in own for name in holdings.names_in(code)}
    callbacks.note(
        trainer.callbacks,
        plateau=any("Plateau" in type(each.scheduler).__name__ for each in configs)
        or any(each.reduce_on_plateau for each in configs),
        **callbacks.uses(names, type(model).__name__),
    )


def _on_lightning_epoch(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    trainer = call.args[0].trainer
    if recorder.notes(_Fit).opening is not None:
        with kit.guarded():
            _note_dependents(trainer)
    # Lightning's `global_step` counts the updates of every optimizer.
    steps_done = trainer.global_step // max(len(trainer.optimizers), 1)
    _begin_epoch(recorder, int(trainer.current_epoch), steps_done)
    yield
    _on_epoch_end(call, recorder)


def _on_transformers_fit(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    return _fit(recorder, call.args[0].model, "transformers")


def _on_transformers_epoch(call: kit.Call, recorder: kit.Recorder) -> None:
    state = call.argument(2, "state")
    if recorder.notes(_Fit).opening is not None:
        with kit.guarded():
            scheduler = type(call.args[0].lr_scheduler).__name__
            callbacks.note(call.args[0].callbacks, plateau="Plateau" in scheduler)
    _begin_epoch(recorder, int(state.epoch or 0), int(state.global_step))


def _on_instantiate(call: kit.Call) -> None:
    """Notes the key of Hydra's configuration that has a class's arguments, but no values."""
    target, given, key = call.args[0], call.argument(3, "kwargs"), call.argument(4, "full_key")
    if isinstance(target, type) and key:
        kit.note_option("hydra", of=target.__name__, key=str(key), takes=" ".join(given))


HOOKS.optional(_on_instantiate, "hydra._internal.instantiate._instantiate2:_call_target")
HOOKS.optional(_on_lightning_fit, f"{LIGHTNING}.trainer.trainer:Trainer.fit")
HOOKS.optional(_on_lightning_epoch, f"{LIGHTNING}.loops.fit_loop:_FitLoop.advance")
HOOKS.optional(_on_transformers_fit, "transformers.trainer:Trainer.train")
HOOKS.optional(_on_transformers_epoch, f"{_CALLBACKS}.on_epoch_begin")
HOOKS.optional(_on_epoch_end, f"{_CALLBACKS}.on_epoch_end")
