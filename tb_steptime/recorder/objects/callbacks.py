"""What a trainer's callbacks depend on, which decides whether an interval can be changed."""

from __future__ import annotations

import re
from types import CodeType, FunctionType
from typing import AbstractSet, Any, Iterable, Iterator

from ..kit import note_option
from .holdings import attributes, names_in

_TRAINERS = ("keras", "tf_keras", "tensorflow", "lightning", "pytorch_lightning", "transformers")
_STOPS = {"stop_training", "should_stop", "should_training_stop"}
_READS_RESULTS = {"callback_metrics", "logged_metrics", "log_history", "best_metric"}
_AFTER_RESULTS = re.compile(r"on_(epoch_end|test_|validation_|evaluate|log$|save$)")
_ONLY_REPORT = ("TerminateOnNaN", "DefaultFlowCallback", "ProgbarLogger", "TensorBoard")


def functions_of(thing: object) -> Iterator[tuple[str, CodeType, bool]]:
    """Each method's name and code, and whether it comes from outside the trainer's package."""
    classes = [each for each in type(thing).__mro__ if not each.__module__.startswith("torch.")]
    holders = [vars(each) for each in classes if each.__name__ != "Callback"]
    for holder in (attributes(thing), *holders):
        for name, value in list(holder.items()):
            if type(value) is FunctionType:
                is_own = str(value.__module__).partition(".")[0] not in _TRAINERS
                yield name, value.__code__, is_own


def uses(names: AbstractSet[str], kind: str) -> dict[str, str]:
    """Whether code with these names may stop training, or read a trainer's results."""
    facts = (("stops", _STOPS), ("watches", _READS_RESULTS))
    return {fact: kind for fact, wanted in facts if names & wanted}


def note(callbacks: Iterable[Any], **known: object) -> None:
    """Records one callback that may stop training, one that needs each batch, and so on."""
    found = dict(known)
    for callback in callbacks:
        held, kind = attributes(callback), type(callback).__name__
        hooks = [one for one in functions_of(callback) if one[2] or kind not in _ONLY_REPORT]
        is_by_epoch = isinstance(held.get("save_freq"), str) or kind == "LambdaCallback"
        for name, code, is_own in hooks:
            found.update(uses(names_in(code) if is_own else names_in(code) & _STOPS, kind))
            if re.match(r"on_.*batch", name) and (is_own or not is_by_epoch):
                found["per_batch"] = kind
            if is_own and _AFTER_RESULTS.match(name):
                found["watches"] = kind
        if held.get("monitor") is not None:
            found["monitors"] = kind
    note_option("callbacks", None, **found)
