"""Calls of an Estimator, each of which builds its graph and restores its checkpoint anew."""

from __future__ import annotations

from functools import partial

from ... import kit

HOOKS = kit.Hooks("an Estimator's calls", "steps")


def _on_call(method: str, call: kit.Call) -> kit.Running:
    """`predict` only returns a generator, so its work happens after the recorded call."""
    start, (where, called) = kit.clock.now(), kit.frames.call_site()
    yield
    recorder = kit.training()
    if recorder is not None:
        facts = {"method": f"Estimator.{method}", "where": where, "called": called}
        recorder.log.write_since("loop", start, **facts)


for _method in ("train", "evaluate", "predict"):
    _target = f"tensorflow_estimator.python.estimator.estimator:Estimator.{_method}"
    HOOKS.optional(partial(_on_call, _method), _target)
