"""For a trial: a step's arguments are its weights and its batch, and its first number the loss."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Any, Iterator

from ... import kit
from .backend import GRAPHS

HOOKS = kit.Hooks("a trial's batches and weights", "steps")

_states: dict[tuple[str, int], list[bool]] = {}
"""By function, which arguments are shaped like its results, as weights and their state are."""


def _leaves(tree: Any) -> list[Any]:
    return [each for each in GRAPHS.jax.tree_util.tree_leaves(tree) if hasattr(each, "shape")]


def _are_states(given: tuple[Any, ...], results: list[Any]) -> Iterator[bool]:
    left = Counter(each.shape for each in results)
    for argument in given:
        shapes = Counter(
            one.shape for one in _leaves(argument) if one.shape and kit.arrays.is_float(one)
        )
        is_state = 2 * sum((shapes & left).values()) > sum(shapes.values())
        left -= shapes if is_state else Counter()
        yield is_state


def _on_call(name: str, call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    if recorder.state.open_step() is None or not GRAPHS.is_eager():
        return
    given, seen = (*call.args, *call.kwargs.values()), kit.witness.current
    key = name, len(given)
    for state in [each for each, is_state in zip(given, _states.get(key, ())) if is_state][:1]:
        seen.weights_before(partial(_leaves, state))
    yield
    with seen.own_work():
        results = _leaves(call.result)
        if key not in _states:
            _states[key] = list(_are_states(given, results))
        seen.loss(results)
        data = [each for each, is_state in zip(given, _states[key]) if not is_state]
        seen.batch("fed", _leaves(data))


def watched(compiled: Any, name: str) -> Any:
    return (
        compiled
        if kit.witness.current is None
        else HOOKS.wrap_call(compiled, partial(_on_call, name))
    )


def _on_update(call: kit.Call) -> None:
    if GRAPHS.is_eager():
        kit.witness.current.weights_before(partial(_leaves, call.argument(0, "params")))


HOOKS.optional(partial(_on_call, ""), "jax._src.stages:Compiled.__call__")
HOOKS.optional(_on_update, "optax._src.update:apply_updates")
