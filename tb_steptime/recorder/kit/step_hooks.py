"""Hooks that suit any framework: waits for earlier work, and the workers that make input."""

from __future__ import annotations

from .. import session
from ..base import clock
from ..timing import snapshots
from ..timing.sampling import inputs
from .frames_like_importlib_bootstrap import Call, Running


def is_ahead() -> bool:
    """The `only_if` of `on_wait`: whether reading a result may have to wait for a step's work."""
    recorder = session.current()
    return recorder is not None and recorder.waits.awaited() is not None


def on_wait(call: Call, recorder: session.Recorder) -> Running:
    step = recorder.waits.awaited()
    if step is not None:
        with recorder.waits.waiting(step):
            yield


def on_save_wait(call: Call, recorder: session.Recorder) -> Running:
    start = clock.now()
    with recorder.state.at_slow_work("save"):
        yield
    recorder.saves.waited(start)


def on_input_worker(call: Call) -> Running:
    """For the whole life of a worker process, which samples its input code and nothing else."""
    session.set_recorders({})
    with inputs.sampled_worker(), snapshots.watched_worker():
        yield


def drop_step_in_parts() -> None:
    """The `on_failure` of hooks whose steps span several calls."""
    step = session.step_in_parts()
    if step is not None:
        step.discard()
